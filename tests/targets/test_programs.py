"""Programs with state, modes, shards, checks or weights of their own."""

import sys
from pathlib import Path

import onnx
import pytest

from farm.suite.loader import load_suite
from farm.support.exits import Mistake
from harness import COPY, DOUBLE
from made_suites import ending_after
from onnx_models import write_model

BIN = Path(sys.executable).parent
CHECKED = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %y = arith.addi %x, %x : tensor<3xi32>
  %c0 = arith.constant 0 : index
  %first = tensor.extract %y[%c0] : tensor<3xi32>
  CHECK
  return %y : tensor<3xi32>
}"""
WEIGHTED = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<3xi32>
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %w = util.global.load @w : tensor<3xi32>
  %y = arith.muli %x, %w : tensor<3xi32>
  return %y : tensor<3xi32>
}"""
STATEFUL = """import torch
class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("kept", torch.ones(2))
        self.register_buffer("seen", torch.ones(2))
    def forward(self, x):
        CHANGE
        return x * self.kept
"""
SHARDED = """import jax, numpy as np
def main(x):
    mesh, rows = jax.sharding.Mesh(np.array(jax.devices()), "d"), jax.sharding.PartitionSpec("d")
    own = lambda part: part + jax.lax.axis_index("d")
    return jax.shard_map(own, mesh=mesh, in_specs=rows, out_specs=OUT, check_vma=False)(x)
"""


def statuses(run):
    return {result["case"]: result["status"] for result in run.results.values()}


def test_a_programs_own_checks_count(project):
    def case(name, check, **keys):
        source = CHECKED.replace("CHECK", check)
        return DOUBLE | {"name": name, "frontend": "mlir", "source": source} | keys

    equal = "check.expect_eq_const(%y, dense<[2, 4, {}]> : tensor<3xi32>) : tensor<3xi32>".format
    project.suite(
        case("right", equal(6), reference="checks", targets=["iree-cuda-sim"]),
        case("wrong", equal(7), reference="checks"),
        case("beside_right_outputs", equal(7)),
        case("true", "check.expect_true(%first) : i32\ncheck.expect_all_true(%y) : tensor<3xi32>"),
        case("not_false", "check.expect_false(%first) : i32"),
        case("none", "", reference="checks"),
    )
    run = project.run()
    assert statuses(run) == {
        "right": "pass",
        "wrong": "mismatch",
        "beside_right_outputs": "mismatch",
        "true": "pass",
        "not_false": "mismatch",
        "none": "broken",
    }
    assert run["wrong"]["signature"] == "check 0: wrong value"
    assert project.call("sh", run.folder / run["wrong"]["dir"] / "repro.sh").code == 1


def test_weights_and_bytecode_come_from_files_and_travel_with_the_case(project):
    def weights(value):
        splat = f"--splat=w=3xi32={value}"
        project.call(BIN / "iree-create-parameters", splat, "--output=suites/w.irpa")

    project.write("p.mlir", WEIGHTED)
    case = DOUBLE | {"frontend": "mlir", "source": None, "file": "p.mlirbc"}
    case |= {"parameters": {"model": "w.irpa"}}
    project.suite(case | {"name": "fits"}, case | {"name": "misfit", "inputs": ["4xi32=1"]})
    project.call(BIN / "iree-opt", "p.mlir", "--emit-bytecode", "-o", "suites/p.mlirbc")
    weights(2)
    assert statuses(project.run()) == {"fits": "pass", "misfit": "broken"}
    weights(3)
    project.farm("pack", "-k", "fits", "-o", "s.farm")
    (project.path / "suites/w.irpa").unlink()
    run = project.run("s.farm")
    assert run.only["status"] == "mismatch" and run.only["cached"]
    folder = run.folder / run.only["dir"]
    assert project.call("sh", folder / "repro.sh").code == 1
    project.farm("reduce", folder, "--out", "small")
    assert project.run("small").only["signature"] == run.only["signature"]


def test_what_torch_changes_in_place_follows_its_outputs(project):
    def case(name, change, *outputs):
        source, reference = STATEFUL.replace("CHANGE", change), {"outputs": outputs}
        keys = {"frontend": "torch", "targets": ["linalg-cpu"], "inputs": ["2xf32=1 2"]}
        return [
            keys | {"name": name, "source": source, "reference": reference},
            keys | {"name": f"{name}_eager", "source": source},
        ]

    project.suite(
        *case("nothing", "pass", "2xf32=1 2"),
        *case("both", "self.seen.add_(x); x.neg_()", "2xf32=-1 -2", "2xf32=-1 -2", "2xf32=2 3"),
        *case("assigned", "self.seen = self.seen + x", "2xf32=1 2", "2xf32=2 3"),
    )
    run = project.run()
    assert set(statuses(run).values()) == {"pass"}, run.out


