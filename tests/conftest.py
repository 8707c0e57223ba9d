import pytest
from hypothesis import settings

from bare_install import bare  # noqa: F401
from dask_cluster import cluster  # noqa: F401
from harness import Project
from stand_in_gpus import gpus, nvml_library  # noqa: F401

settings.register_profile("farm", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("farm")


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory, worker_id):
    """One cache for all tests, so that libraries are digested and releases installed once."""
    own = tmp_path_factory.getbasetemp()
    (shared := (own if worker_id == "master" else own.parent) / "cache-home").mkdir(exist_ok=True)
    return shared


@pytest.fixture
def project(tmp_path, cache_home):
    return Project(tmp_path, cache_home)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory, cache_home):
    """For one run that many tests look at."""
    return Project(tmp_path_factory.mktemp("project"), cache_home)
