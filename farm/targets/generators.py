"""The runners that generate and shrink programs, by the front end that reads those programs."""

from farm.targets import packages
from farm.targets.protocol.software import Runner

_NAME = "the generator"
_STABLEHLO = ".generation.stablehlo"
_TORCH = ".generation.torch"

GENERATORS = {
    "stablehlo": Runner(_NAME, _STABLEHLO, packages.EVALUATOR, packages.JAX_TEMPLATE),
    "torch": Runner(_NAME, _TORCH, (packages.TORCH,), (".frontends.torch",)),
}
