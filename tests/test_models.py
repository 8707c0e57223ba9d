"""The suite of pretrained models, with no pretrained model."""

import shutil

import pytest

from harness import FIXTURES, ROOT


@pytest.mark.slow
def test_small_models_of_the_same_shapes_pass(project):
    shutil.copytree(ROOT / "models", project.path / "suites")
    shutil.copy(FIXTURES / "small_hub.py", project.path / "suites/hub.py")
    run = project.run("--target", "iree-cpu")
    assert [(r["status"], r["weak"]) for r in run.results.values()] == [("pass", [])] * 5, run.out


def test_with_no_network_and_no_copy_they_are_skipped(project):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(project.path / "empty")}
    run = project.run(ROOT / "models", "-k", "minilm", env=offline)
    assert [result["status"] for result in run.results.values()] == ["skipped"] * 2
    assert "all-MiniLM-L6-v2 has no local copy" in run.out and run.code == 3
