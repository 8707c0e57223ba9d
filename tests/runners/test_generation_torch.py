"""Generated torch functions have one right answer, and shrink as StableHLO does."""

import pytest
import torch
from pydantic import TypeAdapter

from farm.suite.tensors import TensorSpec
from farm_runners.calls.inputs import make
from farm_runners.frameworks.torch_inputs import to_numpy, to_torch
from farm_runners.generation import torch as runner
from farm_runners.generation.exactness import Undefined
from farm_runners.generation.torch import TorchDraft


def described(*inputs):
    tensors = map(TypeAdapter(TensorSpec).validate_python, inputs)
    return [tensor.model_dump(exclude_none=True) for tensor in tensors]


def test_programs_run_as_they_are_written_and_a_seed_repeats_them():
    programs = runner.generate(seed=3, numbers=list(range(30)), is_dynamic=False)
    for program in programs:
        names = {}
        exec(program["source"], names)
        outputs = names["main"](*(to_torch(make(spec, "")) for spec in program["inputs"]))
        assert all(map(torch.is_tensor, outputs if isinstance(outputs, tuple) else [outputs]))
    assert len({name for program in programs for name in program["dtypes"]}) > 30
    assert runner.generate(seed=3, numbers=[29], is_dynamic=False) == programs[29:]


@pytest.mark.parametrize(
    ("body", "defined", "undefined", "why"),
    [
        ("return torch.add(x, x)", "i8=63", "i8=64", "overflows"),
        ("return x.to(torch.uint8)", "f32=3.5", "f32=-3.5", "overflows"),
        ("return x.to(torch.bfloat16)", "i32=256", "i32=257", "rounded"),
        ("return torch.argmax(x, 0)", "2xf32=1 inf", "2xf32=1 nan", "NaN"),
        ("y = torch.mul(x, 10); return torch.floor(y)", "f32=0.5", "f32=0.1", "would decide"),
    ],
)
def test_what_compilers_could_disagree_on_is_rejected(body, defined, undefined, why):
    def read(spelled):
        arrays = [make(spec, "") for spec in described(spelled)]
        return TorchDraft.read(f"import torch\ndef main(x): {body}", "main", arrays, True)

    assert read(defined).finish([]).size
    with pytest.raises(Undefined, match=why):
        read(undefined)


def test_a_function_is_cut_and_then_simplified(tmp_path):
    file = tmp_path / "program.py"
    file.write_text(
        "import torch\ndef main(x):\n y = torch.neg(x)\n return torch.amax(y, [0], keepdim=True)"
    )
    program = {"program": file, "entry": "main"}
    small = runner.keeping(kept=[1], inputs=described("7x9xi8=3"), **program)
    while small:
        last = small
        file.write_text(last["source"])
        small = runner.simpler(tried=[], inputs=last["inputs"], **program)
    assert last["traits"] == ["amax"] and "torch.amax(y, [0])" in last["source"]
    assert last["inputs"] == [{"shape": (2, 2), "dtype": "i32", "values": ["-3"]}]


def test_a_module_is_left_alone(tmp_path):
    file = tmp_path / "program.py"
    file.write_text("import torch\nmain = torch.nn.ReLU()")
    assert runner.study(program=file, entry="main", inputs=described("f32=1")) is None


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_broadcast_of_bf16_has_its_values(size):
    broadcast = torch.tensor(1.5, dtype=torch.bfloat16).expand(size)
    assert to_numpy(broadcast).tolist() == [1.5] * size
