"""The packages and executables that several of the built-in families use."""

from collections.abc import Callable

from farm.targets.protocol.software import Package, Tool

JAX_CUDA_PLUGINS = tuple(
    Package(f"jax-{cuda}-plugin", cuda, f"'jax[{cuda}]'", is_for_a_device=True)
    for cuda in ("cuda12", "cuda13")
)


def _with_jax(specifier: str, has: Callable[[str], bool]) -> list[str]:
    """List the requirements that move jax and its installed CUDA plugins to one release.

    jax brings the jaxlib that suits it, and a plugin must be of that release.
    """
    plugins = [plugin.name for plugin in JAX_CUDA_PLUGINS if has(plugin.name)]
    return [f"{name}{specifier}" for name in ("jax", *plugins)]


JAX = (
    Package("jax", "jax", companions=_with_jax),
    Package("jaxlib", "jax", "jax", variables=("XLA_", "JAX_", "TF_"), companions=_with_jax),
)
TORCH = Package("torch", "torch", variables=("TORCH",))
TORCH_MLIR = Package("torch-mlir", "mlir", variables=("LLVM_", "MLIR_"))
ONNX = Package("onnx", "onnx")
LIT = Package("lit")
# Its wheels for every Python say that they require 3.11, so the extra `enzyme` cannot bring it on a
# later one, and a plain `pip install enzyme-ad` falls back on 0.0.6, which does not work. Without
# --no-deps, pip would ignore the Python that JAX requires too.
ENZYME = Package(
    "enzyme-ad",
    "enzyme",
    requirement="--no-deps --ignore-requires-python 'enzyme-ad>=0.0.16' absl-py",
    variables=("ENZYME",),
)
NUMPY = (Package("numpy"), Package("ml-dtypes"))
EVALUATOR = (*JAX, Package("scipy", "jax"))

# Every step that imports JAX is forked from one process, which has imported these.
JAX_TEMPLATE = (
    ".frameworks.jax_plugins",
    ".frontends.jax",
    ".backends.xla",
    ".references.interpreter",
)
MLIR_TEMPLATE = (".passes.mlir", ".backends.linalg")

TORCH_MLIR_OPT = Tool("torch-mlir-opt", TORCH_MLIR.name, "torch_mlir/_mlir_libs")
SYMBOLIZER = Tool(
    "llvm-symbolizer", hint="with it (Debian: llvm), the signatures of crashes name functions"
)
