"""A value that nothing computed is never a result."""

import sys

import pytest

from harness import DOUBLE, require_vulkan

EMPTY = """func.func @main(%x: tensor<3xi32>) -> tensor<SIZExi32> {
  %y = tensor.empty() : tensor<SIZExi32>
  return %y : tensor<SIZExi32>
}
"""
# Right only if the memory that it adds to starts as zeros.
UNFILLED = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %none = tensor.empty() : tensor<3xi32>
  %sum = util.optimization_barrier %none : tensor<3xi32>
  %y = arith.addi %sum, %x : tensor<3xi32>
  return %y : tensor<3xi32>
}
"""
# Two outputs are as long as the input says. The third is read from a temporary of 80 MB.
SIZED_BY_INPUT = """func.func @main(%x: tensor<i32>)
    -> (tensor<?xi32>, tensor<?xi32>, tensor<3xi32>) {
  %count = tensor.extract %x[] : tensor<i32>
  %n = arith.index_cast %count : i32 to index
  %three = arith.constant 3 : index
  %near_end = arith.subi %n, %three : index
  %a = tensor.empty(%n) : tensor<?xi32>
  %b = tensor.empty(%near_end) : tensor<?xi32>
  %none = tensor.empty() : tensor<20000000xi32>
  %held = util.optimization_barrier %none : tensor<20000000xi32>
  %far = arith.addi %n, %near_end : index
  %c = tensor.extract_slice %held[%far] [3] [1] : tensor<20000000xi32> to tensor<3xi32>
  return %a, %b, %c : tensor<?xi32>, tensor<?xi32>, tensor<3xi32>
}
"""
COPY_FOUR = """func.func @main(%x: memref<8xi32>) -> memref<4xi32> {
  %y = memref.alloc() {alignment = 64} : memref<4xi32>
  %far = arith.constant 9 : index
  affine.for %i = 0 to 4 {
    %v = affine.load %x[%i] : memref<8xi32>
    affine.store %v, %y[%i] : memref<4xi32>
  }
  return %y : memref<4xi32>
}
"""


@pytest.mark.parametrize("target", ["iree-cpu", "iree-vmvx", "iree-vulkan", "iree-cuda-sim"])
def test_an_unwritten_output_is_neither_zeros_nor_the_last_jobs(project, target):
    if target == "iree-vulkan":
        require_vulkan()
    case = DOUBLE | {"frontend": "mlir", "targets": [target]}
    zeros = {
        "source": EMPTY.replace("SIZE", "3000000"),
        "reference": {"outputs": ["3000000xi32=0"]},
    }
    project.suite(
        case | {"name": "right"},
        case | {"name": "left_over", "source": EMPTY.replace("SIZE", "3")},
        case | zeros | {"name": "zeros"},
        case | {"name": "unfilled", "source": UNFILLED, "reference": {"outputs": case["inputs"]}},
    )
    run = project.run("-j", "1")
    failing = {result["case"]: result["verdict"] for result in run.results.values()}
    assert failing == {"right": "ok", "left_over": "new", "zeros": "new", "unfilled": "new"}
    said = "nothing wrote part of an output" if "sim" in target else "poison: nothing wrote it"
    assert said in run["zeros"]["message"]


@pytest.mark.parametrize("target", ["iree-cpu", "iree-vulkan"])
def test_outputs_and_temporaries_of_any_size_are_poisoned_in_every_call(project, target):
    if target == "iree-vulkan":
        require_vulkan()
    lengths = (5, 9 << 20)  # the second call's outputs are past the 64 MiB of IREE's pool
    calls = [
        {
            "inputs": [f"i32={n}"],
            "reference": {"outputs": [f"{size}xi32=0" for size in (n, n - 3, 3)]},
        }
        for n in lengths
    ]
    project.suite(
        {"name": "c", "frontend": "mlir", "source": SIZED_BY_INPUT, "calls": calls},
        defaults={"targets": [target]},
    )
    assert project.run().only["difference"]["elements"] == 2 * sum(lengths)


def test_mlir_cpu_poisons_its_buffers_and_guards_their_ends(project):
    def case(name, old="", new="", **keys):
        source = COPY_FOUR.replace(old, new)
        right = {"inputs": ["8xi32=0"], "reference": {"outputs": ["4xi32=0"]}}
        return {"name": name, "frontend": "mlir", "source": source} | right | keys

    def stray(buffer):
        return "    affine.store", f"    memref.store %v, {buffer}\n    affine.store"

    project.suite(
        case("right"),
        case("unwritten", "0 to 4", "0 to 3"),
        case("reads_past", "affine.load %x[%i]", "memref.load %x[%far]"),
        case("past_input", *stray("%x[%far] : memref<8xi32>")),
        case("past_output", *stray("%y[%far] : memref<4xi32>")),
        case("short", inputs=["4xi32=0"]),
        case("strided", "memref<8xi32>", "memref<8xi32, strided<[2]>>"),
        defaults={"targets": ["mlir-cpu"]},
    )
    run = project.run()
    assert {result["case"]: result["status"] for result in run.results.values()} == {
        "right": "pass",
        "unwritten": "mismatch",
        "reads_past": "mismatch",
        "past_input": "crash",
        "past_output": "crash",
        "short": "broken",
        "strided": "broken",
    }
    assert "outside input 0 at offset 36 of 32 bytes" in run["past_input"]["message"]
    assert run["past_input"]["difference"]["amounts"] == {"bytes written outside": 4}


def test_a_commands_new_memory_is_poisoned(project):
    script = "import sys, numpy\nnumpy.save(sys.argv[1] + '/0.npy', numpy.empty(5000, 'int32'))"
    run = [sys.executable, str(project.write("run.py", script)), "{outputs}", "{program}"]
    project.write("farm.yaml", repr({"targets": {"own": {"accepts": "stablehlo", "run": run}}}))
    project.suite(
        DOUBLE | {"name": "c", "targets": ["own"], "reference": {"outputs": ["5000xi32=0"]}}
    )
    assert "poison" in project.run("--config", "farm.yaml").only["message"]
