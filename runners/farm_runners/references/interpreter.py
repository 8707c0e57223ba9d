"""StableHLO's reference interpreter."""

from jaxlib.mlir import ir
from jaxlib.mlir.dialects.stablehlo import eval_module

from farm_runners import stablehlo, tensors


def evaluate(program: str, entry: str, seed: int, output: str) -> None:
    module = stablehlo.load_for_inputs(program, entry)
    with module.context, ir.Location.unknown():
        if "chlo." in str(module):
            stablehlo.run_passes(
                module, "func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo)"
            )
        results = eval_module(module, [stablehlo.to_attribute(x) for x in tensors.load_inputs()])
        tensors.save_reference(output, [stablehlo.from_attribute(result) for result in results])
