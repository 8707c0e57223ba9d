"""The evaluator as a case's reference, and what any reference sees of the shell."""

import pytest
from ruamel.yaml import YAML

COUNT = "--xla_force_host_platform_device_count=2"
FAST = "--xla_cpu_enable_fast_math=true"
RIGHT = {
    "name": "right",
    "frontend": "jax",
    "source": "def main(x): return x - x * x",
    "inputs": ["4xi32=0 1 2 3"],
    "reference": "evaluator",
    "targets": ["xla-cpu"],
}
WATCHFUL = """import os
def main(x):
    seen = [os.getenv(name) for name in ("XLA_FLAGS", "TF_XLA_FLAGS", "JAX_OPTIMIZATION_LEVEL")]
    assert seen == [os.getenv("WANTED"), None, None], seen
    return x - x * x
"""


def test_it_judges_or_refuses_and_no_reference_sees_the_shells_flags(project):
    project.suite(
        RIGHT,
        RIGHT | {"name": "open", "source": "import jax\ndef main(x): return jax.lax.div(x, x - x)"},
        RIGHT | {"name": "watchful", "reference": {"source": WATCHFUL}},
    )
    shell = {"XLA_FLAGS": f"{COUNT} {FAST}", "WANTED": COUNT}
    shell |= {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2", "JAX_OPTIMIZATION_LEVEL": "O0"}
    run = project.run(env=shell)
    assert run["right"]["status"] == "pass" and not run["right"]["uncached"]
    assert run["watchful"]["status"] == "pass"
    assert run["open"]["status"] == "broken" and "stablehlo.divide" in run["open"]["signature"]
    assert "`reference: eager`" in run["open"]["message"]


@pytest.mark.slow
def test_a_flag_in_the_shell_does_not_miss_the_references_cache(project):
    project.suite(RIGHT, RIGHT | {"name": "watchful", "reference": {"source": WATCHFUL}})
    assert project.run().code == 0
    run = project.run(env={"XLA_FLAGS": FAST})
    assert run.code == 0
    assert "reference" in run["right"]["cached"]
    assert "xla-cpu/compile" not in run["right"]["cached"]


@pytest.mark.slow
def test_reduce_keeps_the_evaluator(project):
    tool = project.tool("my-opt", 'sed s/stablehlo.subtract/stablehlo.add/ "$1" > "$3"')
    project.suite(RIGHT | {"passes": [{"tool": "my-opt"}]})
    run = project.run("--tool", f"my-opt={tool}")
    assert run.only["status"] == "mismatch"
    done = project.farm("reduce", run.folder / run.only["dir"], "--out", "small")
    assert done.code == 0, done.text
    (small,) = YAML(typ="safe").load(project.path / "small/suite.yaml")["cases"]
    assert (small["frontend"], small["reference"]) == ("stablehlo", "evaluator")
