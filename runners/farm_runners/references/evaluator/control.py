"""Calls, branches, loops, tuples and tokens."""

from typing import Any

from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import exact
from farm_runners.tensors import Array


@exact("func.call")
def call(site: Site, *operands: Any) -> list[Any]:
    return site.run(site.function(site["callee"]), operands)


@exact("stablehlo.composite")
def composite(site: Site, *operands: Any) -> list[Any]:
    return site.run(site.function(site["decomposition"]), operands)


@exact("stablehlo.if")
def branch(site: Site, predicate: Array) -> list[Any]:
    on_true, on_false = site.bodies
    return site.run(on_true if predicate else on_false, [])


@exact("stablehlo.case")
def case(site: Site, index: Array) -> list[Any]:
    if 0 <= index < len(site.bodies):
        return site.run(site.bodies[int(index)], [])
    return site.run(site.bodies[-1], [])


@exact("stablehlo.while")
def loop(site: Site, *operands: Any) -> list[Any]:
    condition, body = site.bodies
    state = list(operands)
    while site.run(condition, state)[0]:
        state = site.run(body, state)
    return state


@exact("stablehlo.map")
def map_elements(site: Site, *inputs: Array) -> list[Array]:
    return site.map(site.bodies[0], inputs)


@exact("stablehlo.optimization_barrier")
def optimization_barrier(site: Site, *operands: Any) -> list[Any]:
    return list(operands)


@exact("stablehlo.tuple")
def make_tuple(site: Site, *elements: Any) -> tuple[Any, ...]:
    return elements


@exact("stablehlo.get_tuple_element")
def get_tuple_element(site: Site, elements: tuple[Any, ...]) -> Any:
    return elements[site["index"]]


@exact("stablehlo.after_all", "stablehlo.create_token")
def token(site: Site, *tokens: None) -> None:
    """Make a token. It holds nothing, since operations are evaluated in order."""


@exact("stablehlo.rng")
def random_numbers(site: Site, *operands: Array) -> None:
    raise site.refuse("its values are left to the implementation")
