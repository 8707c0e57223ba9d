"""The built-in front ends and pass tools."""

from farm.targets import onnx_files, packages
from farm.targets.protocol.frontend import Frontend
from farm.targets.protocol.software import Runner

_FOR_ANY_MLIR = ("iree-cpu", "iree-cuda")
DEFAULT_TARGETS = ("xla-cpu", "xla-cuda", *_FOR_ANY_MLIR)

_BOUNDS = "the step that derives bounds"
_STABLEHLO_GRAPH = Runner("locate", ".graphs.stablehlo", packages.JAX, packages.JAX_TEMPLATE)

JAX = Frontend(
    ".py",
    ("stablehlo", "stablehlo-cuda"),
    DEFAULT_TARGETS,
    Runner("jax", ".frontends.jax", packages.JAX, packages.JAX_TEMPLATE),
    reference="evaluator",
    options={"x64": bool, "devices": int},
    rounding=Runner(_BOUNDS, ".rounding.jax", packages.EVALUATOR, packages.JAX_TEMPLATE),
    graph=_STABLEHLO_GRAPH,
    graph_frontend="stablehlo",
    takes_calls=True,
    has_state=False,
    takes_ranges=True,
    has_input_functions=True,
)
TORCH = Frontend(
    ".py",
    ("torch", "stablehlo", "linalg", "tosa", "pytorch"),
    _FOR_ANY_MLIR,
    Runner("torch", ".frontends.torch", (packages.TORCH, packages.TORCH_MLIR)),
    native="pytorch",
    reference="eager",
    options={"training": bool, "backward": bool},
    rounding=Runner(_BOUNDS, ".rounding.torch", (packages.TORCH,), (".frontends.torch",)),
    graph=Runner("locate", ".graphs.torch", (packages.TORCH,), (".frontends.torch",)),
    graph_frontend="torch",
    takes_calls=True,
    takes_ranges=True,
    has_input_functions=True,
)
ONNX = Frontend(
    ".onnx",
    ("torch", "linalg", "onnx"),
    _FOR_ANY_MLIR,
    Runner("onnx", ".frontends.onnx", (packages.ONNX, packages.TORCH_MLIR)),
    native="onnx",
    reference="eager",
    is_binary=True,
    parts_of=onnx_files.external_data,
    options={"opset": int},
    rounding=Runner(_BOUNDS, ".rounding.onnx", (packages.ONNX,), (".frontends.onnx",)),
    graph=Runner("locate", ".graphs.onnx", (packages.ONNX,), (".frontends.onnx",)),
    graph_frontend="onnx",
    takes_calls=True,
    has_state=False,
    has_entries=False,
)
STABLEHLO = Frontend(
    ".mlir",
    ("stablehlo",),
    DEFAULT_TARGETS,
    reference="evaluator",
    rounding=Runner(_BOUNDS, ".rounding.stablehlo", packages.EVALUATOR, packages.JAX_TEMPLATE),
    takes_calls=True,
    graph=_STABLEHLO_GRAPH,
    graph_frontend="stablehlo",
)
HLO = Frontend(
    ".hlo",
    ("stablehlo", "hlo"),
    ("xla-cpu", "xla-cuda"),
    Runner("the lifting of HLO", ".frontends.hlo", packages.JAX, packages.JAX_TEMPLATE),
    native="hlo",
    reference="evaluator",
    rounding=Runner(_BOUNDS, ".rounding.hlo", packages.EVALUATOR, packages.JAX_TEMPLATE),
    graph=_STABLEHLO_GRAPH,
    graph_frontend="stablehlo",
    has_entries=False,
    has_eager_mode=False,
    has_fixed_sizes=True,
)
MLIR = Frontend(".mlir", ("mlir",), _FOR_ANY_MLIR, takes_calls=True)
# A lit test is given to no target: its RUN lines say what is done with it.
LIT = Frontend("", ("lit",), is_binary=True, has_entries=False)

PASS_TOOLS = {
    "mlir": Runner("mlir", ".passes.mlir", (packages.TORCH_MLIR,), packages.MLIR_TEMPLATE),
    "enzyme": Runner("enzyme", ".passes.enzyme", (packages.ENZYME, *packages.JAX)),
}
