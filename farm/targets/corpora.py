"""The built-in importers."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from farm.support.exits import Mistake, NoAnswer
from farm.support.files import files_under, shown
from farm.targets import packages
from farm.targets.protocol.importer import Corpus, Importer, ImportRequest, Listed, Piece
from farm.targets.protocol.software import Runner
from farm_runners.protocol.actions import Step

_ONNX = Runner("the importer", ".importers.onnx", (packages.ONNX,))
_STABLEHLO = Runner("the importer", ".importers.stablehlo", packages.JAX, packages.JAX_TEMPLATE)
_JAX = Runner("the importer", ".importers.jax", packages.JAX, packages.JAX_TEMPLATE)
_IREE = Runner("the importer", ".importers.iree", template=())
_TORCH_MLIR = Runner(
    "the importer",
    ".importers.torch_mlir",
    (packages.TORCH, packages.TORCH_MLIR),
    (".frontends.torch", ".importers.torch_mlir"),
)


def _onnx_node_tests(request: ImportRequest) -> Corpus:
    pieces = []
    for name in filter(request.wanted, _ask(request, _ONNX, "generators")):
        suite = f"onnx-{name.replace('.', '-')}"
        step = _step(_ONNX, "convert", generator=name, home=str(request.out), suite=suite)
        pieces.append(Piece(name, suite, step))
    version = request.host.version("onnx")
    return Corpus("onnx", f"Node tests of onnx {version} (Apache-2.0)", pieces)


def _stablehlo_test_data(request: ImportRequest) -> Corpus:
    source = request.source or Path()
    pieces = []
    for file in _mlir_files(source):
        relative = file.relative_to(source)
        if not request.wanted(str(relative)):
            continue
        name = _escape(file.stem)
        suite = _escape("-".join(["stablehlo", *relative.parts[:-1]]))
        places = {"source": str(file.absolute()), "home": str(request.out)}
        step = _step(_STABLEHLO, "convert", name=name, suite=suite, **places)
        pieces.append(Piece(name, suite, step))
    return Corpus("stablehlo", "Tests in the format of StableHLO's test data", pieces)


def _jax_harnesses(request: ImportRequest) -> Corpus:
    pieces = []
    for group in filter(request.wanted, _ask(request, _JAX, "groups")):
        suite = _escape(f"jax-{group}")
        step = _step(_JAX, "convert", group=group, home=str(request.out), suite=suite)
        pieces.append(Piece(group, suite, step))
    version = request.host.version("jax")
    return Corpus("jax", f"Harnesses of the primitives of jax {version} (Apache-2.0)", pieces)


def _iree_e2e_tests(request: ImportRequest) -> Corpus:
    tests = _checkout_folder(request, "tests/e2e", "IREE")
    folders = defaultdict(list)
    for file in _mlir_files(tests):
        if request.wanted(str(file.relative_to(tests))):
            folders[file.parent].append(file.name)
    pieces = []
    for folder, files in folders.items():
        suite = _escape("-".join(["iree", *folder.relative_to(tests).parts]))
        places = {"folder": str(folder), "files": files, "home": str(request.out)}
        pieces.append(Piece(folder.name, suite, _step(_IREE, "convert", suite=suite, **places)))
    description = "End-to-end tests of IREE (Apache-2.0 WITH LLVM-exception)"
    return Corpus("mlir", description, pieces, {"tags": ["iree-corpus"], "reference": "checks"})


def _torch_mlir_e2e_tests(request: ImportRequest) -> Corpus:
    tests = _checkout_folder(
        request, "projects/pt1/python/torch_mlir_e2e_test/test_suite", "torch-mlir"
    )
    files = sorted(tests.glob("*.py"))
    package = str(tests.parents[1])
    pieces = []
    listing = _ask(request, _TORCH_MLIR, "tests_in", files=list(map(str, files)))
    for file, found in zip(files, listing, strict=True):
        suite = _escape(f"torch-mlir-{file.stem}")
        places = {"home": str(request.out), "suite": suite}
        for test in found:
            if request.wanted(f"{file.name}::{test['name']}"):
                step = _step(_TORCH_MLIR, "convert", package=package, **test, **places)
                pieces.append(Piece(test["name"], suite, step))
    listed = None
    lists = tests.parents[2] / "e2e_testing/xfail_sets.py"
    if lists.is_file():
        names = _ask(request, _TORCH_MLIR, "listed_failures", package=package, file=str(lists))
        listed = Listed(
            "linalg-cpu", {test: f"in torch-mlir's {name}" for test, name in names.items()}
        )
    defaults = {
        "tags": ["torch-mlir-corpus"],
        "targets": ["linalg-cpu", "iree-cpu", "iree-cuda"],
        "tolerance": {"rtol": 1e-3, "atol": 1e-7},  # as its own harness compares
    }
    description = "End-to-end tests of torch-mlir (Apache-2.0 WITH LLVM-exception)"
    return Corpus("torch", description, pieces, defaults, listed)


def _checkout_folder(request: ImportRequest, folder: str, project: str) -> Path:
    source = request.source or Path()
    if not (source / folder).is_dir():
        raise Mistake(f"{shown(source)}: not a checkout of {project}, as it has no {folder}")
    return (source / folder).absolute()


def _mlir_files(source: Path) -> list[Path]:
    found = [file for file in files_under(source) if file.suffix == ".mlir"]
    if not found:
        raise Mistake(f"{shown(source)}: this folder holds no .mlir file")
    # Take a file once however many links lead to it. Its own name sorts last, and so wins.
    found.sort(key=lambda file: file.resolve() == source.resolve() / file.relative_to(source))
    return sorted({file.resolve(): file for file in found}.values())


def _escape(name: str) -> str:
    """Escape the characters that ids and placeholders would misread, keeping names distinct."""
    return quote(name, safe="+,=()", errors="surrogateescape")


def _step(runner: Runner, function: str, **args: Any) -> Step:
    return Step("import", "import", runner.call(function, **args))


def _ask(request: ImportRequest, runner: Runner, function: str, **args: Any) -> Any:
    """Call a runner's function now, and return its value."""
    outcome = request.host.probe(_step(runner, function, **args))
    if outcome.status != "done":
        raise NoAnswer(outcome.message)
    return outcome.value


ONNX = Importer(_onnx_node_tests)
STABLEHLO = Importer(_stablehlo_test_data, takes_source=True)
JAX = Importer(_jax_harnesses)
IREE = Importer(_iree_e2e_tests, takes_source=True)
TORCH_MLIR = Importer(_torch_mlir_e2e_tests, takes_source=True)
