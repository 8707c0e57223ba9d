import stat
import threading

import pytest

from farm.execution.devices.leases import Leases

pytestmark = pytest.mark.quick


def mode_after_a_lease(folder):
    with Leases(folder, 1, threading.Event()).take(lambda: ["npu"]) as lease:
        assert lease == ("npu", 0)
    return stat.S_IMODE(folder.stat().st_mode)


def test_a_folder_that_all_may_write_to_is_sticky(tmp_path):
    assert mode_after_a_lease(tmp_path / "new") == 0o1777
    (open_to_all := tmp_path / "open").mkdir()
    open_to_all.chmod(0o777)
    assert mode_after_a_lease(open_to_all) == 0o1777


def test_a_private_folder_is_not_opened_up_even_through_a_link(tmp_path):
    (private := tmp_path / "private").mkdir(0o700)
    (link := tmp_path / "link").symlink_to(private)
    assert mode_after_a_lease(private) == mode_after_a_lease(link) == 0o700
