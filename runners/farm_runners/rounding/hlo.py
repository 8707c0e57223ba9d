"""Derives the bounds of an HLO program, from the StableHLO that it is lifted to."""

from collections.abc import Iterator

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.frontends.hlo import lifted
from farm_runners.protocol.invocations import InvocationData
from farm_runners.rounding import bounds
from farm_runners.rounding.models import Accuracy
from farm_runners.rounding.stablehlo import outputs_of


def derive(
    program: str, entry: str, seed: int, calls: InvocationData, accuracy: Accuracy, output: str
) -> None:
    def each_call() -> Iterator[tuple[str, bounds.Outputs]]:
        module = stablehlo.parse_text(lifted(program))
        yield output, outputs_of(module, "main", list(tensors.load_inputs(mapped=True)), accuracy)

    bounds.save_all(output, each_call)
