"""Programs through the real front ends, pass tools and back ends."""

import numpy as np
import pytest

from farm_runners.protocol.dtypes import MLIR_SPELLINGS
from harness import DOUBLE, ROOT, require_vulkan

CPU = ["xla-cpu", "iree-cpu"]
EDGES = {
    "i1": "1 0 0",
    "i8": "-128 0 127",
    "i16": "-32768 0 32767",
    "i32": "-2147483648 0 2147483647",
    "i64": "-9223372036854775808 1099511627777 9223372036854775807",
    "ui8": "0 128 255",
    "ui16": "0 32768 65535",
    "ui32": "0 2147483648 4294967295",
    "ui64": "0 9223372036854775809 18446744073709551615",
    "f16": "nan 65504 -inf",
    "bf16": "nan 3e38 -inf",
    "f32": "nan 1e-30 inf",
    "f64": "1e300 1.0000000000000002 -inf",
    "complex64": "1+2j -0.5j 3",
    "complex128": "1e300+2j -0.5j 3",
}
BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries},func.func(convert-linalg-to-loops)"


def rotated(dtype):
    first, *rest = EDGES[dtype].split()
    element = MLIR_SPELLINGS.get(dtype, dtype)
    three = f"tensor<3x{element}>"
    source = f"""func.func @main(%x: {three}) -> {three} {{
      %a = stablehlo.slice %x [1:3] : ({three}) -> tensor<2x{element}>
      %b = stablehlo.slice %x [0:1] : ({three}) -> tensor<1x{element}>
      %y = stablehlo.concatenate %a, %b, dim = 0
          : (tensor<2x{element}>, tensor<1x{element}>) -> {three}
      return %y : {three}
    }}"""
    case = {"frontend": "stablehlo", "source": source, "inputs": [f"3x{dtype}={EDGES[dtype]}"]}
    exact = {"tolerance": {"rtol": 0, "atol": 0}}
    literal = {"outputs": [f"3x{dtype}={' '.join([*rest, first])}"]}
    return [
        case | exact | {"name": f"literal_{dtype}", "targets": CPU, "reference": literal},
        case | exact | {"name": f"interpreted_{dtype}", "targets": ["iree-cpu"]},
    ]


def python(name, frontend, body, inputs, targets=CPU, **keys):
    prelude = {"jax": "import jax, jax.numpy as jnp", "torch": "import torch"}[frontend]
    source = f"{prelude}\n{body}\n"
    return {
        "name": name,
        "frontend": frontend,
        "source": source,
        "inputs": inputs,
        "targets": targets,
    } | keys


def dynamic(*shape, dims):
    return {"shape": shape, "dtype": "f32", "dynamic": dims}


