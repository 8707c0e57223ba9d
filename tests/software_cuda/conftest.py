import pytest
from driver_api import Device

from farm_runners.software_cuda import library


@pytest.fixture(scope="session")
def built_library(cache_home):
    """It is built where the tests' runs look for it, so that it is built only once."""
    return library.build(cache_home / "compiler-farm/built/software-cuda")


@pytest.fixture
def device(built_library, tmp_path):
    """A device with a fresh context. Afterwards, ptxas confirms that the test's PTX was valid."""
    opened = Device(built_library)
    opened.reset()
    yield opened
    opened.assemble(tmp_path)
