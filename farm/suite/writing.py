"""YAML as a person would write it."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree


def to_yaml(data: dict[str, Any] | list[Any]) -> str:
    yaml = YAML()
    yaml.width = 4096
    if isinstance(data, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    walk_tree(data)  # text of several lines becomes a block
    yaml.dump(data, written := io.StringIO())
    return written.getvalue()
