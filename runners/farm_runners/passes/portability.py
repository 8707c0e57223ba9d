"""Refuses an imported program that a target would not run as it is meant."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from farm_runners.protocol import mlir_text
from farm_runners.protocol.actions import MLIR_BYTECODE
from farm_runners.protocol.outcomes import Broken

_MAY_BE_SHARDED = re.compile(rb"mhlo\.num_|mhlo\.sharding|sdy")


def require_one_device(ir: str, target: str) -> None:
    """Refuse a program for several devices, which the target would run whole."""
    content = Path(ir).read_bytes()
    if not _MAY_BE_SHARDED.search(content):
        return
    is_bytecode = content.startswith(MLIR_BYTECODE)
    text = _as_text(content) if is_bytecode else content.decode(errors="replace")
    devices = mlir_text.devices(text)
    if devices > 1:
        raise Broken(f"`{target}` cannot partition a program over {devices} devices")


def _as_text(bytecode: bytes) -> str:
    """Print bytecode with the first MLIR here that can, since each reads only some versions."""
    for parse in (_parsed_by_iree, _parsed_by_jax):
        with suppress(Exception):  # it may not be installed, and each has its own type of error
            return str(parse(bytecode).operation.get_asm(large_elements_limit=16))
    raise Broken("the bytecode may be sharded, and neither IREE nor JAX can read it to tell")


def _parsed_by_iree(bytecode: bytes) -> Any:
    from iree.compiler import ir

    return ir.Module.parse(bytecode, ir.Context())


def _parsed_by_jax(bytecode: bytes) -> Any:
    from farm_runners.frameworks import stablehlo

    return stablehlo.parse_text(bytecode)
