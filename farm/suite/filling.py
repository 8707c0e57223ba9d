"""Fills a written case's placeholders with one set of parameters."""

from typing import Any

from farm.suite.catalog import frontend_of
from farm.suite.matrix import Complain, Watched, fill, fill_text
from farm.support.documents import Keys
from farm.targets.registry import FRONTENDS


def fill_case(written: dict[str, Any], params: Watched, complain: Complain) -> dict[str, Any]:
    """Return a written case with its placeholders filled in, and without its matrix.

    Python source is given Python's spelling of a value: `True`, where MLIR is given `true`.
    """
    filled: dict[str, Any] = {}
    for key, value in written.items():
        if key == "source" and isinstance(value, str) and _is_python(written.get("frontend")):
            filled[key] = fill_text(value, params, [key], complain, python=True)
        elif key == "reference":
            filled[key] = _filled_reference(value, params, [key], complain)
        elif key == "calls" and isinstance(value, list):
            filled[key] = [
                _filled_call(c, params, [key, at], complain) for at, c in enumerate(value)
            ]
        elif key in ("description", "link", "tags", "flags"):
            # These need not change any job, so they do not mark a parameter as used.
            filled[key] = fill(value, Watched(params, params.budget), [key], complain)
        elif key == "name":
            filled[key] = value
        elif key != "matrix":
            filled[key] = fill(value, params, [key], complain)
    return filled


def _filled_call(call: Any, params: Watched, keys: Keys, complain: Complain) -> Any:
    if not isinstance(call, dict):
        return fill(call, params, keys, complain)
    filled = {}
    for key, value in call.items():
        if key == "reference":
            filled[key] = _filled_reference(value, params, [*keys, key], complain)
        else:
            filled[key] = fill(value, params, [*keys, key], complain)
    return filled


def _filled_reference(value: Any, params: Watched, keys: Keys, complain: Complain) -> Any:
    source = value.get("source") if isinstance(value, dict) else None
    if not isinstance(source, str):
        return fill(value, params, keys, complain)
    return value | {"source": fill_text(source, params, [*keys, "source"], complain, python=True)}


def _is_python(frontend: object) -> bool:
    if isinstance(frontend, dict):
        return frontend.get("suffix") == ".py"
    return (
        isinstance(frontend, str)
        and frontend in FRONTENDS
        and frontend_of(frontend).suffix == ".py"
    )
