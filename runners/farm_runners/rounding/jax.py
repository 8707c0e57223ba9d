"""Derives the bounds of a JAX program, from the StableHLO that it is traced to."""

from collections.abc import Iterator
from typing import Any

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.frontends import jax as frontend
from farm_runners.protocol.invocations import InvocationData
from farm_runners.rounding import bounds
from farm_runners.rounding.models import Accuracy
from farm_runners.rounding.stablehlo import outputs_of


def derive(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    accuracy: Accuracy,
    output: str,
    **options: Any,
) -> None:
    def each_call() -> Iterator[tuple[str, bounds.Outputs]]:
        module = stablehlo.parse_text(frontend.traced(program, entry, seed, **options).as_text())
        yield output, outputs_of(module, "main", list(tensors.load_inputs(mapped=True)), accuracy)

    bounds.save_all(output, each_call)
