"""The manual's examples. A `yaml` block is saved under the name in its first line, and a `console`
block is run: each line that it shows must be in the output, with `...` standing for anything.
"""

import importlib
import os
import re
import sys

import pytest

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.slow] * ("$ farm sweep" in text))
    for page in PAGES
    if "```console" in (text := page.read_text())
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
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]


@pytest.mark.quick
def test_every_public_name_can_be_imported():
    table = (ROOT / "docs/compilers.md").read_text().partition("## The public Python names")[2]
    rows = re.findall(r"(?m)^\|(?: `([\w.]+)`)? \| (`.*?) \|", table.partition("\n## ")[0])
    assert len(rows) > 10
    for name, listed in rows:
        if name:
            module = importlib.import_module(name)
        assert [n for n in re.findall(r"`(\w+)`", listed) if not hasattr(module, n)] == []
