"""The first release's tables, kept for scripts that read them. The farm uses `farm.targets`."""

from dataclasses import dataclass

from farm_runners.protocol.dtypes import DTYPE_NAMES, DTYPES, MLIR_SPELLINGS  # noqa: F401

JAX = ("jax", "jaxlib")
IREE_COMPILER = "iree-base-compiler"
IREE_RUNTIME = "iree-base-runtime"
JAX_CUDA_PLUGINS = ("jax-cuda12-plugin", "jax-cuda13-plugin")


@dataclass(frozen=True)
class Runner:
    """A module of farm_runners, what it needs installed, and the template that it forks from."""

    module: str
    packages: tuple[str, ...]
    template: str


@dataclass(frozen=True)
class Frontend:
    suffix: str
    reference: str | None
    forms: dict[str, str]  # by target, the form of MLIR that it is given; "*" is for the rest
    targets: tuple[str, ...]  # the default ones
    runner: Runner | None = None  # none if the program is MLIR already

    def form(self, target: str) -> str:
        return self.forms.get(target, self.forms["*"])


@dataclass(frozen=True)
class Backend:
    name: str
    runner: Runner
    executable: str = ""  # the compiler, if the runner has no `build`


@dataclass(frozen=True)
class Target:
    backend: Backend
    device: str


_IREE = ("iree-cpu", "iree-cuda")
_BOTH = ("xla-cpu", "xla-cuda", *_IREE)

FRONTENDS = {
    "jax": Frontend(
        ".py",
        "eager",
        {"xla-cuda": "cuda", "*": "cpu"},
        _BOTH,
        Runner(".frontends.jax", JAX, "jax"),
    ),
    "torch": Frontend(
        ".py",
        "eager",
        {"xla-cpu": "stablehlo", "xla-cuda": "stablehlo", "*": "torch"},
        _IREE,
        Runner(".frontends.torch", ("torch", "torch-mlir"), "torch"),
    ),
    "onnx": Frontend(
        ".onnx",
        "eager",
        {"*": "torch"},
        _IREE,
        Runner(".frontends.onnx", ("onnx", "torch-mlir"), "onnx"),
    ),
    "stablehlo": Frontend(".mlir", "interpreter", {"*": "mlir"}, _BOTH),
    "mlir": Frontend(".mlir", None, {"*": "mlir"}, _IREE),
}

INTERPRETER = Runner(".references.interpreter", JAX, "jax")

PASS_TOOLS = {
    "mlir": Runner(".passes.mlir", ("torch-mlir",), "mlir"),
    "enzyme": Runner(".passes.enzyme", ("enzyme-ad", *JAX), "enzyme"),
}

XLA = Backend("xla", Runner(".backends.xla", JAX, "jax"))
IREE = Backend("iree", Runner(".backends.iree", (IREE_RUNTIME,), "plain"), "iree-compile")
MLIR = Backend("mlir", Runner(".backends.mlir", ("torch-mlir",), "mlir"))

TARGETS = {
    "xla-cpu": Target(XLA, "cpu"),
    "xla-cuda": Target(XLA, "cuda"),
    "iree-cpu": Target(IREE, "cpu"),
    "iree-cuda": Target(IREE, "cuda"),
    "iree-vulkan": Target(IREE, "vulkan"),
    "mlir-cpu": Target(MLIR, "cpu"),
}

# The real binaries behind pip's wrappers, which are slow and turn a signal into an exit code.
PACKAGED_TOOLS = {
    "iree-compile": (IREE_COMPILER, "iree/compiler/_mlir_libs"),
    "iree-opt": (IREE_COMPILER, "iree/compiler/_mlir_libs"),
    "torch-mlir-opt": ("torch-mlir", "torch_mlir/_mlir_libs"),
}
