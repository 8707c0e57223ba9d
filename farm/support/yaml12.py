"""Reads and writes YAML 1.2, in which `1e-5` is a number and `no` is a string.

It is built on libyaml, which reads a long list of known failures ten times as fast as Python does.
"""

import re
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import BaseResolver

_TAG = "tag:yaml.org,2002:"
_DIGITS = "[0-9][0-9_]*"
_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": f"[-+]?(?:{_DIGITS}|0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+)",
    "float": rf"[-+]?(?:{_DIGITS}(?:\.[0-9_]*)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
}


class _Reader(Composer, CParser, BaseResolver):
    """A reader that uses libyaml's parser and Python's composer.

    Python's composer is the first base, since the one in C overflows its stack on deep nesting.
    """

    def __init__(self, content: bytes) -> None:
        CParser.__init__(self, content)
        Composer.__init__(self)
        BaseResolver.__init__(self)


class _Writer(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow)  # a list is indented under its key

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None
        if re.search("[\x85\u2028\u2029]", data):
            style = '"'  # these line breaks survive only as escapes
        elif "\n" in data:
            style = "|"
        return self.represent_scalar(f"{_TAG}str", data, style)


_Writer.add_representer(str, _Writer.represent_str)
for _name, _pattern in _SCALARS.items():
    for _side in (_Reader, _Writer):
        _side.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def compose(content: bytes) -> yaml.Node | None:
    """Parse YAML into a tree of nodes.

    A mark's `index` counts characters, from after the byte order mark.
    """
    return _Reader(content).get_single_node()


def value_of(node: yaml.Node) -> Any:
    """Return the Python value of a scalar node."""
    text = node.value.lower().replace("_", "")
    match node.tag.removeprefix(_TAG):
        case "null":
            return None
        case "bool":
            return text == "true"
        case "int":
            base = 0 if re.search("[xob]", text) else 10  # base 0 reads the prefix
            return int(text, base)
        case "float":
            return float(re.sub(r"\.(?=inf|nan)", "", text))
    return node.value


def to_yaml(data: dict[str, Any] | list[Any]) -> str:
    """Return data as block-style YAML, laid out as a person would write it."""
    return yaml.dump(data, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=1 << 16)
