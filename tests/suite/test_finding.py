"""Finding suites and their files in folders."""

import os

import pytest

from farm.suite.loader import load
from farm.support.exits import Mistake
from harness import DOUBLE, FARM


def test_two_suites_of_one_name(project):
    project.suite(DOUBLE | {"name": "c"}, name="a/s")
    project.suite(DOUBLE | {"name": "c"}, name="b/s")
    done = project.farm("check")
    assert done.code == 2 and "is also named `s`" in done.err


@pytest.mark.quick
def test_linked_folders_are_followed_once(project):
    suites = project.suite(DOUBLE | {"name": "c"}).parent
    other = project.write("other/t.yaml", (suites / "s.yaml").read_text()).parent
    (suites / "more").symlink_to(other)
    (other / "back").symlink_to(suites)
    (suites / ".#s.yaml").symlink_to("an editor's lock")
    assert [case.key for case in load([suites])] == ["t::c", "s::c"]


def test_a_folder_that_cannot_be_listed_is_never_passed_over(project):
    suites = project.suite(DOUBLE | {"name": "c"}).parent
    (suites / "more").symlink_to("moved")
    with pytest.raises(Mistake, match="suites/more: this link leads nowhere"):
        load([suites])
    (suites / "more").unlink()
    (suites / "more").mkdir(mode=0)
    # Root reads any folder, unless it gives up that right.
    humbled = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    done = project.call(*humbled, FARM, "list")
    assert (done.code, done.err) == (2, "suites/more: Permission denied\n")


@pytest.mark.quick
def test_a_package_brings_its_linked_parts(project):
    project.write("suites/ours/__init__.py", "")
    (project.path / "suites/ours/part").symlink_to(project.write("far/deep.py", "").parent)
    case = {"name": "c", "frontend": "jax", "source": "import ours.part.deep"}
    assert "ours/part/deep.py" in load([project.suite(case)])[0].attachments


@pytest.mark.quick
def test_a_link_does_not_hide_the_folder_that_it_leads_to(project):
    project.write("suites/ours/__init__.py", "")
    impl = project.write("suites/ours/impl/deep.py", "").parent
    (impl.parent / "compat").symlink_to(impl)
    suite = project.suite({"name": "c", "frontend": "jax", "source": "import ours.impl.deep"})
    project.write("suites/ours/impl/t.yaml", suite.read_text())
    assert {"ours/compat/deep.py", "ours/impl/deep.py"} <= set(load([suite])[0].attachments)
    assert [case.key for case in load([suite.parent])] == ["t::c", "s::c"]