NET = """
class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 2)
    def forward(self, x):
        return self.layer(x)
"""
TREE = "def main(x): return {'b': (x + 1, [x * 2]), 'a': x.sum()}"
TREE_OUTPUTS = {"outputs": ["f32=3", "2xf32=2 3", "2xf32=2 4"]}
PASSING = [
    *(case for dtype in EDGES for case in rotated(dtype)),
    python("jax_tree", "jax", TREE, ["2xf32=1 2"], reference=TREE_OUTPUTS),
    python("torch_tree", "torch", TREE, ["2xf32=1 2"], reference=TREE_OUTPUTS),
    python(
        "jax_rank_0_size_0",
        "jax",
        "def main(s, e): return s * 2, e + s",
        ["f64=3", "0x2xf64=random"],
    ),
    python("jax_no_inputs", "jax", "def main(): return jnp.arange(3)", []),
    python(
        "jax_dynamic",
        "jax",
        "def main(x, y): return (x * 2).sum(1) + y",
        [dynamic(4, 3, dims=[0]), dynamic(4, dims=[0])],
        passes=[{"tool": "iree-opt", "contains": [r"tensor<\?x3xf32>"]}],
    ),
    python("jax_dynamic_size_0", "jax", "def main(x): return x + 1", [dynamic(0, 3, dims=[0])]),
    python("jax_entry", "jax", "def other(x): return x * 2", ["3xi32=1 2 3"], entry="other"),
    python(
        "jax_interpreted",
        "jax",
        "def main(x): return x * 2",
        ["3xi32=random"],
        reference="interpreter",
    ),
    python(
        "jax_lapack",
        "jax",
        "def main(x): return jnp.linalg.cholesky(x)",
        ["2x2xf32=[4,1][1,3]"],
        ["xla-cpu"],
    ),
    python(
        "torch_dynamic",
        "torch",
        "def main(x, y): return x * 2 + y",
        [dynamic(1, 3, dims=[0]), dynamic(1, 3, dims=[0])],
        ["iree-cpu"],
        passes=[{"tool": "mlir", "pipeline": "cse", "contains": [r"vtensor<\[\?,3\]"]}],
    ),
    python(
        "half_lowered",
        "torch",
        "def main(x): return x * 2",
        ["3xf32=random"],
        ["iree-cpu"],
        passes=[
            {
                "tool": "mlir",
                "pipeline": "func.func(convert-torch-to-linalg)",
                "contains": ["torch_c"],
            },
            {"tool": "mlir", "pipeline": "torch-backend-to-linalg-on-tensors-backend-pipeline"},
        ],
    ),
    python("torch_class", "torch", NET, ["4x3xf32=random"]),
    python("torch_instance", "torch", "main = torch.nn.Linear(3, 2)", ["4x3xf32=random"]),
    python(
        "torch_dtypes",
        "torch",
        "def main(a, b, c, d): return a + a, b + b, c * 2, ~d",
        ["2xui8=100 127", "2xbf16=0.5 96", "2xf64=1e300 1", "2xi1=0 1"],
        ["iree-cpu"],
    ),
    python(
        "sibling_module",
        "jax",
        "from helper import twice as main",
        ["@data/x.npy"],
        reference={"file": "data/twice.py"},
        matrix={"factor": [2]},
    ),
    python(
        "reference_has_its_own_inputs_and_no_env",
        "jax",
        "import os\ndef main(x): return x * int(os.environ['BY'])",
        DOUBLE["inputs"],
        env={"BY": 2},
        reference={
            "source": "import os\ndef main(x):\n x *= 2 + len(os.getenv('BY', ''))\n return x"
        },
    ),
    DOUBLE
    | {
        "name": "stablehlo_entry",
        "targets": CPU,
        "entry": "twice",
        "reference": "interpreter",
        "source": DOUBLE["source"].replace("@main", "@twice")
        + DOUBLE["source"].replace(".add", ".multiply"),
    },
    DOUBLE
    | {
        "name": "enzyme",
        "targets": CPU,
        "passes": [{"tool": "enzyme", "pipeline": "enzyme-hlo-opt"}],
    },
    DOUBLE
    | {
        "name": "scalars",
        "frontend": "mlir",
        "source": "func.func @main(%x: i32) -> i32 {"
        " %y = arith.addi %x, %x : i32 return %y : i32 }",
        "inputs": ["i32=21"],
        "reference": {"outputs": ["i32=42"]},
    },
    DOUBLE
    | {
        "name": "type_alias",
        "source": "!t = tensor<3xi32>\n" + DOUBLE["source"].replace("tensor<3xi32>", "!t"),
    },
    {
        "name": "jit",
        "frontend": "mlir",
        "targets": ["mlir-cpu"],
        "source": """func.func @main(%x: tensor<2x?xf64>, %s: tensor<i64>)
              -> (tensor<2x?xf64>, tensor<2x1xf64>, tensor<i64>) {
            %y = arith.addf %x, %x : tensor<2x?xf64>
            %z = tensor.extract_slice %y[0, 1] [2, 1] [1, 1] : tensor<2x?xf64> to tensor<2x1xf64>
            return %y, %z, %s : tensor<2x?xf64>, tensor<2x1xf64>, tensor<i64>
        }""",
        "passes": [{"tool": "mlir", "pipeline": f"convert-elementwise-to-linalg,{BUFFERIZE}"}],
        "inputs": ["2x3xf64=random", "i64=1099511627777"],
        "reference": {"source": "def main(x, s): return x + x, (x + x)[:, 1:2], s"},
    },
]
WIDE = python("", "jax", "def main(x): return x + 1", ["f64=1e300"], ["iree-cpu"])
BYTECODE = {"tool": "iree-opt", "args": ["--emit-bytecode"]}
OTHERS = [
    DOUBLE
    | {
        "name": "wrong",
        "targets": [*CPU, "iree-vulkan"],
        "reference": {"outputs": ["3xi32=2 4 7"]},
    },
    DOUBLE | {"name": "never_cast", "reference": {"outputs": ["3xi64=2 4 6"]}},
    DOUBLE | {"name": "cuda", "targets": ["iree-cuda", "xla-cuda"]},
    DOUBLE | {"name": "pattern", "passes": [{"tool": "iree-opt", "absent": ["stablehlo.add"]}]},
    DOUBLE | {"name": "bytecode", "passes": [BYTECODE | {"absent": [r"stablehlo\.add"]}]},
    DOUBLE | {"name": "bad_pipeline", "passes": [{"tool": "mlir", "pipeline": "no-such-pass"}]},
    DOUBLE | {"name": "xla_flag", "targets": ["xla-cpu"], "flags": {"xla": ["--xla_no_such_flag"]}},
    WIDE | {"name": "iree_flag", "flags": {"iree": ["--iree-input-demote-f64-to-f32=true"]}},
]


