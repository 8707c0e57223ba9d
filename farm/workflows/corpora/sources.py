"""The corpora, each as the steps that convert it piece by piece."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from farm.jobs.host import Host
from farm.support.exits import Mistake, NoAnswer
from farm.support.files import files_under, shown
from farm.support.keywords import Matcher
from farm_runners.protocol.registry import JAX
from farm_runners.protocol.steps import Step


@dataclass(frozen=True)
class Piece:
    """What one process converts, and so what a crash costs."""

    name: str
    suite: str
    step: Step


@dataclass(frozen=True)
class Corpus:
    frontend: str
    description: str
    pieces: list[Piece]


def onnx_node_tests(host: Host, wanted: Matcher, home: Path) -> Corpus:
    def step(function: str, **args: Any) -> Step:
        return _step("onnx", function, args, ("onnx",), "onnx")

    listing = host.call(step("generators"))
    if listing.status != "done":
        raise NoAnswer(listing.message)
    pieces = []
    for name in filter(wanted, listing.value):
        suite = f"onnx-{name.replace('.', '-')}"
        pieces.append(
            Piece(name, suite, step("convert", generator=name, home=str(home), suite=suite))
        )
    version = host.toolchain.version("onnx")
    return Corpus("onnx", f"Node tests of onnx {version} (Apache-2.0)", pieces)


def stablehlo_test_data(source: Path, wanted: Matcher, home: Path) -> Corpus:
    if not source.is_dir():
        raise Mistake(f"{shown(source)}: no such folder")
    files = [file for file in files_under(source) if file.suffix == ".mlir"]
    if not files:
        raise Mistake(f"{shown(source)}: this folder holds no .mlir file")
    pieces = []
    for file in files:
        if wanted(str(relative := file.relative_to(source))):
            name, suite = _plain(file.stem), _plain("-".join(["stablehlo", *relative.parts[:-1]]))
            args = {"source": str(file.absolute()), "name": name, "home": str(home), "suite": suite}
            pieces.append(Piece(name, suite, _step("stablehlo", "convert", args, JAX, "jax")))
    return Corpus("stablehlo", "Tests in the format of StableHLO's test data", pieces)


def _plain(name: str) -> str:
    """Without what ids and placeholders would misread, and still unlike every other name."""
    return quote(name, safe="+,=()", errors="surrogateescape")


def _step(
    importer: str, function: str, args: dict[str, Any], packages: tuple[str, ...], template: str
) -> Step:
    call = f".importers.{importer}:{function}"
    return Step(
        "import", "import", "the importer", call, args, packages=packages, template=template
    )