def test_a_sharded_program_is_partitioned_or_refused(project):
    def case(name, out="rows", **keys):
        source = SHARDED.replace("OUT", out)
        usual = {"frontend": "jax", "source": source, "inputs": ["4xi32=10"]}
        usual |= {"options": {"devices": 2}, "reference": {"outputs": ["4xi32=10 10 11 11"]}}
        return usual | {"name": name} | keys

    first_copy = {"outputs": ["2xi32=10"]}
    project.suite(
        case("right"),
        case("replicas", "jax.sharding.PartitionSpec()", reference=first_copy),
        case("unsharded", source="def main(x): return x"),
    )
    run = project.run("--also", "iree-cpu")
    assert {result["target"] for result in run.results.values()} == {"xla-cpu", "xla-cuda"}
    on_cpus = {r["case"]: r["status"] for r in run.results.values() if r["target"] == "xla-cpu"}
    assert on_cpus == {"right": "pass", "replicas": "mismatch", "unsharded": "broken"}


def test_stablehlo_with_a_mesh_is_never_run_whole(project):
    source = """sdy.mesh @mesh = <["d"=2]>
    func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
      %y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"d"}]>]
          out_shardings=[<@mesh, [{"d"}]>] manual_axes={"d"} (%part: tensor<2xi32>) {
        %z = stablehlo.reverse %part, dims = [0] : tensor<2xi32>
        sdy.return %z : tensor<2xi32>
      } : (tensor<4xi32>) -> tensor<4xi32>
      return %y : tensor<4xi32>
    }"""
    case = {"name": "c", "source": source, "targets": ["xla-cpu", "iree-cpu"]}
    values = {"inputs": ["4xi32=1 2 3 4"], "reference": {"outputs": ["4xi32=2 1 4 3"]}}
    project.suite(DOUBLE | case | values)
    run = project.run()
    assert run["xla-cpu"]["status"] == "pass"
    assert run["iree-cpu"]["signature"] == "`iree-cpu` cannot partition a program over 2 devices"


def test_jaxs_own_settings_reach_the_compiler(project):
    donating = "import jax\nmain = jax.jit(lambda x: x + 1, donate_argnums=0)"
    case = {"frontend": "jax", "source": donating, "targets": ["xla-cpu"]}
    project.tool("copy", COPY)
    aliased = [{"tool": "copy", "contains": ["aliasing_output"]}]
    project.suite(
        case | {"name": "donated", "inputs": ["2xi32=1"], "passes": aliased},
        case | {"name": "narrowed", "inputs": ["2xi64=1"], "options": {"x64": False}},
    )
    assert statuses(project.run()) == {"donated": "pass", "narrowed": "broken"}


def test_an_opset_reaches_the_importer_and_a_target_that_reads_onnx(project):
    write_model(project, "neg.onnx", "Neg")
    case = {"frontend": "onnx", "file": "neg.onnx", "inputs": ["3xf32=1"], "options": {"opset": 19}}
    project.tool("copy", COPY)
    stated = [{"tool": "copy", "contains": ["opset_version = 19"]}]
    wrong = {"outputs": ["3xf32=1"]}
    project.suite(
        case | {"name": "imported", "targets": [], "passes": stated},
        case | {"name": "native", "targets": ["ort-cpu"], "reference": wrong},
    )
    run = project.run()
    assert statuses(run) == {"imported": "pass", "native": "mismatch"}
    (given,) = (run.folder / run["native"]["dir"]).glob("ir-onnx/*.onnx")
    assert onnx.load(given).opset_import[0].version == 19


def test_a_case_has_its_own_memory_limit(project):
    hold = "import time; held = b'x' * (300 << 20); time.sleep(0.5)"
    project.tool("hungry", f'{sys.executable} -c "{hold}"; {COPY}')
    project.suite(ending_after("hungry", name="tight", memory="100MiB"), ending_after("hungry"))
    run = project.run()
    assert statuses(run) == {"tight": "oom", "c": "pass"}
    assert project.call("sh", run.folder / run["tight"]["dir"] / "repro.sh").code == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"options": {"training": True}}, "no such option"),
        ({"frontend": "jax", "options": {"devices": True}}, "must be a whole number"),
        ({"frontend": "jax", "options": {"devices": 2}}, "`iree-cpu` cannot partition"),
        ({"reference": "checks", "targets": ["xla-cpu"]}, "cannot run a program's own checks"),
        ({"inputs": {"from": "example"}}, "no function to take them from"),
        ({"inputs": {"form": "example"}}, "unknown key"),
        ({"calls": [{}]}, "gives the inputs in each call"),
        ({"inputs": [], "calls": []}, "must not be empty"),
        ({"inputs": [], "calls": [{"input": []}]}, "did you mean `inputs`"),
        ({"inputs": [], "calls": [{}], "targets": ["xla-cpu"]}, "cannot make several `calls`"),
        ({"inputs": [], "calls": [{}], "frontend": "hlo"}, "no module to make several calls on"),
        ({"inputs": ["1xf8E4M3FN=500"]}, "out of the range"),
        ({"inputs": ["1xf8E4M3FN=inf"]}, "out of the range"),
        ({"inputs": ["1xi4=8"]}, "out of the range"),
        ({"parameters": {"m": "s.yaml"}, "targets": ["xla-cpu"]}, "cannot be given `parameters`"),
    ],
)
@pytest.mark.quick
def test_what_would_be_passed_over_is_a_mistake(project, keys, words):
    with pytest.raises(Mistake, match=words):
        load_suite(project.suite(DOUBLE | {"name": "c"} | keys))
