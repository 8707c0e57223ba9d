"""Compiles and runs modules through the client that JAX itself uses."""

from typing import Any

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import lapack, xla_client

from farm_runners.tensors import Array


def placement(*targets: Any, **flags: bool) -> tuple[Any, Any]:
    """Return the devices and the options with which to compile or load for some devices."""
    options = compiler.get_compile_options(num_replicas=1, num_partitions=len(targets))
    if flags:
        options.env_option_overrides = list(flags.items())
    if len(targets) > 1:
        one_replica = np.array([[target.id for target in targets]], np.int32)
        options.device_assignment = xla_client.DeviceAssignment.create(one_replica)
    return xla_client.DeviceList(targets), options


def compile_for_cpu(module: Any) -> Any:
    lapack._lapack.initialize()
    target = jax.devices("cpu")[0]
    return target.client.compile_and_load(module, *placement(target))


def run_on_cpu(executable: Any, inputs: list[Array]) -> list[Array]:
    target = jax.devices("cpu")[0]
    results = executable.execute_sharded([jax.device_put(array, target) for array in inputs])
    return [np.array(shards[0]) for shards in results.disassemble_into_single_device_arrays()]
