"""What docs/architecture.md says of the source, beyond what import-linter can hold."""

import ast
from collections import defaultdict

import pytest

from harness import ROOT

pytestmark = pytest.mark.quick


def test_a_class_name_means_one_thing():
    files = defaultdict(list)
    for file in [*(ROOT / "farm").rglob("*.py"), *(ROOT / "runners").rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(file)
    assert "Case" in files
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
