"""Baselines, `farm accept` and `farm diff`, over the life of a change."""

import json
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version

from farm.suite.known import read_known_file
from harness import COPY, DOUBLE
from made_suites import SUITE, aborting, verdicts

IREE = Version(version("iree-base-compiler")).base_version


def test_the_life_of_a_pr(project):
    suite = project.write("suites/s.yaml", SUITE)
    project.tool("my-opt", COPY)
    main = project.run()
    assert main.code == 0

    def gate():
        return project.run("--profile", "gate", "--baseline", main.folder)

    project.tool("my-opt", aborting("rank(x) > 0", "[ $2 = 2 ]"))
    blocked = gate()
    assert (blocked.code, sorted(verdicts(blocked).values())) == (1, ["new", "ok"])
    for report in (blocked.out, (blocked.folder / "summary.md").read_text()):
        assert "s::doubled[n=2]@iree-cpu" in report and "rank(x) > 0" in report
    assert project.run("--baseline", blocked.folder).code == 0

    assert project.farm("accept", blocked.folder).code == 0
    accepted = suite.read_text()
    assert accepted.startswith(SUITE)
    assert project.farm("accept", blocked.folder).code == 0 and suite.read_text() == accepted
    green = gate()
    assert (green.code, green["n=2"]["verdict"]) == (0, "known")

    project.tool("my-opt", aborting("rank(x) > 0 && more", "[ $2 = 2 ]"))
    changed = gate()
    assert (changed.code, changed["n=2"]["verdict"]) == (1, "changed")

    project.tool("my-opt", COPY)
    fixed = gate()
    assert (fixed.code, fixed["n=2"]["verdict"]) == (1, "fixed")
    project.farm("accept", fixed.folder)
    assert suite.read_text() == SUITE

    for old, new, heading, code in [
        (main, blocked, "Newly failing (1)", 1),
        (blocked, changed, "Failing differently (1)", 1),
        (changed, fixed, "Fixed (1)", 0),
        (blocked, green, "No job has changed", 0),
    ]:
        diff = project.farm("diff", old.folder, new.folder)
        assert (heading in diff.out, diff.code) == (True, code)


def test_a_baseline_does_not_excuse_an_edited_case(project):
    project.suite(DOUBLE | {"name": "c", "reference": {"outputs": ["3xi32=0"]}})
    baseline = project.run()
    project.suite(DOUBLE | {"name": "c", "reference": {"outputs": ["3xi32=1"]}})
    assert project.run("--baseline", baseline.folder).only["verdict"] == "new"
    refusal = project.farm("accept", baseline.folder)
    assert refusal.code == 2 and "has changed since the run" in refusal.err


ENTRY = "{case: '*', status: crash, stage: passes, match: fold, reason: old}"


@pytest.mark.parametrize(
    "text",
    [
        f"{SUITE}known:\n  # about it\n  - {ENTRY}\n\n# the end\n",
        "known:\n- case: '*'\n  status: crash\n  stage: passes\n"
        f"  match: fold\n  reason: >\n    old\n\n# the end\n{SUITE}",
        f"{SUITE}known: [{ENTRY}]  # the end",
        f"\ufeff{SUITE}# the end\nknown:\n  - {ENTRY}".replace("\n", "\r\n"),
    ],
    ids=["last", "first", "flow", "windows"],
)
def test_accept_narrows_an_entry_that_other_jobs_still_need(project, text):
    suite = project.write("suites/s.yaml", "")
    suite.write_bytes(text.encode())
    project.tool("my-opt", aborting("x", "[ $2 = 2 ]"))
    assert project.farm("accept", project.run("-k", "n=1").folder).code == 0
    assert sorted(verdicts(project.run()).values()) == ["known", "ok"]
    written = suite.read_bytes().decode()
    assert "# the end" in written and SUITE in written.replace("\r\n", "\n")
    assert ("\r\n" in text) == (written.count("\r\n") == written.count("\n"))


@pytest.mark.parametrize("ending", ["known: []\n", "known:  # none yet\n", "...\n", "# no newline"])
def test_accept_takes_failures_and_never_what_is_broken(project, ending):
    broken = "- {name: broken, source: '', reference: {source: '1/0'}}\n"
    project.write("suites/s.yaml", SUITE + broken + ending)
    project.tool("my-opt", aborting("a[0] * (b + 1)"))
    assert "Not accepted: 1 broken job" in project.farm("accept", project.run().folder).out
    again = project.run()
    assert (sorted(verdicts(again).values()), again.code) == (["known", "known", "none"], 3)


def wrong(name, **keys):
    return DOUBLE | {"name": name, "reference": {"outputs": ["3xi32=0"]}} | keys


