"""Bounds that are derived by shadowing torch's eager mode, and by walking an ONNX graph."""

import copy

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

from farm_runners import tensors
from farm_runners.comparison.compare import compare
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.protocol.invocations import Invocation, as_data
from farm_runners.protocol.outcomes import Stop
from farm_runners.rounding import onnx as onnx_rounding
from farm_runners.rounding.shaker import Shaker
from farm_runners.rounding.torch import Shadowing
from judging import Judge, normal


def judge_of(function, *inputs):
    def derive():
        shadowing = Shadowing(Shaker({}))
        return [shadowing.output(shadowing.call(function, *copy.deepcopy(inputs)))]

    return Judge(derive, [to_numpy(function(*copy.deepcopy(inputs)))])


def in_place_through_views(x):
    kept = torch.zeros(8, 32, dtype=x.dtype)
    kept[::2] = x[:4] * 0.3
    kept.T[3].add_(x[:, 0], alpha=0.7)
    return kept.mul_(x)


def gradient(x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad((x @ x.T / 8).tanh().sum(), x)[0]


def attention(x):
    heads = x.view(1, 2, 8, 16)
    return functional.scaled_dot_product_attention(heads, heads.flip(2), heads, is_causal=True)


PROGRAMS = {
    "product": lambda x: x @ x.T,
    "layer": lambda x: functional.linear(x * 0.3, x, x[:, 0]),
    "layer_with_a_bias_for_each_row": lambda x: torch.addmm(x[:, :8], x * 0.3, x.T),
    "layer_with_a_rounded_bias": lambda x: functional.linear(x * 0.3, x, x[:, 0] * 0.3),
    "scalars": lambda x: x * 0.1 + 0.7,
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x: functional.layer_norm(x, [32]),
    "batch_norm": lambda x: functional.batch_norm(x, x[0], x[1].abs() + 1, x[2], x[3]),
    "gelu": functional.gelu,
    "variance": lambda x: x.var(1),
    "convolution": lambda x: functional.conv1d(x[None], x.view(8, 8, 4)),
    "pooling": lambda x: functional.avg_pool1d(x, 3),
    "narrowing": lambda x: (x * x).half().to(x.dtype),
    "views": in_place_through_views,
    "gradient": gradient,
    "attention": attention,
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_eager_and_f64_pass_and_a_wrong_factor_fails(name, dtype):
    x = torch.from_numpy(normal((8, 32))).to(dtype)
    judge = judge_of(PROGRAMS[name], x)
    wide = PROGRAMS[name](x.double()).numpy()
    assert judge.passes(*judge.expected) and judge.passes(wide)
    is_coarse = dtype == torch.bfloat16 or name == "narrowing"
    assert not judge.passes(wide * (1.25 if is_coarse else 1.0001))


def test_a_tie_is_not_judged():
    def best(x):
        return torch.stack([x.sum(1), x.flip(1).sum(1) + torch.arange(4)]).argmax(0)

    judge = judge_of(best, torch.from_numpy(normal((4, 64))))
    assert judge.passes([0, 1, 1, 1]) and judge.passes([1, 1, 1, 1])
    assert not judge.passes([0, 0, 1, 1]) and judge([0, 1, 1, 1]).closeness.unjudged == 1


def test_a_rounded_value_that_python_takes_has_no_bound():
    judge = judge_of(lambda x: x * x.sum().item(), torch.from_numpy(normal(8)))
    assert "into Python" in judge(*judge.expected).closeness.why_underived


def test_an_onnx_model(tmp_path, monkeypatch):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
        g (float[8, 512] x, float[512, 8] w) => (float[8, 8] y, int64[8] best) {
            product = MatMul(x, w)
            active = Gelu(product)
            y = Softmax(active)
            best = ArgMax<axis = 1, keepdims = 0>(product)
        }""")
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "model.onnx")
    x, w = normal((8, 512)), normal((512, 8), seed=1) / 16
    tensors.save_all("inputs", [x, w])
    y, best = ReferenceEvaluator(model).run(None, {"x": x, "w": w})
    tensors.save_all("expected", [y, best])
    onnx_rounding.derive("model.onnx", "main", 0, as_data([Invocation("main")]), {}, "bounds")
    call = {name: name for name in ("actual", "expected", "bounds")}
    call |= {"number": None, "tolerance": {}, "origin": "own"}
    tensors.save_all("actual", [y, best])
    assert compare([call], {}).closeness.bound == "derived"
    tensors.save_all("actual", [np.where(y == y.min(), y * np.float32(1.0005), y), best])
    with pytest.raises(Stop, match="derived bound"):
        compare([call], {})
