"""Converts between a Case and its spelling, which suites, failure folders and bundles have."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from farm.suite.case import Case, CaseCall
from farm.suite.catalog import reference_of
from farm.suite.schema import CallSpec, CaseSpec, Flags, Known, ReferenceSpec, Tolerance
from farm.support.files import current_digest, digest
from farm.targets import Reference
from farm_runners.protocol.closeness import MeanError
from farm_runners.protocol.redaction import hide_all

# The keys that a Case has just as they are written.
_VERBATIM = (
    *("name", "link", "tags", "frontend", "source", "entry", "options", "requires", "files"),
    *("parameters", "passes", "targets", "env", "timeout", "memory", "expect", "budgets"),
    *("deterministic", "threads", "lit", "xfail"),
)
_DECIDE_THE_OUTCOME = {
    *("frontend", "source", "entry", "inputs", "passes", "flags", "env", "reference"),
    *("tolerance", "expect", "options", "parameters", "memory", "calls", "budgets", "threads"),
    "deterministic",  # so that what was cached on trust is not served once the key is gone
}
# The default references of the runs that are stored, for which the evaluator now stands.
_DEFAULT_IN_DIGESTS = {"jax": "eager", "stablehlo": "interpreter"}


class _Surroundings(BaseModel):
    """The stored fields of a case that a suite does not write."""

    model_config = ConfigDict(defer_build=True)

    suite: str
    params: dict[str, Any]
    path: Path
    line: int
    attachments: dict[str, Path]
    origin: str = ""
    known: tuple[Known, ...] = ()
    idle_params: tuple[str, ...] = ()
    baseline_errors: dict[str, dict[str, MeanError]] = {}
    content: str = ""
    digests: dict[str, str] = {}


def case_from(spec: CaseSpec, **surroundings: Any) -> Case:
    """Make a Case from a spec whose files have been read and whose references are chosen.

    The keywords give the fields of the Case that a suite does not write.
    """
    calls = tuple(
        CaseCall(
            call.entry or spec.entry,
            call.inputs,
            _reference_from(call.reference),
            call.tolerance or spec.tolerance or Tolerance(),
        )
        for call in spec.each_call
    )
    verbatim = {key: getattr(spec, key) for key in _VERBATIM}
    flags = spec.flags.by_key
    return Case(**verbatim, calls=calls, keeps_state=spec.keeps_state, flags=flags, **surroundings)


def spelling_of(case: Case) -> dict[str, Any]:
    """Return the case as a suite would write it, with no key that has its default."""
    calls = tuple(
        CallSpec.model_construct(
            entry=call.entry,
            inputs=call.inputs,
            reference=_spelling_of_reference(call.reference),
            tolerance=() if call.tolerance == Tolerance() else call.tolerance,
        )
        for call in case.calls
    )
    verbatim = {key: getattr(case, key) for key in _VERBATIM}
    spec = CaseSpec.model_construct(**verbatim, flags=Flags.model_validate(case.flags))
    return spec.with_calls(calls, case.keeps_state).model_dump(mode="json", exclude_defaults=True)


def with_digests(case: Case, spec: CaseSpec) -> Case:
    """Add the digests by which runs are compared. Stored runs have them, so they cannot change."""
    written = spec.model_dump(mode="json", include=_DECIDE_THE_OUTCOME, exclude_defaults=True)
    for part in (written, *written.get("calls", ())):
        if isinstance(part.get("tolerance"), dict):
            part["tolerance"] = [part["tolerance"]]
        if part.get("reference") == "evaluator":
            part["reference"] = _DEFAULT_IN_DIGESTS.get(str(case.frontend), "evaluator")
    if case.lit:  # its other settings are paths, which differ from one checkout to the next
        written["lit"] = case.lit.params
    files = {name: current_digest(path) for name, path in case.attachments.items()}
    # Secrets are hidden first, or the digest could confirm a guess at one.
    return replace(case, content=digest([hide_all(written), files])[:16], digests=files)


def to_stored(case: Case) -> dict[str, Any]:
    fields = {key: getattr(case, key) for key in _Surroundings.model_fields}
    surroundings = _Surroundings.model_construct(**fields)
    return spelling_of(case) | surroundings.model_dump(mode="json", exclude_defaults=True)


def from_stored(stored: dict[str, Any]) -> Case:
    spec = CaseSpec.model_validate({k: v for k, v in stored.items() if k in CaseSpec.model_fields})
    return case_from(spec, **dict(_Surroundings.model_validate(stored)))


def _reference_from(written: ReferenceSpec | dict[str, Any] | str | None) -> Reference | None:
    if isinstance(written, ReferenceSpec):
        written = written.model_dump(mode="json", exclude_defaults=True)
    if isinstance(written, dict):
        ((name, setting),) = written.items()
        return reference_of(name, setting)
    return reference_of(written) if written else None


def _spelling_of_reference(reference: Reference | None) -> dict[str, Any] | str | None:
    if reference is None:
        return None
    return reference.name if reference.setting is None else {reference.name: reference.setting}
