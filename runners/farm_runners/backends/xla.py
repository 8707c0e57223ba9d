"""Compiles and runs StableHLO with XLA, through the client that JAX itself uses."""

import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jax
from jax._src.lib import gpu_solver, lapack
from jax.experimental import topologies
from jaxlib.mlir import ir as mlir

from farm_runners import tensors
from farm_runners.backends import xla_shards
from farm_runners.calls import fit, timing
from farm_runners.frameworks import jax_plugins, stablehlo
from farm_runners.frameworks.xla_client import placement
from farm_runners.protocol import metrics, mlir_text
from farm_runners.protocol.outcomes import Broken, Skipped

T = TypeVar("T")

_NO_TILING = re.compile(r"No supported config found for HLO|Couldn't find output tile sizes")
_PRODUCTS = ("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")
_NO_WORK = {
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "while",
    "conditional",
}

# A card for XLA to compile for when there is none. The sizes are an A100's, and only steer tiling.
_ABSENT_CARD = """
gpu_device_info {{
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 166912
  shared_memory_per_core: 167936 core_count: 108 fpus_per_core: 64
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 2039000000000 l2_cache_size: 41943040 clock_rate_ghz: 1.41
  device_memory_size: 85899345920 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability {{ major: {major} minor: {minor} }}
}}
platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 8 }} device_description_str: "{arch}"
"""


def connect(device: str) -> None:
    _open(device)


@cache
def _open(device: str) -> Any:
    if device == "cpu":
        return jax.devices(device)[0]
    with jax_plugins.needed(f"JAX cannot open the {device} device"):
        return jax.devices(device)[0]


def build(ir: str, entry: str, device: str, output: str) -> None:
    compile_into(output, ir, entry, device)


def compile_into(output: str, ir: str, entry: str, device: str, **flags: bool) -> str:
    """Compile a program into the folder `output`, and return its optimised HLO."""
    module = _prepare(ir, entry, device)
    kind = mlir.SymbolTable(module.operation)["main"].type
    partitions = _partitions(module)
    listed = "".join(f"{taken}\n" for taken in kind.inputs)
    Path(output).mkdir(exist_ok=True)
    if partitions > 1:
        spread = {"devices": partitions, "shapes": [list(given.shape) for given in kind.results]}
        Path(output, "partitions.json").write_text(json.dumps(spread))
    targets = _devices(device, partitions)
    executable = targets[0].client.compile_and_load(module, *placement(*targets, **flags))
    Path(output, "takes.txt").write_text(listed)
    Path(output, "module.xla").write_bytes(targets[0].client.serialize_executable(executable))
    hlo = "\n".join(module.to_string() for module in executable.hlo_modules())
    Path(output, metrics.OWN_FILE).write_text(json.dumps({"dispatches": _kernels(hlo)}))
    return hlo


def _kernels(hlo: str) -> int:
    """Count the instructions that are launched: those that do work outside a fusion or reducer."""
    inner = set(re.findall(r"(?:fusion\(.*calls|to_apply)=(%[\w.-]+)", hlo))
    bodies = re.findall(r"(?ms)^(?:ENTRY )?(%[\w.-]+) [^\n]*\{$(.*?)^\}", hlo)
    launched = "".join(body for name, body in bodies if name not in inner)
    return sum(kind not in _NO_WORK for kind in re.findall(r"(?m)^.*? ([a-z][\w-]*)\(", launched))


def _partitions(module: Any) -> int:
    """Return how many partitions a module is written for.

    XLA does not partition a module unless it is told the number, which the module need not state.
    """
    text = module.operation.get_asm(large_elements_limit=16)
    if re.search(r"mhlo\.num_replicas = (?!1\b)", text):
        raise Broken("the program is for several replicas, and the farm runs only partitions")
    return mlir_text.devices(text)


def _devices(device: str, count: int) -> list[Any]:
    if count == 1:
        return [_open(device)]
    if device == "cpu":
        jax.config.update("jax_num_cpu_devices", count)
    found = list(jax.devices(device))
    if len(found) < count:
        raise Broken(f"the program is for {count} devices, and its job was leased {len(found)}")
    return found[:count]


