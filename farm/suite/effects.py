"""Finds the keys of a case that would have no effect, so that none is passed over in silence."""

import re
from collections.abc import Collection

from farm.suite.case import Case
from farm.suite.catalog import Catalog, NamedTarget, UnloadableFrontend, frontend_of
from farm.suite.matrix import Complain
from farm.suite.schema import Tolerance
from farm.suite.tensors import Tensor
from farm.support.documents import Keys
from farm.targets.registry import PASSES
from farm_runners.protocol import mlir_text

_SIZES = re.compile(r"[^<]*<(?:\[([\d?, ]*)\]|((?:[\d?]+x)*))")


def check_effects(case: Case, own: Collection[str], catalog: Catalog, complain: Complain) -> None:
    """Report what the case asks for in vain.

    `own` names the keys that it does not take from the suite's `defaults`, which are meant only for
    the cases that they apply to.
    """
    if "flags" in own:
        _check_flags(case, catalog, complain)
    if case.threads and "OMP_NUM_THREADS" in case.env:
        complain(["threads"], "`OMP_NUM_THREADS` in `env` says this too; keep one")
    if "threads" in own and case.targets == (PASSES,):
        complain(["threads"], "has no effect, as the case ends after its passes")
    for number, call in enumerate(case.calls):
        place: Keys = ["calls", number] if case.keeps_state else []
        if call.entry != "main" and not frontend_of(case.frontend).has_entries:
            complain(
                [*place, "entry"], "has no effect, as this front end's program is one function"
            )
        for at, tensor in enumerate(call.tensors):
            if why := _why_not_dynamic(case, call.entry, at, tensor):
                complain([*place, "inputs", at, "dynamic"], f"has no effect, as {why}")
        if call.reference and call.reference.is_printed and call.tolerance != Tolerance():
            complain([*place, "tolerance"], "has no effect on what is printed, which must be equal")


def _check_flags(case: Case, catalog: Catalog, complain: Complain) -> None:
    targets = [catalog[name] for name in case.targets]
    for key in case.flags:
        if key in catalog.families():
            is_used = any(target.backend.family == key for target in targets)
        else:
            is_used = _may_join(catalog[key], case, catalog)
        if not is_used:
            complain(["flags", key], "has no effect, as it is for none of the case's targets")


def _may_join(target: NamedTarget, case: Case, catalog: Catalog) -> bool:
    """Whether a target is one of the case's, lends its flags to one, or is like one."""
    if any(target.name in catalog[name].lineage for name in case.targets):
        return True
    return bool(target.like) and _may_join(catalog[target.like], case, catalog)


def _why_not_dynamic(case: Case, entry: str, at: int, tensor: Tensor) -> str | None:
    frontend = frontend_of(case.frontend)
    if not tensor.dynamic or isinstance(frontend, UnloadableFrontend):
        return None
    if tensor.ranges and not frontend.takes_ranges:
        return "only JAX and torch trace with a dimension's bounds"
    if frontend.takes_dynamic:
        return None
    if frontend.imports:
        return "this front end is not told of it"
    takes, _ = mlir_text.declared_types(case.source or "", entry) or ([], [])
    found = _SIZES.match(takes[at]) if at < len(takes) and "*" not in takes[at] else None
    if found:
        sizes = re.findall(r"\d+|\?", found[1] or found[2] or "")
        if any(size != "?" for dim, size in enumerate(sizes) if dim in tensor.dynamic_dims):
            return f"the function takes a {takes[at]}: write `?` there"
    return None
