"""The farm as it is installed."""

import zipfile

from harness import ROOT


def test_the_wheel_holds_the_suites_and_claims_no_common_name(bare, project):
    (wheel,) = bare.glob("*.whl")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith("dist-info")} == {"farm", "farm_runners"}
    farm = bare / "venv/bin/farm"
    assert project.call(farm, "list").out == project.farm("list", ROOT / "suites").out
    done = project.call(farm, "run", "-k", "traps")
    assert done.code == 3 and "every job was skipped" in done.out and "pip install jax" in done.out
