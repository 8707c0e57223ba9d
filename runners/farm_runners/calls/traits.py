"""What an input has besides its values: a place in memory, and a framework's own marks.

Its .npy file holds its values in row-major order, whatever its traits.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from farm_runners import tensors
from farm_runners.protocol import poison
from farm_runners.protocol.dtypes import MAX_TENSOR_BYTES
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

_FILE = "traits.json"


@dataclass(frozen=True)
class Traits:
    """One input's traits. The defaults are those of a dense array in memory of its own."""

    storage: int | None = None  # inputs with one number share memory
    strides: Sequence[int] = ()  # in elements, as is the offset
    offset: int = 0
    requires_grad: bool = False
    is_cotangent: bool = False  # the farm added it, for a backward pass
    is_weak: bool = False  # JAX takes its dtype for that of a Python number
    key_impl: str = ""  # it holds the words of JAX's random keys of this kind

    def extent(self, array: Array) -> range:
        """Return the bytes of its storage from its first element to its last."""
        last = sum((size - 1) * step for size, step in zip(array.shape, self.strides, strict=True))
        count = last + 1 if array.size else 0
        return range(self.offset * array.itemsize, (self.offset + count) * array.itemsize)

    def view(self, storage: Array, like: Array) -> Array:
        steps = [stride * like.itemsize for stride in self.strides]
        return np.ndarray(like.shape, like.dtype, storage, self.offset * like.itemsize, steps)


def save(folder: str, traits: Sequence[Traits]) -> None:
    if any(each != Traits() for each in traits):
        Path(folder, _FILE).write_text(json.dumps(list(map(asdict, traits))))


def load(folder: str) -> list[Traits]:
    file = Path(folder, _FILE)
    if not file.exists():
        return [Traits()] * len(tensors.paths(folder))
    return [Traits(**each) for each in json.loads(file.read_text())]


def storages(arrays: Sequence[Array], traits: Sequence[Traits]) -> dict[int, Array]:
    """Return the bytes of each storage, with the arrays in place and poison between them."""
    placed = [(x, each) for x, each in zip(arrays, traits, strict=True) if each.storage is not None]
    made = {}
    for number in {each.storage for _, each in placed if each.storage is not None}:
        end = max(each.extent(x).stop for x, each in placed if each.storage == number)
        if end > MAX_TENSOR_BYTES:
            raise Broken(f"an input's strides spread it over {end:,} bytes, which is too many")
        widest = max(x.itemsize for x, each in placed if each.storage == number)
        made[number] = np.full(max(end, 1) + -max(end, 1) % widest, poison.BYTE, np.uint8)
        for array, each in placed:
            if each.storage == number:
                each.view(made[number], array)[...] = array
    return made


def laid_out(arrays: Sequence[Array], traits: Sequence[Traits]) -> list[Array]:
    """Return the arrays with their strides, sharing memory where their traits say so."""
    memory = storages(arrays, traits)
    return [
        array if each.storage is None else each.view(memory[each.storage], array)
        for array, each in zip(arrays, traits, strict=True)
    ]


def require_dense(calls: InvocationData, target: str) -> None:
    """Refuse inputs that a target would be given as dense copies, which is an easier test."""
    for call in Invocation.all_from(calls):
        traits = load(call.folder())
        if all(each.storage is None for each in traits):
            continue
        views = laid_out(list(tensors.load_inputs(True, call.folder())), traits)
        for at, view in enumerate(views):
            sharers = [n for n, other in enumerate(views[:at]) if np.may_share_memory(view, other)]
            if not view.flags.c_contiguous:
                problem = f"input {at} has the strides {list(traits[at].strides)}"
            elif sharers:
                problem = f"inputs {sharers[0]} and {at} share memory"
            else:
                continue
            raise Broken(
                f"`{target}` takes dense inputs of their own, and {problem}\n"
                "Have the function give a contiguous copy, or leave this target out."
            )
