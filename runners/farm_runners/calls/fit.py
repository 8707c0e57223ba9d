"""Checks that a case's inputs fit its function. If they do not, no compiler is to blame."""

import re

from farm_runners import tensors
from farm_runners.protocol import mlir_text
from farm_runners.protocol.actions import INPUTS
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

# Matches the dimensions of `tensor<2x?xf32>` or a memref, and of `!torch.vtensor<[2,?],f32>`.
_DIMENSIONS = re.compile(r"[^<]*<(?:\[([\d?, ]*)\]|((?:[\d?]+x)*)(?![*\[]))")


def check(takes: list[str], signless: bool = True, folder: str = INPUTS) -> None:
    """Raise Broken unless the inputs in `folder` have the types in `takes`.

    `signless` lets an unsigned input stand for an `i32`, which StableHLO takes to be signed.
    """
    inputs = list(tensors.load_inputs(True, folder))
    if len(inputs) != len(takes):
        raise Broken(f"the function takes {len(takes)} inputs, and the case has {len(inputs)}")
    for index, (array, kind) in enumerate(zip(inputs, takes, strict=True)):
        if not _fits(array, kind, signless):
            raise Broken(f"input {index}, a {tensors.describe(array)}, does not fit {kind}")


def _sizes(kind: str) -> list[str] | None:
    found = _DIMENSIONS.match(kind)
    if not found:
        return None
    return re.findall(r"\d+|\?", found[1] or found[2] or "")


def _fits(array: Array, kind: str, signless: bool) -> bool:
    dtype = mlir_text.dtype_of(kind)
    if dtype:
        allowed = (dtype, f"u{dtype}") if signless else (dtype,)
        if tensors.dtype_name(array) not in allowed:
            return False
    sizes = _sizes(kind)
    if sizes is None:
        return "<" in kind or not dtype or not array.ndim  # unranked, opaque, or a scalar
    return len(sizes) == array.ndim and all(
        size in ("?", str(actual)) for size, actual in zip(sizes, array.shape, strict=True)
    )
