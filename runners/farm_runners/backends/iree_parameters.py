"""Gives an IREE module the weights that its case names, and tells when those do not fit it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iree._runtime.libs import _runtime as rt

from farm_runners.protocol.outcomes import Broken

_MISFIT = re.compile(
    r"no provider registered that handles scopes like '[^']*'"
    r"|no parameter found in index with key '[^']*'"
    r"|parameter range out of bounds[^;\n]*"
)


def modules(instance: Any, compiled: bytearray, files: dict[str, str]) -> list[Any]:
    """Return the module that serves `files` by their scopes, if the compiled one reads any."""
    reads_parameters = b"io_parameters." in compiled
    if files and not reads_parameters:
        raise Broken("`parameters` has no effect, as the compiled program reads none")
    if not reads_parameters:
        return []
    if not files:
        raise Broken("the program reads parameters, and its case gives no `parameters`")
    providers = []
    for scope, file in files.items():
        index = rt.ParameterIndex()
        try:
            index.load(file)
        except (RuntimeError, ValueError) as error:
            raise Broken(f"IREE cannot read the parameters in {file}\n{error}") from error
        providers.append(index.create_provider(scope=scope))
    return [rt.create_io_parameters_module(instance, *providers)]


@contextmanager
def blaming_the_case(files: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, IndexError) as error:
        misfit = _MISFIT.search(str(error))
        if not misfit:
            raise
        raise Broken(
            f"the case's `parameters` do not fit its program: {misfit[0]}\n"
            f"It gives the scopes {', '.join(files)}."
        ) from error
