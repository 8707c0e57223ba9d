"""A suite's PyTorch program as a module, and its tensors as NumPy's."""

from typing import Any

import torch

from farm_runners import tensors
from farm_runners.programs import load_entry
from farm_runners.tensors import Array

torch.set_num_threads(1)  # safe to fork, and sums do not depend on the host's cores


class Flat(torch.nn.Module):  # type: ignore[misc]
    """A function or module, with its outputs in the farm's order."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(tensors.flatten(self.inner(*inputs)))


class Returning(torch.nn.Module):  # type: ignore[misc]
    """Changes copies of what a module changes in place, and returns them after its outputs."""

    def __init__(self, module: Any, changed: list[int | str]) -> None:
        super().__init__()
        self.module, self.changed = module, changed

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        held = _held(self.module, inputs)
        given = tuple(x.clone() if at in self.changed else x for at, x in enumerate(inputs))
        state = {name: held[name].clone() for name in self.changed if isinstance(name, str)}
        outputs = torch.func.functional_call(self.module, state, given)
        return *outputs, *(given[at] for at in self.changed if isinstance(at, int)), *state.values()


def call_watched(function: Any, module: Any, inputs: Any) -> tuple[Any, dict[int | str, Any]]:
    """The outputs, and what the call changed: inputs by their places, then state by its names."""
    before = {key: (x, x._version) for key, x in _held(module, inputs).items()}
    # A batch norm writes to its statistics without counting a version.
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    outputs = function(*inputs)

    def is_changed(key: Any, now: Any) -> bool:
        then, version = before[key]
        if now is not then or now._version != version:
            return True
        return key in buffers and not torch.allclose(now, buffers[key], 0, 0, equal_nan=True)

    held = _held(module, inputs)
    return outputs, {key: x for key, x in held.items() if key in before and is_changed(key, x)}


def _held(module: Any, inputs: Any) -> dict[int | str, Any]:
    return dict([*enumerate(inputs), *module.named_buffers(), *module.named_parameters()])


def load_module(program: str, entry: str, seed: int, training: bool = False) -> Any:
    torch.manual_seed(seed)
    found = load_entry(program, entry, seed)
    return Flat(found() if isinstance(found, type) else found).train(training)


def load_inputs() -> tuple[Any, ...]:
    return tuple(map(_to_torch, tensors.load_inputs()))


def _to_torch(array: Array) -> Any:
    if tensors.dtype_name(array) == "bf16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return value.detach().cpu().view(torch.int16).numpy().view(tensors.numpy_dtype("bf16"))
    return value.numpy(force=True)
