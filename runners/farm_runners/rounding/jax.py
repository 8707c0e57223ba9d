"""Derives the bounds of a JAX program, from the StableHLO that it is traced to."""

from collections.abc import Iterator
from typing import Any

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.frontends import jax as frontend
from farm_runners.protocol.invocations import Invocation, InvocationData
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
        invocations = Invocation.all_from(calls)
        traced = frontend.traced(program, seed, invocations, **options)
        for call, lowered in zip(invocations, traced, strict=True):
            inputs = list(tensors.load_inputs(True, call.folder()))
            module = stablehlo.parse_text(lowered.as_text())
            yield call.folder(output), outputs_of(module, "main", inputs, accuracy)

    bounds.save_all(output, each_call)