@pytest.fixture(scope="module")
def run(module_project):
    module_project.write("suites/helper.py", "def twice(x): return x * 2")
    module_project.write("suites/data/twice.py", "def main(x): return x * ${factor}")
    np.save(module_project.path / "suites/data/x.npy", np.arange(6, dtype=">i4").reshape(2, 3).T)
    module_project.suite(*PASSING, *OTHERS)
    return module_project.run()


@pytest.mark.parametrize("case", PASSING, ids=lambda case: case["name"])
def test_right_programs_pass_on_the_cpu(run, case):
    results = [result for result in run.results.values() if result["case"] == case["name"]]
    assert len(results) == len(case["targets"])
    for result in results:
        assert (result["status"], result["stage"]) == ("pass", "compare"), result["message"]
        assert result["device"].startswith("cpu: ")


@pytest.mark.parametrize("target", [*CPU, "iree-vulkan"])
def test_a_wrong_result_is_caught_on_every_target(run, target):
    if target == "iree-vulkan":
        require_vulkan()
    result = run[f"::wrong@{target}"]
    assert (result["status"], result["signature"]) == ("mismatch", "output 0: wrong value")
    assert "first at [2]: 6, expected 7" in result["message"]
    assert np.load(run.folder / result["dir"] / target / "actual/0.npy").tolist() == [2, 4, 6]


def test_a_reference_is_never_cast(run):
    assert run["never_cast"]["signature"] == "output 0: wrong dtype"


def test_cuda_never_falls_back_to_the_cpu(run):
    iree, xla = run["::cuda@iree"], run["::cuda@xla"]
    assert (iree["status"], iree["device"], iree["arch"]) == ("compiled", None, "sm_80")
    assert (xla["status"], xla["device"]) == ("compiled", None)
    assert "no CUDA GPU" in xla["message"]
    assert "0 jobs executed on CUDA" in run.out


def test_pass_steps_are_held_to_their_patterns(run):
    assert (run["::pattern@"]["status"], run["::pattern@"]["stage"]) == ("mismatch", "passes")
    assert run["bytecode"]["status"] == "broken" and "bytecode" in run["bytecode"]["message"]
    assert run["bad_pipeline"]["status"] == "error"
    assert "no-such-pass" in run["bad_pipeline"]["message"]


def test_a_patterns_line_end_holds_on_crlf(project):
    project.tool("my-opt", r'sed "s/$/\r/" "$1" > "$3"')
    project.suite(DOUBLE | {"name": "c", "passes": [{"tool": "my-opt", "absent": ["}$"]}]})
    result = project.run().only
    assert (result["status"], result["stage"]) == ("mismatch", "passes")


def test_flags_reach_the_compiler_and_override_the_farms(run):
    assert "xla_no_such_flag" in run["xla_flag"]["message"]
    assert run["iree_flag"]["status"] in ("error", "mismatch")


