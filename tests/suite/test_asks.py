"""Every key of a case, against every front end and target: it changes the job, or is refused."""

from fnmatch import fnmatch

import pytest

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.suite.loader import load_suite
from farm.suite.schema import CaseSpec
from farm.support.exits import Mistake
from farm.targets.registry import FRONTENDS, TARGETS
from onnx_models import write_model

MLIR = "func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {\n}"
PROGRAMS = {
    "jax": {"source": "def main(x): return x"},
    "torch": {"source": "def main(x): return x"},
    "onnx": {"file": "model.onnx"},
    "stablehlo": {"source": MLIR},
    "hlo": {"source": "HloModule m"},
    "mlir": {"source": MLIR},
}
TENSOR = {"shape": [1, 2, 2], "dtype": "f32"}
PLAIN = {"name": "c", "inputs": [TENSOR], "reference": {"outputs": ["f32=1"]}}

# Each ask, and the jobs that heed it, as FRONTEND@TARGET. One that starts with `-` is taken out.
ASKS = {
    "entry": ({"entry": "other"}, "jax@* torch@* stablehlo@* mlir@*"),
    "function": ({"inputs": {"from": "example"}}, "jax@* torch@*"),
    "layout": ({"inputs": [TENSOR | {"layout": "channels_last"}]}, "*@inductor-*"),
    "strides": ({"inputs": [TENSOR | {"strides": [4, 1, 2]}]}, "*@inductor-*"),
    "dynamic": ({"inputs": [TENSOR | {"dynamic": [1]}]}, "jax@* torch@* onnx@*"),
    "bounds": ({"inputs": [TENSOR | {"dynamic": [{"dim": 1, "max": 8}]}]}, "jax@* torch@*"),
    "calls": ({"inputs": [], "calls": [{"inputs": [TENSOR]}] * 2}, "* -hlo@* -*@xla-*"),
    "passes": ({"passes": [{"tool": "mlir", "pipeline": "cse"}]}, "* -*@inductor-* -*@ort-cpu"),
    "iree flags": ({"flags": {"iree": ["--iree-opt-level=O2"]}}, "*@iree-*"),
    "xla flags": ({"flags": {"xla": ["--xla_backend_optimization_level=1"]}}, "*@xla-*"),
    "inductor flags": ({"flags": {"inductor": ["freezing=true"]}}, "*@inductor-*"),
    "env": ({"env": {"NAME": "value"}}, "*"),
    "threads": ({"threads": 2}, "*@xla-cpu *@iree-cpu *@iree-vmvx *@inductor-cpu *@ort-cpu"),
    "training": ({"options": {"training": True}}, "torch@*"),
    "backward": ({"options": {"backward": True}}, "torch@*"),
    "x64": ({"options": {"x64": False}}, "jax@*"),
    "devices": ({"options": {"devices": 2}}, "jax@xla-*"),
    "opset": ({"options": {"opset": 18}}, "onnx@*"),
    "parameters": ({"parameters": {"model": "w.irpa"}}, "*@iree-*"),
    "evaluator": ({"reference": "evaluator"}, "* -onnx@*"),
    "eager": ({"reference": "eager"}, "jax@* torch@* onnx@*"),
    "checks": ({"reference": "checks"}, "*@iree-*"),
    "prints": ({"reference": {"prints": "1"}}, "*@mlir-cpu *@linalg-cpu"),
    "target": ({"reference": {"target": "iree-vmvx"}}, "* -*@iree-vmvx"),
    "tolerance": ({"tolerance": {"ulp": 1}}, "*"),
    "expect": ({"expect": "compile-only"}, "*"),
    "memory": ({"memory": "3GiB"}, "*"),
    "budgets": ({"budgets": {"dispatches": 1}}, "*@iree-* *@xla-*"),
}
# These say what the program is or when it runs, in the same way on every target.
APART_FROM_TARGETS = {"name", "description", "link", "tags", "frontend", "source", "file", "files"}
APART_FROM_TARGETS |= {"requires", "deterministic", "matrix", "targets", "timeout"}


@pytest.fixture(scope="module")
def plan(module_project):
    """A function that gives a job's steps, or None if it is refused."""
    write_model(module_project, "model.onnx", "Relu")
    module_project.write("suites/w.irpa", "")
    config = load_config()
    with LocalHost(config, open_toolchain(config), module_project.path) as host:

        def plan(job, keys):
            frontend, target = job.split("@")
            written = PLAIN | PROGRAMS[frontend] | {"frontend": frontend, "targets": [target]}
            try:
                (case,) = load_suite(module_project.suite(written | keys), host.catalog)
            except Mistake:
                return None
            planned = host.planner.plan(case, target, packing=True)
            return None if planned.trouble else planned.building + planned.running

        yield plan


@pytest.fixture(scope="module")
def plain_jobs(plan):
    jobs = (f"{frontend}@{target}" for frontend in PROGRAMS for target in TARGETS.built_in)
    return {job: steps for job in jobs if (steps := plan(job, {}))}


def heeds(job, patterns):
    matching = [each for each in patterns.split() if fnmatch(job, each.removeprefix("-"))]
    return bool(matching) and not matching[-1].startswith("-")


@pytest.mark.parametrize("name", ASKS)
def test_an_ask_changes_the_job_or_is_refused(plan, plain_jobs, name):
    keys, patterns = ASKS[name]
    asked = {job: plan(job, keys) for job in plain_jobs}
    assert [job for job in asked if asked[job] == plain_jobs[job]] == []
    assert [job for job in asked if asked[job]] == [job for job in asked if heeds(job, patterns)]


def test_the_table_has_every_key_and_option_and_target(plain_jobs):
    asked = [keys for keys, _ in ASKS.values()]
    assert {
        key for keys in asked for key in keys
    } == CaseSpec.model_fields.keys() - APART_FROM_TARGETS - {"lit", "xfail"}
    options = {name for frontend in FRONTENDS.in_use() for name in frontend.options}
    assert {name for keys in asked for name in keys.get("options", ())} == options
    assert {part for job in plain_jobs for part in job.split("@")} == {
        *(FRONTENDS.built_in.keys() - {"lit"}),  # a lit test runs its own tools, on no target
        *TARGETS.built_in,
    }
