"""Small faults, of the kinds that compilers make, planted in MLIR's text one line at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_VALUE = r"%[\w#]+"
_CONSTANT = re.compile(
    r"(constant dense<|arith\.constant |torch\.constant\.(?:int|float|bool) )"
    r"(true|false|-?\d+(?:\.\d*(?:[eE][-+]?\d+)?)?)(?![\w.])"
)
_ORDERED = re.compile(
    r"((?:stablehlo\.(?:subtract|divide|remainder|power|concatenate|dot_general|compare +[LG]\w,)"
    r"|arith\.(?:sub[if]|div\w+|rem\w+|cmp[if] [sou][lg]\w,)|torch\.aten\.(?:sub|div|b?mm)\S*"
    rf"|(?:stablehlo|arith)\.select {_VALUE},) +)({_VALUE}), ({_VALUE})"
)
_NEIGHBOURS = {
    "stablehlo.add": "stablehlo.subtract",
    "stablehlo.subtract": "stablehlo.add",
    "stablehlo.multiply": "stablehlo.add",
    "stablehlo.divide": "stablehlo.multiply",
    "stablehlo.maximum": "stablehlo.minimum",
    "stablehlo.minimum": "stablehlo.maximum",
    "stablehlo.and": "stablehlo.or",
    "stablehlo.tanh": "stablehlo.sine",
    "stablehlo.rsqrt": "stablehlo.sqrt",
    "stablehlo.exponential": "stablehlo.exponential_minus_one",
    "arith.addi": "arith.subi",
    "arith.addf": "arith.subf",
    "arith.subi": "arith.addi",
    "arith.subf": "arith.addf",
    "arith.muli": "arith.addi",
    "arith.mulf": "arith.addf",
    "torch.aten.add.Tensor": "torch.aten.sub.Tensor",
    "torch.aten.sub.Tensor": "torch.aten.add.Tensor",
    "torch.aten.mul.Tensor": "torch.aten.div.Tensor",
    "torch.aten.relu": "torch.aten.abs",
    "torch.aten.tanh": "torch.aten.sin",
    "torch.aten.rsqrt": "torch.aten.sqrt",
    **{f"torch.aten.replication_pad{n}d": f"torch.aten.reflection_pad{n}d" for n in (1, 2, 3)},
}
_UPDATE = re.compile(
    rf"({_VALUE}) = (?:stablehlo\.dynamic_update_slice|tensor\.insert\w* {_VALUE} into) ({_VALUE})"
)
_COMPARISONS = {"LT,": "LE,", "LE,": "LT,", "GT,": "GE,", "slt,": "sle,", "sgt,": "sge,"}
_ARITHMETIC = re.compile(
    rf"({_VALUE}) = (stablehlo|arith)\.(?:add|sub|mul|div|dot_general|tanh)\w* .*[:>] "
    r"((?:tensor<[\d?x]*)?([if](?:32|64))>?)$"
)
_NARROWER = {"f64": "f32", "f32": "f16", "i64": "i32", "i32": "i16"}


@dataclass(frozen=True)
class Mutant:
    """A program's IR with one fault planted in it."""

    kind: str
    line: str  # as it was
    ir: str


def mutants(ir: str) -> Iterator[Mutant]:
    lines = ir.splitlines()
    for kind, plant in KINDS.items():
        for at, line in enumerate(lines):
            for replacement in plant(line):
                mutated = "\n".join([*lines[:at], replacement, *lines[at + 1 :]])
                yield Mutant(kind, line.strip(), mutated)


def _changed_constant(line: str) -> Iterator[str]:
    if found := _CONSTANT.search(line):
        old = found[2]
        if old == "true":
            new = "false"
        elif old == "false":
            new = "true"
        elif "." in old:
            new = f"{float(old) + 1:e}"
        else:
            new = str(int(old) + 1)
        yield f"{line[: found.start(2)]}{new}{line[found.end(2) :]}"


def _swapped_operands(line: str) -> Iterator[str]:
    found = _ORDERED.search(line)
    if found and found[2] != found[3]:
        yield _ORDERED.sub(r"\1\3, \2", line, count=1)


def _neighbouring_operation(line: str) -> Iterator[str]:
    for name in _NEIGHBOURS.keys() & line.split():
        yield line.replace(name, _NEIGHBOURS[name])


def _dropped_store(line: str) -> Iterator[str]:
    if re.match(r"\s*(?:affine|memref)\.store ", line):
        yield ""
    elif found := _UPDATE.search(line):
        kind = re.findall(r"tensor<[^>]*>", line)[-1]
        if "stablehlo" in line:
            yield f"{found[1]} = stablehlo.convert {found[2]} : {kind}"
        else:
            yield f"{found[1]} = tensor.cast {found[2]} : {kind} to {kind}"


def _off_by_one_bound(line: str) -> Iterator[str]:
    for name in _COMPARISONS.keys() & line.split():
        yield line.replace(name, _COMPARISONS[name])
    if "affine.for" in line:
        for pattern, step in ((r"(?<== )\d+(?= to)", 1), (r"(?<= to )\d+", -1)):
            if found := re.search(pattern, line):
                yield f"{line[: found.start()]}{int(found[0]) + step}{line[found.end() :]}"


def _narrowed_type(line: str) -> Iterator[str]:
    found = _ARITHMETIC.search(line)
    if not found:
        return
    name, dialect, wide, element = found.groups()
    narrow = wide.replace(element, _NARROWER[element])
    original = line.replace(name, "%wide_", 1)
    if dialect == "arith":
        down, up = ("truncf", "extf") if element[0] == "f" else ("trunci", "extsi")
        yield (
            f"{original}\n%narrow_ = arith.{down} %wide_ : {wide} to {narrow}\n"
            f"{name} = arith.{up} %narrow_ : {narrow} to {wide}"
        )
    elif element[0] == "f":  # XLA may drop a pair of conversions between floats
        bits = "e5m10" if element == "f32" else "e8m23"
        yield f"{original}\n{name} = stablehlo.reduce_precision %wide_, format = {bits} : {wide}"
    else:
        yield (
            f"{original}\n%narrow_ = stablehlo.convert %wide_ : ({wide}) -> {narrow}\n"
            f"{name} = stablehlo.convert %narrow_ : ({narrow}) -> {wide}"
        )


KINDS: dict[str, Callable[[str], Iterator[str]]] = {
    "a changed constant": _changed_constant,
    "swapped operands": _swapped_operands,
    "a neighbouring operation": _neighbouring_operation,
    "a dropped store": _dropped_store,
    "an off-by-one bound": _off_by_one_bound,
    "a narrowed type": _narrowed_type,
}
