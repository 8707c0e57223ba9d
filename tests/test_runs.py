"""Runs over time: baselines, accept, diff, shards, history and resuming."""

import json
import random
import shlex
import shutil
import sqlite3
import sys
import time
from pathlib import Path

import pytest

from support import COPY, DOUBLE, FARM, require, wait_until

FIXTURES = Path(__file__).parent / "fixtures"
SUITE = """\
# Kept: this comment, and the odd layout.
defaults: {frontend: stablehlo,   targets: [iree-cpu]}
cases:
- name: doubled   # and this one
  source: |
    func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %y = stablehlo.add %x, %x : tensor<3xi32>
      return %y : tensor<3xi32>
    }
  matrix: {n: [1, 2]}
  passes: [{tool: my-opt, args: ['${n}']}]
  inputs: [3xi32=1 2 3]
  reference: {outputs: [3xi32=2 4 6]}
"""


def aborting(words, when="true"):
    line = f"my-opt: /src/Fold.cpp:7: void fold(): Assertion \\`{words}' failed."
    return f'if {when}; then echo "{line}" >&2; kill -ABRT $$; fi; {COPY}'


def verdicts(run):
    return {id: result["verdict"] for id, result in run.results.items()}


def mixed(project, count=3):
    """Passing, failing, known and only compiled jobs."""
    project.tool("my-opt", aborting("x"))
    crashes = DOUBLE | {"passes": [{"tool": "my-opt"}]}
    known = {"case": "known", "status": "crash", "stage": "passes", "match": "fold", "reason": "r"}
    project.suite(
        DOUBLE
        | {
            "name": "good",
            "matrix": {"n": list(range(count))},
            "targets": ["iree-cpu", "iree-cuda"],
        },
        DOUBLE | {"name": "wrong", "reference": {"outputs": ["3xi32=0"]}},
        crashes | {"name": "crashes"},
        crashes | {"name": "known"},
        known=[known],
    )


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


def test_every_command_refuses_a_tool_that_no_job_would_run(project):
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "my-opt"}]})
    span = ("--package", "iree-base-compiler", "--from", "3.6", "--to", "3.7")
    bundle = project.path / "packed.farm"
    assert project.farm("pack", "-o", bundle, f"--tool=my-opt={project.tool('t', COPY)}").code == 0
    for command in (["run"], ["pack", "-o", "b.farm"], ["sweep", *span]):
        done = project.farm(*command, "--tool", "myopt=/bin/true")
        assert done.code == 2 and "no selected job runs it; did you mean `my-opt`?" in done.err
    for command in (["run", bundle], ["sweep", *span]):
        done = project.farm(*command, "--tool", "iree-compile=/bin/true")
        assert done.code == 2 and "iree-compile" in done.err
    tested = project.call(sys.executable, "-m", "pytest", "suites", "--farm-tool=myopt=/bin/true")
    assert tested.code and "no selected job runs it" in tested.out


def test_a_rerun_names_only_the_tools_of_its_job(project):
    wrong = DOUBLE | {"reference": {"outputs": ["3xi32=0"]}}
    project.suite(wrong | {"name": "a", "passes": [{"tool": "my-opt"}]}, wrong | {"name": "b"})
    project.write("c.yaml", "toolchains: {mine: {tools: {idle: /bin/true}}}\ntoolchain: mine")
    run = project.run("--config", "c.yaml", "--tool", f"my-opt={project.tool('build', COPY)}")
    assert "no selected job runs the toolchain's `idle`" in run.err
    for result in run.results.values():
        again = project.run(*shlex.split(result["rerun"])[2:])
        assert again.only["signature"] == "output 0: wrong value"


def test_pytest_leaves_other_projects_alone(project):
    project.write("config.yaml", "cases:\n  - {input: 1, output: 2}\n")
    project.write("compose.yml", "services:\n  frontend:\n    file: x\n")
    project.write("test_own.py", "import sys\ndef test_it(): assert 'pydantic' not in sys.modules")
    done = project.call(sys.executable, "-m", "pytest", "-p", "no:hypothesispytest")
    assert done.code == 0 and "1 passed" in done.out and "collected 1 item" in done.out
    assert not (project.path / "results").exists()


def test_pytest_is_not_green_on_a_mistake_or_when_all_is_skipped(project):
    project.write("typo/s.YAML", SUITE.replace("cases:", "case:"))
    done = project.call(sys.executable, "-m", "pytest", "typo")
    assert done.code == 2 and "did you mean `cases`" in done.out
    project.suite(DOUBLE | {"name": "c", "requires": ["no-such-package"]})
    assert project.call(sys.executable, "-m", "pytest", "suites").code == 3


