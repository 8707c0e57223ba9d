"""A host whose cards differ in architecture, against a stand-in for the driver's NVML library."""

import json
import sys

import pytest

from harness import DOUBLE
from stand_in_gpus import A, B, C

# Plans jobs with the real targets, and prints the cards that their device steps are then leased.
LEASED = """
import json, sys, tempfile
from dataclasses import replace
from pathlib import Path
from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.suite.schema import CaseSpec
from farm.suite.spelling import case_from
from farm_runners.protocol.actions import Call

def cards_of(step):
    work = replace(step, action=Call("test", "device_work:work", {"on": [], "write": {}}))
    done = host.executor.perform(work, Path(tempfile.mkdtemp(dir=host.scratch)))
    return done.outcome.value["visible"]

config = load_config(file=Path("config.yaml"))
with LocalHost(config, open_toolchain(config)) as host:
    for written in json.loads(sys.argv[1]):
        spec = CaseSpec.model_validate(written | {"name": "c"})
        case = case_from(spec, suite="", params={}, path=Path(), line=0, origin="", attachments={})
        plan = host.planner.plan(case, written["targets"][0])
        print(json.dumps(plan.absent or [cards_of(step) for step in plan.running if step.device]))
"""
XLA = DOUBLE | {"targets": ["xla-cuda"]}
INDUCTOR = XLA | {"frontend": "torch", "source": "", "targets": ["inductor-cuda"]}


def over(count):
    return XLA | {"source": f"module attributes {{mhlo.num_partitions = {count} : i32}} {{}}"}


def iree(arch):
    return DOUBLE | {"targets": ["iree-cuda"], "flags": {"iree": [f"--iree-cuda-target={arch}"]}}


@pytest.fixture
def leased(project, gpus):
    def on(capabilities, *cases, **settings):
        gpus(A, B, C, **settings)
        for index, capability in enumerate(capabilities):
            project.write(f"nvml/{index}/capability", capability)
        done = project.call(sys.executable, "-c", LEASED, json.dumps(cases))
        assert done.code == 0, done.err
        return [json.loads(line) for line in done.out.splitlines()]

    return on


def test_what_is_compiled_on_a_card_executes_on_its_like(leased):
    xla, inductor, pair, triple = leased(["9.0", "8.0", "9.0"], XLA, INDUCTOR, over(2), over(3))
    assert xla == inductor == [[B], [B]]
    assert pair == [[A, C], [A, C]]
    assert triple == "it is for 3 CUDA GPUs of one architecture, and this host's differ"


@pytest.mark.slow
def test_ptx_goes_to_a_card_that_is_new_enough(leased):
    cases = iree("sm_70"), iree("sm_89"), iree("sm_120")
    old, new, too_new = leased(["7.5", "8.0", "9.0"], *cases)
    assert (old, new) == ([[A]], [[C]])
    assert "its PTX is for sm_120" in too_new


@pytest.mark.slow
def test_the_config_chooses_among_the_architectures(leased):
    assert leased(["8.0", "9.0", "8.0"], XLA, devices={"cuda_arch": "sm_90"}) == [[[B], [B]]]


@pytest.mark.slow
def test_another_architecture_serves_when_the_cards_of_one_are_sick(project, leased):
    project.write("nvml/1/lost", "")
    assert leased(["9.0", "8.0", "9.0"], XLA) == [[[A], [A]]]
