"""What the GitHub workflows do unasked."""

import pytest
import yaml

from harness import ROOT

pytestmark = pytest.mark.quick


def test_only_a_repository_variable_lets_a_job_publish_to_pages():
    files = (ROOT / ".github/workflows").glob("*.yml")
    jobs = [job for file in files for job in yaml.safe_load(file.read_text())["jobs"].values()]
    (publishing,) = (job for job in jobs if "pages" in job["permissions"])
    conditions = publishing["if"].strip("${} ")
    assert "vars.FARM_PUBLISH_REPORT == 'true'" in conditions.split(" && ")
    assert "||" not in conditions
