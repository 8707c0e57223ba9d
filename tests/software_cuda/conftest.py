import pytest
from driver_api import Device

from farm_runners.software_cuda import library


@pytest.fixture(scope="session")
def built_library(cache_home):
    return library.build(cache_home / "software-cuda")


@pytest.fixture
def device(built_library, tmp_path):
    """A device with a fresh context. Afterwards, ptxas confirms that the test's PTX was valid."""
    opened = Device(built_library)
    opened.reset()
    yield opened
    opened.assemble(tmp_path)
