"""`farm bench`: its statistics on drawn timings, and its conduct on real jobs."""

import json
import random

import pytest

from farm.workflows.bench.ratios import compare, judge
from harness import DOUBLE


def drawn(factor, noise, seed):
    draw = random.Random(seed)

    def seconds(usual):
        return usual * draw.lognormvariate(0, noise) * (3 if draw.random() < 0.04 else 1)

    return lambda _: (seconds(factor), seconds(1))


@pytest.mark.parametrize(
    ("factor", "noise", "verdict"),
    [
        (1, 0.02, "same"),
        (1.2, 0.03, "slower"),
        (1.17, 0.12, "slower"),  # as noisy as a shared virtual machine
        (0.8, 0.03, "faster"),
        (1, 0.8, "unsure"),
    ],
)
@pytest.mark.quick
def test_verdicts_on_drawn_timings(factor, noise, verdict):
    verdicts = [compare(drawn(factor, noise, seed), 40).verdict for seed in range(100)]
    assert verdicts.count(verdict) >= 97 and (verdict == "slower" or "slower" not in verdicts)


@pytest.mark.quick
def test_the_interval_is_students():
    found = judge([-0.1, 0.1, -0.1, 0.1], 0.05)  # none is trimmed, and t is 3.182
    assert found.high == pytest.approx(1.2017, abs=1e-3)


@pytest.mark.quick
def test_slow_samples_are_given_up_on_sooner(monkeypatch):
    monkeypatch.setattr("farm.workflows.bench.ratios._SECONDS", 0)
    noisy, taken = drawn(1, 0.8, 0), []
    assert compare(lambda number: taken.append(number) or noisy(number), 1).verdict == "unsure"
    assert len(taken) == 40


@pytest.mark.parametrize("first", [1.5, 0.5])
@pytest.mark.quick
def test_a_suspect_must_be_confirmed(first):
    timings = iter([(first, 1)] * 8 + [(1, 1)] * 8)
    assert compare(lambda _: next(timings), 1).verdict == "unsure"


@pytest.mark.quick
def test_samples_under_throttling_give_no_verdict():
    assert compare(lambda _: None, 1).verdict == "unsure"


def bench(project, *words):
    done = project.farm("bench", "--against", "installed", "--json", "found.json", *words)
    rows = json.loads((project.path / "found.json").read_text())
    return done, {(row["id"].partition("::")[2], row["metric"]): row for row in rows}


def test_the_same_bytes_are_the_same_and_a_software_device_is_not_timed(project):
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cpu", "iree-cuda-sim"]})
    done, rows = bench(project)
    assert done.code == 0 and "a software device is never timed" in done.out
    assert rows["c@iree-cpu", "run_seconds"]["note"] == "the same bytes on the same runtime"
    assert ("c@iree-cuda-sim", "run_seconds") not in rows


@pytest.mark.slow
def test_each_runtime_is_timed(project):
    project.suite(DOUBLE | {"name": "c", "targets": ["iree-cpu", "xla-cpu"]})
    _, rows = bench(project, "--time-all", "--metric", "run_seconds")
    assert len(rows) == 2 and all(row["low"] < row["ratio"] < row["high"] for row in rows.values())


def test_wrong_values_are_not_timed(project):
    project.suite(DOUBLE | {"name": "c", "reference": {"outputs": ["3xi32=0"]}})
    done, rows = bench(project)
    assert done.code == 3 and {row["verdict"] for row in rows.values()} == {"unsure"}


def test_it_compares_with_the_releases_of_a_run(project):
    project.suite(DOUBLE | {"name": "c"})
    good = project.run().folder
    assert "2 same" in project.farm("bench", "--against", good).out
    assert project.farm("bench", "--against", "instaled").code == 2