@pytest.mark.slow
def test_known_failures_live_in_a_file_of_their_own(project):
    project.tool("my-opt", aborting("x"))
    crashes = DOUBLE | {"name": "crashes", "passes": [{"tool": "my-opt"}]}
    suite = project.suite(wrong("a", targets=["iree-cpu", "iree-vmvx"]), wrong("b"), crashes)
    before, red = suite.read_text(), project.run()

    def accept(*filters):
        return project.farm("accept", red.folder, "--into", "suites/known.yaml", *filters)

    def known(run):
        return {id[3:] for id, verdict in verdicts(run).items() if verdict == "known"}

    assert "1 added" in accept("-k", "a@", "--target", "iree-vmvx").out
    assert "1 added" in accept("--signature", "fold$").out
    assert "nothing to accept" in accept("--signature", "fold$").out
    for flag in ("-k", "--target", "--signature"):
        assert (done := accept(flag, "nonsense")).code == 2 and "nonsense" in done.err
    assert suite.read_text() == before
    assert "--known" in project.run().err
    run = project.run("--known", "suites/known.yaml")
    assert known(run) == {"a@iree-vmvx", "crashes@iree-cpu"}
    assert "--known suites/known.yaml" in run["b@"]["rerun"]

    assert "2 added" in accept().out
    project.write("configs/farm.yaml", "known: [../suites/known.yaml]")
    project.farm("pack", "--config", "configs/farm.yaml", "-o", "s.farm")
    assert project.run("s.farm").code == 0
    pytest_run = project.call(sys.executable, "-m", "pytest", "--farm-config=configs/farm.yaml")
    assert "4 xfailed" in pytest_run.out

    project.tool("my-opt", COPY)
    fixed = project.run("--config", "configs/farm.yaml")
    assert "known.yaml: 0 added, 1 removed" in project.farm("accept", fixed.folder).out
    assert project.run("--config", "configs/farm.yaml").code == 0


def test_an_entry_for_several_suites_is_narrowed_to_those_that_still_fail(project):
    project.suite(DOUBLE | {"name": "c"}, name="one")
    project.suite(wrong("c"), name="two")
    entry = "{suite: '*', case: c, status: mismatch, stage: compare, reason: old}"
    file = project.write("known.yaml", f"# Kept.\nknown:\n- {entry}\n")
    assert project.farm("accept", project.run("--known", file).folder).code == 0
    assert sorted(verdicts(project.run("--known", file)).values()) == ["known", "ok"]
    assert file.read_text().startswith("# Kept.\n")


def test_accept_takes_from_an_entry_only_the_jobs_that_the_run_showed(project):
    def suite(name, make):
        cases = [make(case) for case in ("suites", "targets", "versions", "cases_1", "gone")]
        return project.suite(*cases, make("params") | {"matrix": {"n": [1, 2]}}, name=name)

    fault = {"suite": "s", "target": "iree-cpu", "status": "mismatch", "stage": "compare"}
    entries = [
        {"case": "suites", "suite": "*"},
        {"case": "targets", "target": "iree-*"},
        {"case": "versions", "versions": {"iree-base-compiler": ">=3"}},
        {"case": "cases_*", "suite": "[st]"},
        {"case": "params"},
        {"case": "gone"},
    ]
    known = {"known": [fault | entry | {"reason": "old"} for entry in entries]}
    file = project.write("known.yaml", json.dumps(known))
    right = suite("s", lambda name: DOUBLE | {"name": name})
    same = (right, "--known", file, "-k", "not n=2")
    assert "If none does, delete it" in project.farm("accept", project.run(*same).folder).out
    assert project.run(*same).code == 0

    left = {entry.case: entry for entry in read_known_file(file).entries.values()}
    assert "gone" not in left
    assert left["versions"].versions == {"iree-base-compiler": f">=3,!={IREE}"}
    suite("s", wrong)
    project.suite(wrong("suites"), wrong("cases_2"), name="t")
    others = project.run("--known", file, "--also", "iree-vmvx", "-k", "cpu or targets")
    assert {id for id, verdict in verdicts(others).items() if verdict == "known"} == {
        "t::suites@iree-cpu",
        "t::cases_2@iree-cpu",
        "s::targets@iree-vmvx",
        "s::params[n=2]@iree-cpu",
    }


def test_accept_with_a_path_edits_only_that_suite(project):
    one, other = (project.suite(wrong("c"), name=name) for name in ("one", "other"))
    before = other.read_text()
    assert project.farm("accept", project.run().folder, one).code == 0
    assert "known" in one.read_text() and other.read_text() == before
