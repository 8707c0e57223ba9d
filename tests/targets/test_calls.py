"""Arguments that a function gives, nested outputs, and several calls on one loaded module."""

import sys

import pytest

COUNTER = """ml_program.global private mutable @total(dense<0> : tensor<i32>) : tensor<i32>
func.func @add(%x: tensor<i32>) -> tensor<i32> {
  %old = ml_program.global_load @total : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ml_program.global_store @total = %new : tensor<i32>
  return %new : tensor<i32>
}
func.func @read() -> tensor<i32> {
  %now = ml_program.global_load @total : tensor<i32>
  return %now : tensor<i32>
}"""
RUNNING_TOTAL = """total = 0
def add(x):
    global total
    total = total + x
    return total
def read():
    return total
"""
ACCUMULATOR = """import torch
class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Linear(3, 3)
        self.register_buffer("total", torch.arange(3.0))
    def forward(self, x):
        self.total += self.scale(x).sum(0)
        return x + 1
    def peek(self, by):
        return self.total * by
def doubled():
    return {"by": torch.rand(3) + 2}
"""
NESTED = """import LIBRARY as xp, numpy as np
def main(batch, scale, mask=None):
    y = xp.where(mask, batch["x"] * scale + batch["bias"][0], 0)
    return {"y": y, "more": (xp.sin(y), None)}
def example():
    drawn = lambda *shape: xp.asarray(np.random.rand(*shape).astype("float32"))
    batch = {"x": drawn(2, 3), "bias": [drawn(3)]}
    return {"batch": batch, "scale": 2.0, "mask": drawn(2, 3) > 0.2}
"""
NUMPY = """import numpy as np
def main(batch, scale, mask):
    y = np.where(mask, batch["x"] * scale + batch["bias"][0], 0)
    return {"y": y, "more": (np.sin(y),)}
"""


def spoiling(project, old, new):
    project.tool("spoil", f'sed "s/{old}/{new}/" "$1" > "$3"')
    return [{"tool": "spoil"}]


def statuses(run):
    return {id.partition("::")[2]: result["status"] for id, result in run.results.items()}


@pytest.mark.parametrize(
    ("frontend", "library", "target", "sine"),
    [
        ("torch", "torch", "iree-cpu", ("aten.sin ", "aten.cos ")),
        ("jax", "jax.numpy", "xla-cpu", ("stablehlo.sine", "stablehlo.cosine")),
    ],
)
@pytest.mark.slow
def test_a_function_gives_nested_arguments(project, frontend, library, target, sine):
    source = NESTED.replace("LIBRARY", library)
    case = {"frontend": frontend, "source": source, "targets": [target]}
    case |= {"inputs": {"from": "example"}}
    project.suite(
        case | {"name": "eager"},
        case | {"name": "numpy", "reference": {"source": NUMPY}},
        case | {"name": "spoilt", "passes": spoiling(project, *sine)},
        case | {"name": "absent", "inputs": {"from": "sample"}},
    )
    project.farm("pack", "-o", "s.farm")
    run = project.run("s.farm")
    assert {r["case"]: r["status"] for r in run.results.values()} == {
        "eager": "pass",
        "numpy": "pass",
        "spoilt": "mismatch",
        "absent": "broken",
    }
    spoilt = run["spoilt"]
    assert spoilt["signature"] == "output 0: wrong value"
    assert "it is result['more'][0]" in spoilt["message"]
    folder = run.folder / spoilt["dir"]
    assert len(list((folder / "inputs").glob("*.npy"))) == 3  # and `scale` is a constant
    assert project.call("sh", folder / "repro.sh").code == 1


@pytest.mark.slow
def test_state_lasts_from_call_to_call(project):
    def case(name, *totals, **keys):
        calls = [{"inputs": ["i32=5"]}, {"inputs": ["i32=7"]}, {"entry": "read"}]
        for call, total in zip(calls, totals, strict=False):
            call["reference"] = {"outputs": [f"i32={total}"]}
        usual = {"frontend": "mlir", "source": COUNTER, "entry": "add", "targets": ["iree-cpu"]}
        return usual | {"name": name, "calls": calls} | keys

    project.suite(
        case("right", 5, 12, 12, targets=["iree-cpu", "iree-cuda-sim"]),
        case("function", reference={"source": RUNNING_TOTAL}),
        case("wrong", 5, 7, 12),
    )
    project.run("-k", "wrong")
    run = project.run()
    assert list(statuses(run).values()).count("pass") == 3, run.out
    wrong = run["wrong"]
    assert wrong["signature"] == "call 1, output 0: wrong value" and wrong["cached"]
    assert project.call("sh", run.folder / wrong["dir"] / "repro.sh").code == 1
    project.farm("reduce", run.folder / wrong["dir"], "--out", "small")
    assert project.run("small").only["signature"] == wrong["signature"]
    project.farm("pack", "-o", "s.farm")
    assert statuses(project.run("s.farm")) == statuses(run)
    assert "1 failed, 3 passed" in project.call(sys.executable, "-m", "pytest", "suites").out


@pytest.mark.slow
def test_a_torch_modules_buffers_last_in_the_compiled_module(project):
    pair, row = {"inputs": ["2x3xf32=random"]}, {"inputs": ["1x3xf32=random"]}
    calls = [pair, row, pair, {"entry": "peek", "inputs": {"from": "doubled"}}]
    case = {"frontend": "torch", "source": ACCUMULATOR, "calls": calls}
    forgetful = spoiling(project, "ml_program.global_store.*", "")
    project.suite(
        case | {"name": "right", "targets": ["iree-cpu", "linalg-cpu", "inductor-cpu"]},
        case | {"name": "forgetful", "targets": ["iree-cpu"], "passes": forgetful},
    )
    run = project.run()
    assert [r["status"] for r in run.results.values() if r["case"] == "right"] == ["pass"] * 3
    assert run["forgetful"]["signature"].startswith("call 1, output 1: wrong value")
    assert "it is `total`, as it is changed in place" in run["forgetful"]["message"]