def build_without_card(ir: str, entry: str, arch: str) -> None:
    major, minor = divmod(int(arch.removeprefix("sm_")), 10)
    card = _ABSENT_CARD.format(major=major, minor=minor, arch=arch)
    module = _prepare(ir, entry, "cuda")
    with jax_plugins.needed("JAX's CUDA plugin cannot compile without a card"):
        topology = topologies.get_topology_desc(
            platform="cuda", target_config=card, topology=f"1x1x{_partitions(module)}"
        )
    client = topology.devices[0].client
    without_autotuning(
        lambda **flags: client.compile(module, *placement(*topology.devices, **flags))
    )


def without_autotuning(compile: Callable[..., T]) -> T:
    """Compile for CUDA, and again without Triton's products if Triton cannot tile one.

    On a card, the autotuner would give that product to cuBLAS.
    """
    try:
        return compile()
    except RuntimeError as error:
        may_fall_back = "cublas_fallback=false" not in os.environ.get("XLA_FLAGS", "")
        if not may_fall_back or not _NO_TILING.search(str(error)):
            raise
    return compile(xla_gpu_enable_triton_gemm=False)


def execute(built: str, declared: str, entry: str, device: str, output: str) -> None:
    executable, arguments, targets, spread = _load(built, device)
    results = executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
    if spread:
        tensors.save_all(output, xla_shards.gather(results, spread["shapes"], executable, targets))
        return
    outputs = [shards[0].block_until_ready() for shards in results]
    output_devices = {found for value in outputs for found in value.devices()}
    if strays := output_devices - {targets[0]}:
        raise Broken(f"the results are on {strays.pop()}, not on the {device} device")
    tensors.save_all(output, outputs)


def time_runs(built: str, device: str) -> float:
    executable, arguments, *_ = _load(built, device)

    def run() -> None:
        results = executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
        jax.block_until_ready(results)

    run()
    if any(argument.is_deleted() for argument in arguments):
        raise Skipped("it donates an argument, so it cannot run twice without a copy")
    return timing.seconds_of(run)


def _load(built: str, device: str) -> tuple[Any, list[Any], list[Any], dict[str, Any]]:
    """Return the executable, its arguments, its devices, and its partitioning if it has one."""
    # XLA checks only each input's size in bytes, and would read an i32's bits as an f32.
    fit.check(Path(built, "takes.txt").read_text().splitlines(), signless=False)
    partitions_file = Path(built, "partitions.json")
    spread = json.loads(partitions_file.read_text()) if partitions_file.exists() else {}
    targets = _devices(device, spread.get("devices", 1))
    target = targets[0]
    serialized = Path(built, "module.xla").read_bytes()
    # JAX loads these kernels while it lowers, which was in another process.
    if b"lapack_" in serialized:
        lapack._lapack.initialize()
    if b"cuhybrid_" in serialized:
        gpu_solver.initialize_hybrid_kernels()
    executable = target.client.deserialize_executable(serialized, *placement(*targets))
    for array in tensors.load_inputs(mapped=True):
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise Broken(f"JAX would narrow an input of {array.dtype}: is JAX_ENABLE_X64 off?")
    if spread:
        arguments = xla_shards.scatter(list(tensors.load_inputs()), executable, targets)
    else:
        arguments = [jax.device_put(array, target) for array in tensors.load_inputs()]
    return executable, arguments, targets, spread


def _prepare(path: str, entry: str, device: str) -> Any:
    module = stablehlo.load_for_inputs(path, entry)
    stablehlo.refuse_callbacks(module.operation.get_asm(large_elements_limit=16))

    def ask_for_true_f32(operation: Any) -> Any:
        attributes = operation.attributes
        if operation.name in _PRODUCTS and "algorithm" not in attributes:
            # Exporters write DEFAULT where the program says nothing.
            is_stated = "precision_config" in attributes
            if not is_stated or "HIGH" not in str(attributes["precision_config"]):
                highest = mlir.Attribute.parse("#stablehlo<precision HIGHEST>")
                attributes["precision_config"] = mlir.ArrayAttr.get([highest, highest])
        return mlir.WalkResult.ADVANCE

    if device == "cuda":  # where the default is TF32
        with module.context:
            module.operation.walk(ask_for_true_f32)
    return module
