"""Run folders that earlier releases wrote."""

import json
import shutil

from harness import FIXTURES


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