def test_history(project):
    project.write("suites/s.yaml", SUITE)
    project.tool("my-opt", COPY)
    together = [project.start("run") for _ in range(2)]
    assert [run.wait() for run in together if run.communicate()] == [0, 0]
    project.tool("my-opt", aborting("x", "[ $2 = 2 ]"))
    for name in ("first-bad", "later"):
        project.farm("run", "--out", f"results/{name}")
    assert "Since `first-bad`: no job" in (project.path / "results/later/summary.md").read_text()

    timeline = project.farm("history", "n=2").out
    assert (timeline.count(" pass "), timeline.count(" crash ")) == (2, 2)
    assert "first appeared in first-bad" in timeline and "iree-base-compiler 3." in timeline
    assert "s::doubled[n=1]@iree-cpu" in project.farm("history").out.partition("Slowest")[2]

    index = project.path / "results/history.sqlite"
    index.write_bytes(b"not a database" * 100)
    assert project.farm("history").code == 3
    assert project.farm("history", "n=2", "--rebuild").out == timeline

    project.tool(
        "my-opt", f'mkdir once 2>/dev/null && mkdir "$TEST_PROJECT/$2" && kill -ABRT $$; {COPY}'
    )
    project.write("prune.yaml", "history: {keep_failures_days: 0}\nretries: 1")
    project.farm("run", "--config", "prune.yaml", "--out", "results/newest")
    assert [path.parent.name for path in project.path.glob("results/*/failures")] == ["newest"]
    assert len((project.path / "results/later/results.jsonl").read_text().splitlines()) == 2
    assert "flaky in 1 of 5 runs" in project.farm("history").out
    with sqlite3.connect(index) as db:
        assert db.execute("SELECT COUNT(*) FROM results").fetchone() == (10,)


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(project):
    mixed(project, count=40)
    unbroken, moments = project.run(), random.Random(0)
    lines = project.path / "out/results.jsonl"

    def size():
        return lines.stat().st_size if lines.exists() else 0

    for kill in range(20):
        before, farm = size(), project.start("run", "suites", "--resume", "out")
        if kill % 2:  # in mid-run, however slow the host; the others fall where they may
            wait_until(lambda farm=farm, before=before: farm.poll() is not None or size() > before)
        time.sleep(moments.uniform(0, 0.02 if kill % 2 else 0.7))
        farm.kill()
        farm.communicate()
        if kill == 9:
            with lines.open("a") as file:
                file.write('{"id": "s::wrong@iree-cpu", "sta')
    resumed = project.farm("run", "--resume", "out")
    resumed.folder = project.path / "out"

    def essence(run):
        return {id: (r["status"], r["verdict"], r["signature"]) for id, r in run.results.items()}

    assert (essence(resumed), resumed.code) == (essence(unbroken), 1)
    assert not list(resumed.folder.glob(".*"))
    wait_until(lambda: not project.processes())
    assert project.farm("run", "--resume", "out", "--seed", "1").code == 2


def test_a_folder_that_cannot_be_written_is_no_answer(project):
    project.suite(DOUBLE | {"name": "c"})
    done = project.farm("run", "--out", "suites/s.yaml/below")
    assert done.code == 3 and "Not a directory" in done.err


def test_a_full_disk_is_no_answer_and_earlier_results_stay_whole(project):
    require(project.call("unshare", "-Urm", "true").code == 0, "user namespaces")
    project.tool("fills", 'cat /dev/zero > "$TEST_PROJECT/disk/filler"')
    project.suite(
        DOUBLE | {"name": "first"}, DOUBLE | {"name": "second", "passes": [{"tool": "fills"}]}
    )
    script = f"mkdir disk; mount -t tmpfs -o size=8m none disk; {FARM} run -j1 --out disk/out"
    done = project.call(
        "unshare", "-Urm", "sh", "-c", f"{script}; code=$?; cp -r disk/out .; exit $code"
    )
    done.folder = project.path / "out"
    assert done.code == 3 and "No space left on device" in done.err
    assert verdicts(done) == {"s::first@iree-cpu": "ok"}


def test_a_stored_run_of_format_1_still_opens(project):
    stored = shutil.copytree(FIXTURES / "format-1/run", project.path / "results/stored")
    report = project.farm("report", stored)
    assert report.code == 1 and "1 pass, 1 compiled, 1 xfail, 1 crash" in report.out
    assert " crash " in project.farm("history", "crashes").out
    assert project.farm("diff", stored, stored).code == 0
    shutil.copytree(FIXTURES / "format-1/suites", project.path / "suites")
    assert project.run("--baseline", stored)["crashes"]["verdict"] == "known"

    info = json.loads((stored / "run.json").read_text())
    (stored / "run.json").write_text(json.dumps(info | {"format": 99}))
    assert "later farm" in project.farm("report", stored).err
