"""A suite that passes a limit is refused before any of its cases is expanded."""

import pytest

from farm.suite import loader
from farm.support.exits import Mistake
from harness import DOUBLE

pytestmark = pytest.mark.quick

GRID = {"i": list(range(1000)), "j": list(range(100))}
LARGE = [DOUBLE | {"name": f"c{n}", "matrix": GRID} for n in range(4)]
FROM_FILE = {"source": None, "file": "${name}.mlir"}
OUTPUTS = {"outputs": [{"shape": ["${n}", 1024], "dtype": "f32", "values": 0}]}


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ([{"matrix": GRID}, {}], "500,000 cases"),
        ([{"matrix": {f"p{n}": [1, 2] for n in range(15_000)}}], "combinations are past"),
        ([{"source": "${x}" * 4000, "matrix": {"x": ["x" * 400_000]}}], "1 GiB of text"),
        ([FROM_FILE | {"matrix": GRID | {"name": ["filled"]}}], "1 GiB of text"),
        ([FROM_FILE | {"matrix": {"name": ["filled", "huge"]}}], "256 MiB"),
        ([{"calls": [{}] * 1001}], "1,001 calls are past"),
        ([{"inputs": ["${n}xf32=0"], "matrix": {"n": [1, 1 << 40]}}], "inputs[0]"),
        ([{"calls": [{"reference": OUTPUTS}], "matrix": {"n": [1, 1 << 30]}}], "outputs[0]"),
        ([{"inputs": "${all}", "matrix": {"all": [[], ["1x" * 33 + "i8=0"]]}}], "rank 32"),
    ],
    ids=["cases", "matrix", "text", "filled", "file", "calls", "input", "output", "rank"],
)
def test_a_limit_in_the_last_case_is_found_first(project, monkeypatch, last, words):
    monkeypatch.setattr(loader, "_expand", lambda *_: pytest.fail("a case was expanded"))
    project.write("suites/filled.mlir", "${name}" + "x" * 20_000)
    with project.write("suites/huge.mlir", "").open("wb") as file:
        file.truncate(257 << 20)
    cases = [DOUBLE | {"name": f"last{at}"} | keys for at, keys in enumerate(last)]
    with pytest.raises(Mistake) as caught:
        loader.load_suite(project.suite(*LARGE, *cases))
    (only,) = caught.value.args
    assert words in only and "limit" in only


def test_aliases_in_a_key_count_towards_the_limit(project):
    doubling = ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(21))
    with pytest.raises(Mistake, match="aliases expand"):
        loader.load_suite(project.write("s.yaml", f"? [&a0 [x, x], {doubling}]\n: 1\n"))
