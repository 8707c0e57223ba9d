"""The manual's examples. A `yaml` block is saved under the name in its first line, and a `console`
block is run: each line that it shows must be in the output, with `...` standing for anything.
"""

import dataclasses
import importlib
import os
import re
import sys

import pytest

import farm.targets
from farm.targets.registry import FRONTENDS
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMPILERS = (ROOT / "docs/compilers.md").read_text()
BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


SLOW_PAGES = ("walkthrough.md", "programs.md", "debugging.md", "triage.md")
WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))
    for page in PAGES
    if "```console" in page.read_text()
]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples(project, page):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for text, name in re.findall(r"(?ms)^```mlir\n(// (\w+\.mlir)\n.*?)^```", page.read_text()):
        project.write(name, text)
    for kind, text in BLOCK.findall(page.read_text()):
        if kind == "yaml":
            file = project.path / re.match(r"# ([\w/.]+)", text)[1]
            file.parent.mkdir(exist_ok=True)
            with file.open("a") as opened:
                opened.write(text)
            continue
        for example in re.split(r"(?m)^\$ ", text)[1:]:
            command, *shown = example.splitlines()
            done = project.call("sh", "-c", command, env={"PATH": path})
            assert done.code == (1 if command.endswith("# exits 1") else 0), done.text
            for line in shown:
                assert re.search(".*".join(map(re.escape, line.split("..."))), done.text), done.text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.quick
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]


@pytest.mark.quick
def test_every_public_name_can_be_imported():
    table = COMPILERS.partition("## The public Python names")[2]
    rows = re.findall(r"(?m)^\|(?: `([\w.]+)`)? \| (`.*?) \|", table.partition("\n## ")[0])
    assert len(rows) > 10
    for name, listed in rows:
        if name:
            module = importlib.import_module(name)
        assert [n for n in re.findall(r"`(\w+)`", listed) if not hasattr(module, n)] == []


def members(kind):
    """Return the names that a plug-in may set, read or call on a class of the protocol."""
    names = set()
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    if kind.__module__.startswith("farm."):  # the runners' records have methods for the farm alone
        names |= vars(kind).keys()
    return {name for name in names if not name.startswith("_")}


@pytest.mark.quick
@pytest.mark.parametrize("name", [name for name in farm.targets.__all__ if not name.isupper()])
def test_the_protocol_is_described_whole(name):
    sections = re.findall(r"(?ms)^### ([^\n]*)\n(.*?)(?=^##)", COMPILERS)
    (text,) = (text for heading, text in sections if f"`{name}`" in heading)
    described = set(re.findall(r"`(\w+)[`(]", text))
    assert members(getattr(farm.targets, name)) - described == set()


@pytest.mark.quick
@pytest.mark.parametrize("name", FRONTENDS.built_in)
def test_each_front_ends_forms_are_listed(name):
    table = COMPILERS.partition("| front end | the forms that it gives |")[2]
    row = re.search(rf"(?m)^\| `{name}` \|(.*)", table)[1]
    assert tuple(re.findall(r"`([\w-]+)`", row)) == FRONTENDS[name].emits


@pytest.mark.quick
def test_the_plug_in_that_is_shown_is_the_example():
    section = COMPILERS.partition("\n## A plug-in")[2].partition("\n###")[0]
    shown = re.findall(r"(?ms)^```(?:toml|python)\n(.*?)^```", section)
    example = ROOT / "examples/farm-tvm"
    files = [file.read_text() for file in [example / "pyproject.toml", *example.rglob("*.py")]]
    assert [any(block in file for file in files) for block in shown] == [True] * 3


@pytest.mark.slow
def test_a_torch_case_reaches_a_target_that_takes_onnx(project):
    for name, text in re.findall(r"(?ms)^```python\n# (\w+\.py)\n(.*?)^```", COMPILERS):
        project.write(f"site/{name}", text)
    info = "site/tvm_torch-1.0.dist-info"
    project.write(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tvm_torch\nVersion: 1.0\n")
    project.write(f"{info}/entry_points.txt", "[compiler_farm.targets]\ntvm = tvm_torch:TvmTorch")
    path = f"{project.path / 'site'}{os.pathsep}{ROOT / 'examples/farm-tvm'}"
    case = {
        "frontend": "torch",
        "targets": ["tvm"],
        "source": "from torch import nn\nmain = nn.Sequential(nn.Linear(3, 2), nn.Dropout())",
        "inputs": ["4x3xf32=random"],
    }
    project.suite(case | {"name": "a"}, case | {"name": "b", "options": {"backward": True}})
    run = project.run("-j", "1", env={"PYTHONPATH": path})
    assert run["s::a"]["status"] == "pass", run.text
    assert run["s::b"]["status"] == "broken"
    assert "only a module in eval mode" in run["s::b"]["message"]
