"""Shards, and joining them."""

import sys

import pytest

from harness import DOUBLE
from made_suites import mixed, verdicts


@pytest.mark.slow
def test_run_pytest_and_merged_shards_agree(project):
    mixed(project)
    whole = project.run()
    assert set(verdicts(whole).values()) == {"ok", "new", "known"}

    tested = project.call(
        sys.executable, "-m", "pytest", "suites", "-n", "2", "--farm-out", "by-pytest"
    )
    tested.folder = project.path / "by-pytest"
    assert (verdicts(tested), tested.code) == (verdicts(whole), 1)
    assert "2 failed, 3 passed, 3 skipped, 1 xfailed" in tested.out
    assert "suites/s.yaml::s::crashes@iree-cpu" in tested.out
    assert project.farm("report", tested.folder).code == 1

    shards = [project.run("--shard", f"{index}/3").folder for index in (1, 2, 3)]
    merged = project.farm("merge", *shards, "--out", "merged")
    merged.folder = project.path / "merged"
    assert (verdicts(merged), merged.code) == (verdicts(whole), 1)
    assert (merged.folder / merged["crashes"]["dir"] / "repro.sh").exists()


def test_a_missing_shard_is_never_green_even_an_empty_one(project):
    project.suite(DOUBLE | {"name": "c"})
    one, two = (project.run("--shard", f"{index}/2") for index in (1, 2))
    assert (one.code, two.code) == (0, 0)
    assert project.farm("merge", one.folder, two.folder, "--out", "both").code == 0
    for name, alone in (("first", one), ("second", two)):
        merged = project.farm("merge", alone.folder, "--out", name)
        assert merged.code == 3 and "is missing" in merged.out

    reseeded = project.run("--shard", "2/2", "--seed", "1")
    project.suite(DOUBLE | {"name": "c", "inputs": ["3xi32=1, 2, 3"], "timeout": 9})
    edited = project.run("--shard", "2/2")
    for other, words in ((reseeded, "seed"), (edited, "the suite s"), (one, "same shard")):
        refusal = project.farm("merge", one.folder, other.folder, "--out", "no")
        assert refusal.code == 2 and words in refusal.err
