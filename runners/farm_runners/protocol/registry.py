"""Every front end, pass tool, back end and target. A new one is a module and an entry here."""

from dataclasses import dataclass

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
    like: str = ""  # the target whose compiled module it executes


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
    "iree-cuda-sim": Target(IREE, "cuda-sim", like="iree-cuda"),
    "iree-vulkan": Target(IREE, "vulkan"),
    "mlir-cpu": Target(MLIR, "cpu"),
}

# The real binaries behind pip's wrappers, which are slow and turn a signal into an exit code.
PACKAGED_TOOLS = {
    "iree-compile": (IREE_COMPILER, "iree/compiler/_mlir_libs"),
    "iree-opt": (IREE_COMPILER, "iree/compiler/_mlir_libs"),
    "torch-mlir-opt": ("torch-mlir", "torch_mlir/_mlir_libs"),
}

# Each dtype, with NumPy's name for it and its size in bytes.
DTYPES = {
    "i1": ("bool", 1),
    "i8": ("int8", 1),
    "i16": ("int16", 2),
    "i32": ("int32", 4),
    "i64": ("int64", 8),
    "ui8": ("uint8", 1),
    "ui16": ("uint16", 2),
    "ui32": ("uint32", 4),
    "ui64": ("uint64", 8),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "f32": ("float32", 4),
    "f64": ("float64", 8),
    "complex64": ("complex64", 8),
    "complex128": ("complex128", 16),
}
MLIR_SPELLINGS = {"complex64": "complex<f32>", "complex128": "complex<f64>"}
DTYPE_NAMES = {
    **{name: name for name in DTYPES},
    **{numpy_name: name for name, (numpy_name, _) in DTYPES.items()},
    **{spelling: name for name, spelling in MLIR_SPELLINGS.items()},
    **{f"si{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
}
