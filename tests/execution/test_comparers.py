"""The processes that are kept to compare one job's outputs after another."""

import sys

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm_runners.protocol.actions import Call, Step


def test_one_serves_more_jobs_than_the_stack_is_deep(tmp_path):
    config = load_config().overridden(cache={"enabled": False})
    step = Step("compare", "compare", Call("the comparison", "os:getpid"), under_test=False)
    with LocalHost(config, open_toolchain(config), tmp_path) as host:
        served = range(sys.getrecursionlimit())
        assert len({host.executor.perform(step, tmp_path).outcome.value for _ in served}) == 1
