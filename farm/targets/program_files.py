"""The kinds of file that run without a suite, and the steps that read each."""

from pathlib import Path

from farm.targets import packages
from farm.targets.iree import COMPILER, OPT
from farm.targets.protocol.software import Runner
from farm_runners.protocol.actions import Call, Step

MLIR_SUFFIXES = (".mlir", ".mlirbc")
SUFFIXES = (*MLIR_SUFFIXES, ".hlo", ".onnx", ".pt2", ".py")

# The tools that a crash reproducer may have come from, in the order in which they are tried.
OPT_TOOLS = ("mlir-opt", OPT.name, packages.TORCH_MLIR_OPT.name, "stablehlo-opt")
# iree-compile's reproducers list all its passes, from this one on, and some have no textual form.
WHOLE_COMPILE = "--pass-pipeline=builtin.module(iree-auto-input-conversion"
STABLEHLO_DIALECTS = {"builtin", "func", "stablehlo", "chlo", "sdy"}

_MLIR = ".frontends.outlines.mlir"
_MODELS = ".frontends.outlines.models"
_WITH_JAX = Runner("the parser", _MLIR, packages.JAX, packages.JAX_TEMPLATE)
# By the package whose bindings they use. The first knows the most dialects, and starts soonest.
_MLIR_PARSERS = {
    COMPILER.name: Runner("the parser", _MLIR, (COMPILER,), template=()),
    "jaxlib": _WITH_JAX,
    packages.TORCH_MLIR.name: Runner("the parser", _MLIR, (packages.TORCH_MLIR,), template=()),
}
_ONNX = Runner("the parser", _MODELS, (packages.ONNX,), template=())
_TORCH = Runner("the parser", _MODELS, (packages.TORCH,), template=())
_PYTHON = Runner("the program", ".frontends.outlines.python", template=())

# A torch program that runs an archive. It takes tensors alone, and puts the constants back.
ARCHIVE_PROGRAM = """\
from pathlib import Path

import torch
from torch.export.graph_signature import ConstantArgument, InputKind

exported = torch.export.load(Path(__file__).parent / {name!r})
specs = exported.graph_signature.input_specs
taken = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]


class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = exported.module()

    def train(self, mode=True):  # its mode was fixed when it was exported
        self.training = mode
        return self

    def forward(self, *tensors):
        given = iter(tensors)
        flat = [arg.value if isinstance(arg, ConstantArgument) else next(given) for arg in taken]
        args, keywords = exported.call_spec.in_spec.unflatten(flat)
        return self.model(*args, **keywords)
"""


def is_program(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def outlining(path: Path) -> list[Step]:
    """Return the steps that could outline a program's file. The first that succeeds will do."""
    file, suffix = str(path), path.suffix.lower()
    if suffix in MLIR_SUFFIXES:
        return [
            _step(parser.call("outline", file=file, bindings=name))
            for name, parser in _MLIR_PARSERS.items()
        ]
    calls = {
        ".hlo": _WITH_JAX.call("outline_of_hlo", file=file),
        ".onnx": _ONNX.call("outline_of_onnx", file=file),
        ".pt2": _TORCH.call("outline_of_archive", file=file),
        ".py": _PYTHON.call("outline", file=file),
    }
    return [_step(calls[suffix])]


def parsers_of(suffix: str) -> dict[str, Runner]:
    """Return the runners whose `errors` parses such texts, by the `bindings` to give each."""
    return {".mlir": _MLIR_PARSERS, ".hlo": {"hlo": _WITH_JAX}}.get(suffix, {})


def _step(call: Call) -> Step:
    return Step("outline", "import", call)
