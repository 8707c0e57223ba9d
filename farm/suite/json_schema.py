"""The suite format as a JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from farm.suite.catalog import Catalog
from farm.suite.schema import CaseSpec, Known
from farm.targets.registry import FRONTENDS, REFERENCES

_PLACEHOLDER = {"type": "string", "pattern": r"\$\{"}


def suite_schema(catalog: Catalog | None = None) -> dict[str, Any]:
    catalog = catalog or Catalog()
    _, schema = models_json_schema([(CaseSpec, "validation"), (Known, "validation")])
    case_keys = schema["$defs"]["CaseSpec"]["properties"]
    case_keys["frontend"]["anyOf"][0]["enum"] = [*FRONTENDS, *catalog.frontends]
    case_keys["targets"]["items"]["enum"] = list(catalog)
    flags = schema["$defs"]["Flags"]
    flags["propertyNames"] = {"enum": [*flags["properties"], *catalog]}
    for name in REFERENCES:
        if name in REFERENCES.built_in:
            continue
        spellings = [{"const": name}, {"type": "object", "required": [name], "maxProperties": 1}]
        for model in ("CaseSpec", "CallSpec"):
            schema["$defs"][model]["properties"]["reference"]["anyOf"] += spellings
    definitions = {name: _for_editors(part) for name, part in schema["$defs"].items()}
    case = definitions["CaseSpec"] | {"required": ["name"]}  # the rest may come from `defaults`
    shared = {key: value for key, value in case["properties"].items() if key != "name"}
    definitions["CaseSpec"] = case
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A compiler-farm suite",
        "type": "object",
        "required": ["cases"],
        "additionalProperties": False,
        "properties": {
            "description": {"type": "string"},
            "defaults": case | {"properties": shared, "required": []},
            "cases": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/CaseSpec"}},
            "known": {"type": ["array", "null"], "items": {"$ref": "#/$defs/Known"}},
        },
        "$defs": definitions,
    }


def _for_editors(schema: Any) -> Any:
    """Return a schema without titles and defaults, in which any value may be a placeholder.

    A placeholder's type is only known once it is filled.
    """
    if isinstance(schema, list):
        return [_for_editors(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "properties":
            kept[key] = {name: _or_placeholder(part) for name, part in value.items()}
        elif key == "items":
            kept[key] = _or_placeholder(value)
        elif key == "prefixItems":
            kept[key] = [_or_placeholder(item) for item in value]
        elif key not in ("title", "default"):
            kept[key] = _for_editors(value)
    return kept


def _or_placeholder(schema: dict[str, Any]) -> Any:
    inner = _for_editors(schema)
    if inner in ({}, {"type": "string"}):
        return inner
    return {"anyOf": [inner, _PLACEHOLDER]}
