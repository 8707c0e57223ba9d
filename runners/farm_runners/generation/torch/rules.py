"""How to write each torch operation. A rule returns one expression, as Python's text."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from farm_runners.generation.dice import Dice
from farm_runners.generation.torch.writer import MASK, Name, Writer

TorchRule = Callable[[Writer], str]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_WEIGHTED: list[tuple[TorchRule, float]] = []
_RULES_IN_A_PROGRAM = 9


def rules_for(dice: Dice) -> list[TorchRule]:
    """Choose the few rules of one program, so that it meets the same operations more than once."""
    rules, weights = zip(*_WEIGHTED, strict=True)
    return dice.choices(rules, weights, k=_RULES_IN_A_PROGRAM)


def rule(weight: float, *names: str) -> Callable[[_Function], _Function]:
    """Register a rule. With `names`, it is one for each function, and takes that as `name`."""

    def add(function: _Function) -> _Function:
        writers: list[TorchRule] = [partial(function, name=name) for name in names] or [function]
        _WEIGHTED.extend((write, weight) for write in writers)
        return function

    return add


def _sometimes(w: Writer, **options: Any) -> str:
    """Spell some of these keyword arguments, each with a comma before it."""
    return "".join(f", {key}={value!r}" for key, value in options.items() if w.dice.chance(0.4))


def _resized(x: Name, dim: int, size: int) -> list[int]:
    shape = list(x.shape)
    shape[dim] = size
    return shape


@rule(0.5, "neg", "abs", "sign", "square", "floor", "ceil", "round", "trunc", "relu")
def unary(w: Writer, name: str) -> str:
    return f"torch.{name}({w.operand('if')})"


@rule(0.25, "exp", "expm1", "exp2", "sin", "cos", "tanh", "sigmoid", "erf")
def function(w: Writer, name: str) -> str:
    return f"torch.{name}({w.operand('f' if w.dice.chance(0.8) else 'biu', between=(-4, 4))})"


@rule(0.25, "sqrt", "rsqrt", "log", "log1p", "log2", "reciprocal")
def function_of_positives(w: Writer, name: str) -> str:
    return f"torch.{name}({w.operand('iuf', between=(1, 6))})"


@rule(0.25, "gelu", "silu", "softplus", "elu", "leaky_relu", "hardswish", "hardtanh")
def activation(w: Writer, name: str) -> str:
    return f"F.{name}({w.operand('f', between=(-4, 4))})"


@rule(1.5, "add", "sub", "mul", "maximum", "minimum")
def binary(w: Writer, name: str) -> str:
    x = w.operand()
    if name in ("add", "sub", "mul") and w.dice.chance(0.2):
        return f"torch.{name}({x}, {w.dice.choice([1, 2, 3, 0.5])})"
    scale = _sometimes(w, alpha=2) if name in ("add", "sub") and w.dice.chance(0.3) else ""
    return f"torch.{name}({x}, {w.partner(x, 'bif')}{scale})"


@rule(0.6, "div", "remainder", "fmod", "floor_divide")
def division(w: Writer, name: str) -> str:
    x = w.operand("if")
    between = w.dice.choice([(1, 4), (-4, -1)])
    divisor = w.dice.randint(*between) if w.dice.chance(0.3) else w.partner(x, between=between)
    return f"torch.{name}({x}, {divisor})"


@rule(0.6)
def power(w: Writer) -> str:
    x = w.operand("iuf", between=(-4, 4))
    exponent = w.dice.randint(0, 3) if w.dice.chance(0.6) else w.partner(x, between=(0, 3))
    return f"torch.pow({x}, {exponent})"


@rule(0.3)
def atan2(w: Writer) -> str:
    y = w.operand("f", between=(-4, -1))
    return f"torch.atan2({y}, {w.partner(y, between=w.dice.choice([(1, 4), (-4, -1)]))})"


@rule(0.4, "eq", "ne", "lt", "le", "gt", "ge")
def comparison(w: Writer, name: str) -> str:
    x = w.operand()
    return f"torch.{name}({x}, {w.dice.randint(0, 2) if w.dice.chance(0.3) else w.partner(x)})"


@rule(0.4, "bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor")
def logic(w: Writer, name: str) -> str:
    x = w.operand("biu")
    return f"torch.{name}({x}, {w.partner(x)})"


@rule(0.4, "bitwise_not", "logical_not")
def negation(w: Writer, name: str) -> str:
    return f"torch.{name}({w.operand('biu')})"


@rule(0.3, "bitwise_left_shift", "bitwise_right_shift")
def shift(w: Writer, name: str) -> str:
    x = w.operand("iu", between=(0, 7) if "left" in name else None)
    return f"torch.{name}({x}, {w.partner(x, between=(0, 3))})"


@rule(2)
def where(w: Writer) -> str:
    x = w.operand()
    mask = w.tensor(x.shape, MASK)
    if w.dice.chance(0.4):
        return f"torch.masked_fill({x}, {mask}, {w.dice.randint(0, 1)})"
    return f"torch.where({mask}, {x}, {w.partner(x)})"


@rule(1)
def clamp(w: Writer) -> str:
    x = w.operand("iuf")
    least = w.dice.choice([0, 1, 3])
    return f"torch.clamp({x}, min={least}{_sometimes(w, max=2)})"


@rule(3)
def convert(w: Writer) -> str:
    return f"{w.operand()}.to(torch.{w.dice.any_dtype().name})"


@rule(0.5, "add_", "mul_", "copy_")
def in_place(w: Writer, name: str) -> str:
    x = w.operand("iuf")
    return f"{x}.clone().{name}({w.partner(x)})"


@rule(0.7, "sum", "mean", "amax", "amin", "any", "all", "logsumexp", "argmax", "argmin")
def reduction(w: Writer, name: str) -> str:
    x = w.operand("f" if name in ("mean", "logsumexp") else "biuf", least_rank=1)
    dims = w.dim(x) if name.startswith("arg") else w.dice.axes(x.rank, least=1)
    return f"torch.{name}({x}, {dims}{_sometimes(w, keepdim=True)})"


@rule(0.3, "max", "min")
def extreme(w: Writer, name: str) -> str:
    x = w.operand(least_rank=1)
    return f"torch.{name}({x}, {w.dim(x)}{_sometimes(w, keepdim=True)})[{w.dice.randrange(2)}]"


@rule(0.5, "cumsum", "softmax", "log_softmax")
def along_a_dimension(w: Writer, name: str) -> str:
    x = w.operand("biuf" if name == "cumsum" else "f", least_rank=1, between=(-4, 4))
    return f"torch.{name}({x}, {w.dim(x)})"


@rule(0.3, "prod", "cumprod")
def product(w: Writer, name: str) -> str:
    x = w.operand("if", least_rank=1, between=(-1, 1))
    return f"torch.{name}({x}, {w.dim(x)})"


@rule(0.4)
def variance(w: Writer) -> str:
    x = w.operand("f", least_rank=1)
    return f"torch.var({x}, {w.dim(x)}{_sometimes(w, correction=0, keepdim=True)})"


@rule(0.4)
def layer_norm(w: Writer) -> str:
    x = w.operand("f", least_rank=1)
    return f"F.layer_norm({x}, {x}.shape[-1:], eps=0.25)"


@rule(0.5, "sort", "argsort", "topk", "cummax")
def ordering(w: Writer, name: str) -> str:
    x = w.operand("iuf", least_rank=1)
    dim = w.dim(x)
    if name == "cummax":
        return f"torch.cummax({x}, {dim}).values"
    if name == "topk":
        count = min(x.shape[dim], w.dice.randint(1, 3))
        return f"torch.topk({x}, {count}, {dim}{_sometimes(w, largest=False)}).values"
    call = f"torch.{name}({x}, dim={dim}, stable=True{_sometimes(w, descending=True)})"
    return f"{call}.values" if name == "sort" else call


@rule(2)
def permute(w: Writer) -> str:
    x = w.operand(least_rank=2)
    return f"torch.permute({x}, {w.dice.permutation(x.rank)})"


@rule(2)
def reshape(w: Writer) -> str:
    x = w.operand(least_rank=1)
    shape = w.dice.sample(x.shape, x.rank)
    return w.dice.choice(
        [
            f"torch.reshape({x}, {shape})",
            f"torch.flatten({x}, {w.dice.randrange(x.rank)})",
            f"torch.unsqueeze({x}, {w.dim(x)})",
            f"torch.squeeze({x}, {w.dim(x)})",
        ]
    )


@rule(1.2)
def expand(w: Writer) -> str:
    x = w.operand(most_rank=3)
    if w.dice.chance(0.5):
        return f"{x}.repeat({w.dice.choices([1, 2, 3], k=x.rank + 1)})"
    return f"{x}.expand({[w.dice.size(), *[-1] * x.rank]})"


@rule(3)
def slice_(w: Writer) -> str:
    x = w.operand(least_rank=1)
    parts = w.dice.choices(
        [":", ":", "1:", ":-1", "::2", "1::3", "-2:", ":99", "0", "-1"], k=x.rank
    )
    return f"{x}[{', '.join(parts)}]"


@rule(0.7, "flip", "roll", "diff", "unfold", "repeat_interleave")
def rearrangement(w: Writer, name: str) -> str:
    x = w.operand("iuf" if name == "diff" else "biuf", least_rank=1)
    dim, count = w.dim(x), w.dice.randint(1, 3)
    return {
        "flip": f"torch.flip({x}, {w.dice.axes(x.rank, least=1)})",
        "roll": f"torch.roll({x}, {w.dice.randint(-6, 6)}, {dim})",
        "diff": f"torch.diff({x}, dim={dim})",
        "unfold": f"{x}.unfold({dim}, {count}, {w.dice.randint(1, 2)})",
        "repeat_interleave": f"torch.repeat_interleave({x}, {count}, dim={dim})",
    }[name]


@rule(0.5, "tril", "triu", "diagonal", "diag_embed")
def diagonal(w: Writer, name: str) -> str:
    return f"torch.{name}({w.operand(least_rank=2, most_rank=3)}, {w.dice.randint(-2, 2)})"


@rule(1.2, "cat", "stack")
def join(w: Writer, name: str) -> str:
    x = w.operand(least_rank=1)
    dim = w.dim(x)
    other = w.tensor(_resized(x, dim, w.dice.size()), x.dtype) if name == "cat" else w.like(x)
    pieces = w.dice.choice([[x, other], [other, x], [x, other, x]])
    return f"torch.{name}([{', '.join(map(str, pieces))}], {dim})"


@rule(3)
def pad(w: Writer) -> str:
    mode = w.dice.choice(["constant", "constant", "reflect", "replicate", "circular"])
    if mode == "constant":
        x = w.operand(least_rank=1)
        edges = w.dice.choices([-1, 0, 0, 1, 2], k=2 * w.dice.randint(1, x.rank))
        return f"F.pad({x}, {edges}{_sometimes(w, value=1)})"
    x = w.operand("iuf", least_rank=2)
    return f"F.pad({x}, {w.dice.choices([0, 1, 2], k=2 * max(x.rank - 2, 1))}, mode={mode!r})"


@rule(1, "gather", "index_select", "index")
def gather(w: Writer, name: str) -> str:
    x = w.operand(least_rank=1)
    dim = w.dim(x)
    if name == "index":
        return f"{x}[{w.tensor(w.dice.shape(1, 2), w.indices((), 1).dtype, (-1, 0))}]"
    shape = _resized(x, dim, w.dice.size()) if name == "gather" else [w.dice.size()]
    return f"torch.{name}({x}, {dim}, {w.indices(shape, x.shape[dim])})"


@rule(0.7, "scatter_add", "scatter_reduce", "index_add", "index_put", "slice_scatter")
def scatter(w: Writer, name: str) -> str:
    x = w.operand("iuf", least_rank=1)
    dim, count = 0 if name == "index_put" else w.dim(x), w.dice.size()
    if name == "slice_scatter":
        source = w.tensor(_resized(x, dim, x.shape[dim] // 2), x.dtype)
        return f"torch.slice_scatter({x}, {source}, {dim}, 1, None, 2)"
    source = w.tensor(_resized(x, dim, count), x.dtype)
    indices = w.indices(source.shape if "scatter" in name else [count], x.shape[dim])
    if name == "index_put":
        return f"torch.index_put({x}, ({indices},), {source}, True)"
    more = ""
    if name == "scatter_reduce":
        more = f", {w.dice.choice(['amax', 'amin'])!r}{_sometimes(w, include_self=False)}"
    return f"torch.{name}({x}, {dim}, {indices}, {source}{more})"


@rule(1, "matmul", "matmul", "linear", "addmm")
def matrix_product(w: Writer, name: str) -> str:
    x = w.operand("if", 2 if name == "addmm" else 1, 2 if name == "addmm" else 4)
    inner, outer = x.shape[-1], w.dice.size()
    if name == "matmul":
        shapes = [(inner,), (inner, outer), (*x.shape[:-2], inner, outer)]
        return f"torch.matmul({x}, {w.tensor(w.dice.choice(shapes), x.dtype)})"
    bias = w.tensor([outer], x.dtype)
    if name == "linear":
        return f"F.linear({x}, {w.tensor([outer, inner], x.dtype)}, {bias})"
    weights = w.tensor([inner, outer], x.dtype)
    return f"torch.addmm({bias}, {x}, {weights}{_sometimes(w, beta=2, alpha=2)})"


@rule(1.2, "conv", "conv_transpose")
def convolution(w: Writer, name: str) -> str:
    x = w.operand("f", least_rank=3)
    groups = w.dice.choice([1, 1, max(x.shape[1], 1)])
    features = [groups * w.dice.randint(1, 2), x.shape[1] // groups]
    if name == "conv_transpose":
        features = [x.shape[1], w.dice.randint(1, 2)]
    kernel = w.tensor([*features, *(w.dice.randint(1, 3) for _ in x.shape[2:])], x.dtype)
    options = _sometimes(w, stride=2, padding=1, dilation=2)
    grouping = f", groups={groups}" if groups > 1 else ""
    return f"F.{name}{x.rank - 2}d({x}, {kernel}{options}{grouping})"


@rule(1, "max_pool", "avg_pool")
def pool(w: Writer, name: str) -> str:
    x = w.operand("f", least_rank=3, between=(-1024, 1024))
    own: dict[str, Any] = {"dilation": 2} if name == "max_pool" else {"count_include_pad": False}
    options = _sometimes(w, stride=w.dice.randint(1, 2), padding=1, ceil_mode=True, **own)
    return f"F.{name}{x.rank - 2}d({x}, {w.dice.randint(2, 3)}{options})"


@rule(0.5, "adaptive_avg_pool2d", "interpolate")
def resize(w: Writer, name: str) -> str:
    x = w.operand("f", least_rank=4)
    if name == "interpolate":
        return f"F.interpolate({x}, scale_factor=2.0{_sometimes(w, mode='bilinear')})"
    return f"F.{name}({x}, {w.dice.choices([1, 2, 3], k=2)})"
