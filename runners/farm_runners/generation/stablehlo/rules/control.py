"""Rules for loops, branches, calls, maps, tuples and tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from jaxlib.mlir import ir

from farm_runners.generation.exactness import require
from farm_runners.generation.stablehlo.builder import (
    BOOL,
    I32,
    I64,
    Builder,
    Operand,
    RegionWriter,
)
from farm_runners.generation.stablehlo.program import (
    declare_signature,
    prune_block,
    set_results,
)
from farm_runners.generation.stablehlo.rules import scalars
from farm_runners.generation.stablehlo.rules.table import rule

_DEEPEST = 2
Write = Callable[[Builder, list[Operand]], list[Operand]]


def _region(
    b: Builder, takes: Sequence[Operand], write: Write, is_function: bool = False
) -> RegionWriter:
    """Make a region that returns what `write` gives. It is written with `takes` as arguments."""

    def write_region(region: Any) -> None:
        block = region.blocks.append(*(x.value.type for x in takes))
        ending = "func.return" if is_function else "stablehlo.return"
        ir.Operation.create(ending, ip=ir.InsertionPoint(block))
        inner = b.inside(block, pool=[], sees_inputs=False) if is_function else b.inside(block)
        arguments = []
        for x, argument in zip(takes, block.arguments, strict=True):
            b.program.held[argument] = b.program.held[x.value]
            arguments.append(replace(x, value=argument))
        inner.pool += arguments
        set_results(block, [x.value for x in write(inner, arguments)])
        prune_block(block)

    return write_region


def _carried(b: Builder) -> list[Operand]:
    require(b.depth < _DEEPEST, "it is nested too deeply")
    return [b.operand() for _ in range(b.dice.choice([1, 1, 2, 3]))]


def _updated(b: Builder, carried: list[Operand]) -> list[Operand]:
    """Write a few operations, and return a new value of the same type for each carried one."""
    b.pool += carried
    first_new = len(b.pool)
    b.write(b.dice.randint(1, 3))
    results = []
    for x in carried:
        fitting = [new for new in b.pool[first_new:] if new.value.type == x.value.type]
        if fitting:
            results.append(fitting[-1])
        elif b.dice.chance(0.25):
            results.append(b.like(x))
        else:
            results.append(b.emit(scalars.combiner(b.dice, x.dtype), x, b.like(x)))
    return results


@rule(5)
def loop(b: Builder) -> None:
    """Write a counted loop, or one whose condition is a boolean that it carries."""
    carried = _carried(b)
    dtype = b.dice.choice([I32, I32, I64, b.dice.any_dtype("iu")])
    start, limit = b.tensor((), dtype, (0, 1)), b.tensor((), dtype, (0, 4))
    step = b.dice.choice([1, 1, 2])

    def goes_on(b: Builder, counter: Operand) -> Operand:
        return b.emit("compare", counter, limit, dtype=BOOL, **scalars.comparing("LT", dtype))

    flag = [goes_on(b, start)] if b.dice.chance(0.3) else []

    def condition(b: Builder, state: list[Operand]) -> list[Operand]:
        return [state[-1] if flag else goes_on(b, state[0])]

    def body(b: Builder, state: list[Operand]) -> list[Operand]:
        updated = _updated(b, state[1 : 1 + len(carried)])
        counter = b.emit("add", state[0], b.constant(step, dtype))
        return [counter, *updated, *(goes_on(b, counter) for _ in flag)]

    state = [start, *carried, *flag]
    regions = [_region(b, state, condition), _region(b, state, body)]
    b.emit_all("while", state, [x.dtype for x in state], regions)


@rule(2, "if", "case")
def branch(b: Builder, name: str) -> None:
    carried = _carried(b)
    count = 2 if name == "if" else b.dice.randint(1, 3)
    choice = b.tensor((), BOOL) if name == "if" else b.tensor((), I32, (-1, count))
    branches = [_region(b, [], lambda inner, _: _updated(inner, carried))] * count
    b.emit_all(name, [choice], [x.dtype for x in carried], branches)


@rule(0.6, "func.call", "composite")
def call(b: Builder, name: str) -> None:
    carried = _carried(b)
    callee = f"function{len(b.program.module.body.operations)}"
    function = ir.Operation.parse(f"func.func private @{callee}()")
    b.program.module.body.append(function)
    _region(b, carried, _updated, is_function=True)(function.regions[0])
    declare_signature(function)
    attributes: dict[str, Any] = {"callee": ir.FlatSymbolRefAttr.get(callee)}
    if name == "composite":
        attributes = {"decomposition": attributes["callee"], "name": '"farm.generated"'}
    b.emit_all(name, carried, [x.dtype for x in carried], **attributes)


@rule(0.7)
def map_(b: Builder) -> None:
    x = b.operand(least_rank=1)
    combine = scalars.combining(scalars.combiner(b.dice, x.dtype), x.dtype)
    b.emit("map", x, b.like(x), regions=[combine], dimensions=list(range(x.rank)))


@rule(0.8)
def optimization_barrier(b: Builder) -> None:
    operands = [b.operand() for _ in range(b.dice.randint(1, 2))]
    b.emit_all("optimization_barrier", operands, [x.dtype for x in operands])


@rule(0.2, "after_all", "create_token")
def token(b: Builder, name: str) -> None:
    x, kind = b.operand(), ir.Type.parse("!stablehlo.token")
    b.emit_all("optimization_barrier", [x, *b.emit_all(name, [], [kind])], [x.dtype, kind])


@rule(0.5)
def tuple_(b: Builder) -> None:
    elements = [b.operand() for _ in range(b.dice.randint(1, 3))]
    kind = ir.TupleType.get_tuple([x.value.type for x in elements])
    at = b.dice.randrange(len(elements))
    packed = b.emit_all("tuple", elements, [kind])
    b.emit_all("get_tuple_element", packed, [elements[at].dtype], index=f"{at} : i32")
