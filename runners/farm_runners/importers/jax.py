"""The harnesses with which JAX tests its primitives. Each is a function, and a maker of arguments.

A harness is a closure, so its case looks it up in the installed wheel.
"""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from farm_runners.frameworks import stablehlo
from farm_runners.importers import cases
from farm_runners.importers.cases import Entry, Refused
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.references.evaluator import evaluation_of

_LONGEST_NAME = 64
_PROGRAM = """\
from jax._src.internal_test_util.test_harnesses import all_harnesses

name = {name!r}
(harness,) = (harness for harness in all_harnesses if harness.fullname == name)
main = harness.dyn_fun
"""
_INPUTS = """\

import numpy

def inputs():
    return harness.dyn_args_maker(numpy.random.RandomState(0))
"""


def _harnesses() -> list[Any]:
    # Imported lazily, since importing it starts a back end.
    from jax._src.internal_test_util.test_harnesses import all_harnesses

    return list(all_harnesses)


def groups() -> list[str]:
    return sorted({harness.group_name for harness in _harnesses()})


def convert(group: str, home: str, suite: str) -> list[Entry]:
    named = {_short(h.name): h for h in _harnesses() if h.group_name == group}
    return [
        cases.entry(name, partial(_convert, harness, home, Path(suite, name)))
        for name, harness in named.items()
    ]


def _short(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name or "default"
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _require_an_answer(harness: Any, given: Any) -> None:
    """Refuse a reduction whose every element depends on how often its initial value is used."""
    module = stablehlo.parse_text(
        jax.jit(harness.dyn_fun, keep_unused=True).lower(*given).as_text()
    )
    evaluation = evaluation_of(module, "main", list(map(np.asarray, jax.tree.leaves(given))))
    if evaluation.remarks.open_points and all(mask.all() for mask in evaluation.open_elements):
        raise Refused(f"it has no one right answer: {evaluation.remarks.open_points[0]}")


def _convert(harness: Any, home: str, folder: Path) -> Entry:
    if not harness.filter("cpu"):
        raise Refused("JAX does not implement it on the CPU, so it has no reference")
    given = harness.dyn_args_maker(np.random.RandomState(0))
    try:
        results = jax.tree.leaves(jax.eval_shape(harness.dyn_fun, *given))
    except Exception as error:
        raise Refused(f"JAX cannot trace it: {type(error).__name__}") from error
    if not results:
        raise Refused("it returns nothing")
    for x in (*jax.tree.leaves(given), *results):
        if hasattr(x, "dtype") and x.dtype.name not in DTYPE_NAMES:
            raise Refused(f"the suite format has no tensors of {x.dtype.name.partition('<')[0]}")
    if "init_value" in harness.params:
        _require_an_answer(harness, given)
    case: Entry = {"source": _PROGRAM.format(name=harness.fullname)}
    if all(isinstance(x, np.ndarray | np.generic | jax.Array) for x in given):
        case["inputs"] = cases.save(home, folder, list(map(np.asarray, given)))
    else:
        case |= {"source": case["source"] + _INPUTS, "inputs": {"from": "inputs"}}
    if not harness.filter("gpu"):
        case["targets"] = ["xla-cpu", "iree-cpu"]
    return case
