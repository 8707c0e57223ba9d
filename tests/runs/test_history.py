"""The index of runs, and `farm history`."""

import sqlite3

from harness import COPY
from made_suites import SUITE, aborting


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
