"""Arrays that are spread over the devices of a partitioned executable."""

from typing import Any

import jax
import numpy as np
from jax._src.sharding_impls import GSPMDSharding

from farm_runners.protocol.outcomes import Mismatch
from farm_runners.tensors import Array


def scatter(arrays: list[Array], executable: Any, devices: list[Any]) -> list[Any]:
    shardings = executable.get_parameter_shardings() or []
    return [
        jax.device_put(array, GSPMDSharding(devices, sharding))
        for array, sharding in zip(arrays, shardings, strict=True)
    ]


def gather(
    results: list[list[Any]], shapes: list[list[int]], executable: Any, devices: list[Any]
) -> list[Array]:
    """Every device's copy is looked at, since a replica is as likely to be wrong as the first."""
    outputs: list[Array] = []
    for shards, shape, sharding in zip(
        results, shapes, executable.get_output_shardings(), strict=True
    ):
        places = GSPMDSharding(devices, sharding).devices_indices_map(tuple(shape))
        parts = [(places[shard.device], np.asarray(shard)) for shard in shards]
        whole = np.empty(shape, shards[0].dtype)
        for place, part in parts:
            whole[place] = part
        if any(whole[place].tobytes() != part.tobytes() for place, part in parts):
            name = f"output {len(outputs)}"
            raise Mismatch(f"{name}: its replicas differ", f"the devices' copies of {name} differ")
        outputs.append(whole)
    return outputs