def test_the_shell_cannot_switch_off_what_is_under_test(project):
    body = """assert not jax.config.read("jax_disable_most_optimizations")
def main(x): return jax.lax.fori_loop(0, 3, lambda _, y: y + 2, x)"""
    kept = [{"tool": "iree-opt", "contains": ["stablehlo.while"]}]
    project.suite(python("loop", "jax", body, ["i32=1"], ["xla-cpu"], passes=kept))
    run = project.run(env={"JAX_DISABLE_JIT": "1", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"})
    assert run.only["status"] == "pass", run.only["message"]


def test_shared_steps_run_once(run):
    jobs = [result for result in run.results.values() if result["case"] == "jax_tree"]
    steps = [step["name"] for job in jobs for step in job["steps"]]
    assert len(steps) == len(set(steps)) and "reference" in steps


def test_random_inputs_depend_on_the_seed_and_the_case_alone(project):
    case = DOUBLE | {"inputs": ["3xi32=random"], "targets": CPU}
    project.suite(case | {"name": "a"}, case | {"name": "b"})

    def drawn(run, id):
        return np.load(run.folder / run[id]["dir"] / "inputs/0.npy").tolist()

    whole, alone = project.run(), project.run("--id", "s::b@iree-cpu")
    assert drawn(whole, "b@xla") == drawn(whole, "b@iree") == drawn(alone, "b@iree")
    assert drawn(whole, "a@iree") != drawn(whole, "b@iree")
    assert drawn(project.run("--seed", "1", "-k", "b@iree"), "b@") != drawn(whole, "b@iree")


def test_inputs_that_do_not_fit_the_function_are_broken_on_every_target(project):
    """Zeros have the same bits in every dtype and shape, so only a check of types can tell."""

    def identity(kind, frontend, targets):
        source = f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"
        return {"frontend": frontend, "source": source, "targets": targets}

    given = {"fits": ["2x3xf32=0"], "dtype": ["2x3xi32=0"], "shape": ["3x2xf32=0"]}
    given |= {"rank": ["6xf32=0"], "more": ["2x3xf32=0"] * 2, "fewer": []}
    programs = {
        "tensor": identity("tensor<2x3xf32>", "stablehlo", ["xla-cpu", "iree-cpu"]),
        "buffer": identity("memref<2x3xf32>", "mlir", ["mlir-cpu"]),
    }
    zeros = {"reference": {"outputs": ["2x3xf32=0"]}}
    narrowed = {"name": "scalar", "inputs": ["f64=0"], "reference": {"outputs": ["f32=0"]}}
    project.suite(
        identity("f32", "mlir", ["iree-cpu"]) | narrowed,
        *(
            program | zeros | {"name": f"{kind}_{name}", "inputs": inputs}
            for kind, program in programs.items()
            for name, inputs in given.items()
        ),
    )
    results = project.run().results
    assert len(results) == 19
    assert {id: result["status"] for id, result in results.items()} == {
        id: "pass" if "_fits@" in id else "broken" for id in results
    }
    assert (
        "a 2x3xi32, does not fit tensor<2x3xf32>" in results["s::tensor_dtype@xla-cpu"]["message"]
    )


def test_the_interpreter_takes_operations_that_are_on_their_way_out(project):
    source = """func.func @main(%a: tensor<2x2xf32>) -> tensor<3x2x2xf32> {
      %y = stablehlo.dot %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
      %z = stablehlo.broadcast %y, sizes = [3] : (tensor<2x2xf32>) -> tensor<3x2x2xf32>
      return %z : tensor<3x2x2xf32>
    }"""
    case = {"name": "c", "frontend": "stablehlo", "source": source, "inputs": ["2x2xf32=random"]}
    project.suite(case | {"targets": ["iree-cpu"]})
    assert project.run().only["status"] == "pass"


def test_a_configs_flags_do_not_bring_back_the_narrowing_of_f64(project):
    project.write("farm.yaml", "flags: {iree-cpu: [--iree-opt-level=O1]}")
    run = project.run(ROOT / "suites/traps.yaml", "-k", "f64 and iree", "--config", "farm.yaml")
    assert run.only["status"] == "pass"


def test_an_exception_that_the_program_causes_in_irees_runtime_is_its_error(project):
    source = """func.func private @elsewhere.twice(tensor<3xi32>) -> tensor<3xi32>
    func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %y = call @elsewhere.twice(%x) : (tensor<3xi32>) -> tensor<3xi32>
      return %y : tensor<3xi32>
    }"""
    project.suite(DOUBLE | {"name": "c", "frontend": "mlir", "source": source})
    result = project.run().only
    assert (result["status"], result["stage"]) == ("error", "execute")
