"""The built-in importers."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from farm.support.exits import Mistake, NoAnswer
from farm.support.files import files_under, shown
from farm.targets import packages
from farm.targets.protocol.importer import Corpus, Importer, ImportRequest, Piece
from farm.targets.protocol.software import Runner
from farm_runners.protocol.actions import Step

_ONNX = Runner("the importer", ".importers.onnx", (packages.ONNX,))
_STABLEHLO = Runner("the importer", ".importers.stablehlo", packages.JAX, packages.JAX_TEMPLATE)


def _onnx_node_tests(request: ImportRequest) -> Corpus:
    listing = request.host.probe(_step(_ONNX, "generators"))
    if listing.status != "done":
        raise NoAnswer(listing.message)
    pieces = []
    for name in filter(request.wanted, listing.value):
        suite = f"onnx-{name.replace('.', '-')}"
        step = _step(_ONNX, "convert", generator=name, home=str(request.out), suite=suite)
        pieces.append(Piece(name, suite, step))
    version = request.host.version("onnx")
    return Corpus("onnx", f"Node tests of onnx {version} (Apache-2.0)", pieces)


def _stablehlo_test_data(request: ImportRequest) -> Corpus:
    source = request.source or Path()
    found = [file for file in files_under(source) if file.suffix == ".mlir"]
    # A file that links lead to as well is taken once, and by its own name if that is here.
    found.sort(key=lambda file: file.resolve() == source.resolve() / file.relative_to(source))
    files = sorted({file.resolve(): file for file in found}.values())
    if not files:
        raise Mistake(f"{shown(source)}: this folder holds no .mlir file")
    pieces = []
    for file in files:
        if request.wanted(str(relative := file.relative_to(source))):
            name, suite = _plain(file.stem), _plain("-".join(["stablehlo", *relative.parts[:-1]]))
            places = {"source": str(file.absolute()), "home": str(request.out)}
            step = _step(_STABLEHLO, "convert", name=name, suite=suite, **places)
            pieces.append(Piece(name, suite, step))
    return Corpus("stablehlo", "Tests in the format of StableHLO's test data", pieces)


def _plain(name: str) -> str:
    """Without what ids and placeholders would misread, and still unlike every other name."""
    return quote(name, safe="+,=()", errors="surrogateescape")


def _step(runner: Runner, function: str, **args: Any) -> Step:
    return Step("import", "import", runner.call(function, **args))


ONNX = Importer(_onnx_node_tests)
STABLEHLO = Importer(_stablehlo_test_data, takes_source=True)
