"""What a case asks for reaches the compiler, and a case's own mistake is never the compiler's."""

import json
import sys
from pathlib import Path

import pytest
from onnx import TensorProto, helper, save

from harness import COPY, DOUBLE

HLO = """HloModule m
ENTRY main {
  x = f32[2,3] parameter(0)
  ROOT y = %s
}"""
TOP_TWO = "(f32[2,2], s32[2,2]) topk(x), k=2, largest=true"
SHARDED = """module attributes {mhlo.num_partitions = 2 : i32} {
  func.func @main(%x: tensor<4xf32> {mhlo.sharding = "{devices=[2]<=[2]}"}) -> tensor<4xf32> {
    return %x : tensor<4xf32>
  }
}"""
WEIGHT = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xf32>
func.func @main() -> tensor<2xf32> {
  %w = util.global.load @w : tensor<2xf32>
  return %w : tensor<2xf32>
}"""
PRINTING = """func.func private @printMemrefI32(memref<*xi32>)
func.func @main(%row: memref<2xi32>, %x: f32) {
  vector.print %x : f32
  %unranked = memref.cast %row : memref<2xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}"""
PRINTED = (
    "0.5\nUnranked Memref base@ = 0x rank = 1 offset = 0 sizes = [2] strides = [1] data = [3, 4]"
)
IN_A_MODE = "import torch\nnet = torch.nn.Tanh().eval()\ndef main(x): return x + int(net.training)"
COUNTS_THREADS = "import torch\nthreads = torch.get_num_threads()\ndef main(x): return x * threads"
STATIC_LEAF = """import jax, jax.numpy as jnp
def main(layer, key): return layer["activation"](layer["w"]) + jax.random.uniform(key, [2], "f4")
def example(): return {"activation": lambda w: -w, "w": jnp.ones(2, "f4")}, jax.random.key(1)"""


def case(frontend, target, source, *inputs, gives=None, **keys):
    written = {"frontend": frontend, "targets": [target], "source": source, "inputs": inputs}
    return written | ({"reference": {"outputs": [gives]}} if gives else {}) | keys


def given(frontend, target, result, arguments, **keys):
    """A case whose `main(x, y)` is given arguments by a function."""
    library = "torch" if frontend == "torch" else "jax.numpy as jnp"
    source = f"import numpy as np, {library}\ndef main(x, y): return {result}\n"
    source += (
        f"def example():\n    base = {library.split()[-1]}.arange(6.0)\n    return {arguments}"
    )
    return case(frontend, target, source, **keys) | {"inputs": {"from": "example"}}


def at_sizes(*sizes, dynamic=(0,)):
    return [{"inputs": [{"shape": [n], "dtype": "f32", "dynamic": dynamic}]} for n in sizes]


def planting(old, new):
    return [{"tool": "plant", "args": [f"s/{old}/{new}/"]}]


def printing(text, source=PRINTING):
    return case("mlir", "mlir-cpu", source, "2xi32=3 4", "f32=0.5", reference={"prints": text})


def weighted(**keys):
    return case("mlir", "iree-cpu", WEIGHT, gives="2xf32=7", **keys)


TANH = case("torch", "iree-cpu", "import torch\ndef main(x): return x.sin().tanh()", "3xf32=random")
BACKWARD = TANH | {"options": {"backward": True}}
IN_FOURS = "def main(x): return x[3] + x if x.shape[0] % 4 == 0 else None"
FOURS = [{"dim": 0, "multiple_of": 4, "min": 4}]
NEGATE = {"frontend": "onnx", "file": "negate.onnx", "calls": at_sizes(2, 5, 1)}
TWO_ARGUMENTS = [{"tool": "copy", "contains": ["%arg1: "]}]

# name: (the case, its status, and words of its message)
CASES = {
    "strided": (
        given("torch", "iree-cpu", "x + y", "base[::2], base[:3] + 0"),
        "broken",
        "strides",
    ),
    "aliased": (
        given("torch", "iree-cpu", "x + y", "base[:3], base[2:5]"),
        "broken",
        "share memory",
    ),
    "array": (given("torch", "iree-cpu", "x", "base, np.ones(2)"), "broken", "a NumPy array"),
    "sparse": (given("torch", "iree-cpu", "x", "base, base.to_sparse()"), "broken", "is sparse"),
    "scalar": (
        given("jax", "xla-cpu", "x * y", "base, np.int8(2)", passes=TWO_ARGUMENTS),
        "pass",
        "",
    ),
    "weak": (
        given("jax", "xla-cpu", "x * y", "np.ones(2, 'f2'), jnp.asarray(2.0)", gives="2xf16=2"),
        "pass",
        "",
    ),
    "static_leaf": (
        case("jax", "xla-cpu", STATIC_LEAF) | {"inputs": {"from": "example"}},
        "pass",
        "",
    ),
    "training": (
        case(
            "torch", "iree-cpu", IN_A_MODE, "2xf32=0", gives="2xf32=1", options={"training": True}
        ),
        "pass",
        "",
    ),
    "nothing_to_train": (TANH | {"options": {"training": True}}, "broken", "has no effect"),
    "backward": (BACKWARD, "pass", ""),
    "spoilt_backward": (
        BACKWARD | {"passes": planting("aten.cos", "aten.sin")},
        "mismatch",
        "the gradient of input 0",
    ),
    "no_floats": (BACKWARD | {"source": "def main(x): return x > 0"}, "broken", "has no effect"),
    "sharded_bytecode": (
        case("stablehlo", "iree-cpu", None, "4xf32=1", file="sharded.mlirbc", gives="4xf32=1"),
        "broken",
        "2 devices",
    ),
    "callback": (
        case(
            "jax", "xla-cpu", "import jax\ndef main(x): jax.debug.print('{}', x); return x", "f32=1"
        ),
        "broken",
        "call",
    ),
    "weights": (weighted(parameters={"model": "w.irpa"}), "pass", ""),
    "wrong_scope": (weighted(parameters={"other": "w.irpa"}), "broken", "do not fit"),
    "wrong_key": (weighted(parameters={"model": "v.irpa"}), "broken", "do not fit"),
    "no_weights": (weighted(), "broken", "gives no `parameters`"),
    "idle_weights": (DOUBLE | {"parameters": {"model": "w.irpa"}}, "broken", "has no effect"),
    "prints": (printing(PRINTED), "pass", ""),
    "prints_otherwise": (printing(PRINTED.replace("3, 4", "34")), "mismatch", "words differ"),
    "undefined": (printing("1", PRINTING.replace("MemrefI32", "Row")), "broken", "`printRow`"),
    "jax_sizes": (
        case("jax", "iree-cpu", IN_FOURS, calls=at_sizes(4, 12, dynamic=FOURS)),
        "pass",
        "",
    ),
    "torch_sizes": (
        case(
            "torch", "iree-cpu", "def main(x): return x * 2", calls=at_sizes(8, 12, dynamic=FOURS)
        ),
        "pass",
        "",
    ),
    "onnx_sizes": (NEGATE | {"targets": ["iree-cpu"]}, "pass", ""),
    "ort_sizes": (NEGATE | {"targets": ["ort-cpu"]}, "pass", ""),
    "hlo": (case("hlo", "xla-cpu", HLO % "f32[2,3] erf(x)", "2x3xf32=random"), "pass", ""),
    "top_k": (case("hlo", "xla-cpu", HLO % TOP_TWO, "2x3xf32=random"), "pass", ""),
    "bitcast": (
        case("hlo", "xla-cpu", HLO % "f32[6] bitcast(x)", "2x3xf32=1"),
        "broken",
        "bitcast",
    ),
    "layout": (
        case("hlo", "xla-cpu", HLO % "f32[2,3]{0,1} copy(x)", "2x3xf32=1"),
        "broken",
        "layout",
    ),
    "held_to_a_target": (DOUBLE | {"reference": {"target": "xla-cpu"}}, "pass", ""),
    "unlike_its_plain_self": (
        DOUBLE | {"reference": {"target": "iree-cpu"}, "passes": planting("add", "multiply")},
        "mismatch",
        "expected 2",
    ),
    "xla_threads": (DOUBLE | {"targets": ["xla-cpu"], "threads": 3}, "pass", ""),
    "iree_threads": (DOUBLE | {"threads": 3}, "pass", ""),
}
THREADS = case("torch", "inductor-cpu", COUNTS_THREADS, "f32=1", gives="f32=3")
ON_INDUCTOR = {
    "threads": (THREADS | {"threads": 3}, "pass", ""),
    "threads_in_env": (THREADS | {"env": {"OMP_NUM_THREADS": "3"}}, "pass", ""),
    "shared_memory": (
        given("torch", "inductor-cpu", "x.add_(1).sum() + y", "base[:3], base[2:5]"),
        "pass",
        "",
    ),
    "no_such_setting": (THREADS | {"flags": {"inductor": ["frozen=true"]}}, "broken", "no setting"),
}


def run_all(project, table):
    project.suite(*(written | {"name": name} for name, (written, *_) in table.items()))
    return {result["case"]: result for result in project.run().results.values()}


@pytest.fixture(scope="module")
def results(module_project):
    project, programs = module_project, Path(sys.executable).parent
    project.tool("plant", 'sed "$2" "$1" > "$4"')
    project.tool("copy", COPY)
    sharded = project.write("sharded.mlir", SHARDED)
    project.call(programs / "iree-opt", sharded, "--emit-bytecode", "-o", "suites/sharded.mlirbc")
    for key in "wv":
        splat = (f"--splat={key}=2xf32=7", f"--output=suites/{key}.irpa")
        assert project.call(programs / "iree-create-parameters", *splat).code == 0
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, project.path / "suites/negate.onnx")
    return run_all(project, CASES)


@pytest.mark.parametrize("name", CASES)
def test_an_ask_is_met_or_refused_by_name(results, name):
    _, status, words = CASES[name]
    assert results[name]["status"] == status, results[name]["message"]
    assert words in (results[name]["message"] or "")


@pytest.mark.parametrize("name", ["jax_sizes", "torch_sizes", "onnx_sizes"])
def test_one_compile_serves_every_size(results, name):
    assert [step["stage"] for step in results[name]["steps"]].count("compile") == 1


@pytest.mark.slow
def test_inductor_is_given_threads_and_shared_memory(project):
    for name, result in run_all(project, ON_INDUCTOR).items():
        _, status, words = ON_INDUCTOR[name]
        assert result["status"] == status, result["message"]
        assert words in (result["message"] or "")


def commands_config(project, body):
    """A config whose target `sums` runs Python on the folders `inputs` and `outputs`."""
    code = f"import sys, numpy\n_, inputs, outputs = sys.argv[1:]\n{body}"
    run = [sys.executable, "-c", code, "{program}", "{inputs}", "{outputs}"]
    targets = {"sums": {"accepts": "stablehlo", "run": run}}
    return project.write("c.yaml", json.dumps({"targets": targets}))


def test_every_repeat_is_compared(project):
    wrong_the_third_time = (
        f"log = open('{project.path}/count', 'a')\nlog.write('x')\n"
        "x = numpy.load(inputs + '/0.npy')\n"
        "numpy.save(outputs + '/0.npy', x * (3 if log.tell() == 3 else 2))"
    )
    project.write("count", "")
    config = commands_config(project, wrong_the_third_time)
    project.suite(DOUBLE | {"name": "c", "targets": ["sums"]})
    run = project.run("--config", config, "--repeat", 4)
    assert run.code == 1 and "This was execution 3" in run.only["message"]
    assert "--repeat 4" in run.out
    assert project.run("--config", config, "--repeat", 4).only["status"] == "pass"


def test_a_command_that_is_not_given_the_program_is_a_weak_test(project):
    doubles = "import sys, numpy as n; _, i, o = sys.argv; n.save(o + '/0', n.load(i + '/0.npy')*2)"
    run = [sys.executable, "-c", doubles, "{inputs}", "{outputs}"]
    targets = {"built": {"accepts": "stablehlo", "run": run}}
    config = project.write("c.yaml", json.dumps({"targets": targets}))
    project.suite(DOUBLE | {"name": "c", "targets": ["built"]})
    assert "is not given the program" in project.run("--config", config).out


@pytest.mark.parametrize("name", ["runtime.py", "module.bin"])
def test_a_runtimes_files_may_not_change_during_a_run(project, name):
    script = project.write(name, "")
    doubles = "numpy.save(outputs + '/0.npy', numpy.load(inputs + '/0.npy') * 2)"
    config = commands_config(project, f"open('{script}', 'a').write('#')\n{doubles}")
    project.suite(DOUBLE | {"name": "c", "targets": ["sums"]})
    run = project.run("--config", config)
    assert run.code == 3 and f"`{name}` changed during the run" in run.text


def test_a_command_is_run_for_each_call(project):
    sums = "numpy.save(outputs + '/0.npy', numpy.load(inputs + '/0.npy')[:4].sum())"
    config = commands_config(project, sums)
    project.suite(
        case("jax", "sums", "def main(x): return x.sum()", name="c", calls=at_sizes(2, 4, 5))
    )
    assert project.run("--config", config).only["signature"].startswith("call 2, output 0")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"flags": {"xla": ["--xla_cpu_enable_fast_math=true"]}}, "for none of the case's targets"),
        ({"inputs": [{"shape": [3], "dtype": "i32", "dynamic": [0]}]}, "write `?` there"),
        ({"inputs": [{"shape": [3], "dtype": "i32", "strides": [2]}]}, "`layout` or `strides`"),
        ({"inputs": [{"shape": [3], "dtype": "i32", "strides": [2, 1]}]}, "for rank 1"),
        ({"inputs": at_sizes(3, dynamic=FOURS)[0]["inputs"]}, "against what `dynamic` states"),
        ({"threads": 2, "env": {"OMP_NUM_THREADS": "3"}}, "keep one"),
        ({"reference": {"target": "iree-cpu"}}, "be its own reference"),
        ({"reference": {"target": "iree-cuda"}}, "a reference runs on the CPU"),
        ({"reference": {"prints": " "}}, "printing nothing"),
    ],
)
@pytest.mark.quick
def test_an_ask_that_can_have_no_effect_is_a_mistake(project, keys, words):
    project.suite(DOUBLE | {"name": "c"} | keys)
    done = project.farm("check")
    assert done.code == 2 and words in done.text
