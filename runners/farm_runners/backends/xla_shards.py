"""Arrays that are spread over the devices of a partitioned executable."""

from typing import Any

import jax
import numpy as np
from jax._src.sharding_impls import GSPMDSharding

from farm_runners.comparison.elements import Bounds, differences
from farm_runners.protocol.outcomes import Difference, Mismatch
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
    """Assemble each output from its shards, and raise a mismatch if its replicas differ."""
    outputs: list[Array] = []
    for shards, shape, sharding in zip(
        results, shapes, executable.get_output_shardings(), strict=True
    ):
        places = GSPMDSharding(devices, sharding).devices_indices_map(tuple(shape))
        parts = [(places[shard.device], np.asarray(shard)) for shard in shards]
        whole = np.empty(shape, shards[0].dtype)
        for place, part in parts:
            whole[place] = part
        # Check every device's copy: a replica is as likely to be wrong as the first.
        if any(whole[place].tobytes() != part.tobytes() for place, part in parts):
            name = f"output {len(outputs)}"
            message = f"the devices' copies of {name} differ"
            raise Mismatch(f"{name}: its replicas differ", message, _disagreement(whole, parts))
        outputs.append(whole)
    return outputs


def _disagreement(whole: Array, parts: list[tuple[Any, Array]]) -> Difference:
    """Measure how far the devices' copies are from the one that was kept, bit for bit."""
    kept = np.concatenate([np.ravel(whole[place]) for place, _ in parts])
    copies = np.concatenate([part.ravel() for _, part in parts])
    wrong, errors = differences(copies, kept, Bounds(exact=True))
    finite = np.isfinite(errors)
    largest = float(errors[finite].max(initial=0))
    # Copies that differ only in the bits of a NaN still count as one wrong element.
    return Difference(max(wrong.size, 1), largest, int(np.count_nonzero(~finite)))
