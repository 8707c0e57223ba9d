"""Wraps a suite's PyTorch program in modules of flat tensors, and converts those to NumPy."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from farm_runners import tensors
from farm_runners.calls import arguments, programs
from farm_runners.calls.nesting import Named, leaves
from farm_runners.protocol.dtypes import DTYPE_NAMES, EXTENDED, FOUR_BIT
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken
from farm_runners.tensors import Array

torch.set_num_threads(1)  # safe to fork, and sums do not depend on the host's cores

_LEAVES = (torch.Tensor, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

Key = int | str  # an input by its place, or a buffer or parameter by its name


class Flat(torch.nn.Module):  # type: ignore[misc]
    """One call of a program, from its tensors to its outputs in the farm's order."""

    def __init__(self, parts: Any, function: Callable[..., Any], call: Invocation) -> None:
        super().__init__()
        self.parts = parts  # the program's modules, which all its calls share
        self.call = call
        # Checked here, since Dynamo cannot trace a file system call.
        self._is_nested = call.layout.exists()
        self.function = partial(function)  # not a submodule, since `parts` has that already

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(leaf for _, leaf in self.named_outputs(inputs))

    def named_outputs(self, inputs: Sequence[Any]) -> Named:
        if self._is_nested:
            positional, keywords = arguments.around(inputs, self.call)
        else:
            positional, keywords = tuple(inputs), {}
        return leaves(self.function(*positional, **keywords), inside=_tensors_in)

    def inputs(self) -> tuple[Any, ...]:
        return tuple(map(to_torch, tensors.load_inputs(folder=self.call.folder())))

    def held(self, inputs: Sequence[Any] = ()) -> dict[Key, Any]:
        """Return every tensor that a call could change: its inputs, buffers and parameters."""
        return dict([*enumerate(inputs), *self.named_buffers(), *self.named_parameters()])

    def watched(self, inputs: Sequence[Any]) -> tuple[Named, dict[Key, Any]]:
        """Make the call, and return its outputs and what it changed: inputs, and then state."""
        before = {key: (x, x._version) for key, x in self.held(inputs).items()}
        # A batch norm writes to its statistics without bumping their version counters.
        buffers = {name: buffer.clone() for name, buffer in self.named_buffers()}
        outputs = self.named_outputs(inputs)

        def is_changed(key: Any, now: Any) -> bool:
            then, version = before[key]
            if now is not then or now._version != version:
                return True
            return key in buffers and not torch.equal(_bytes(now), _bytes(buffers[key]))

        held = self.held(inputs).items()
        return outputs, {key: x for key, x in held if key in before and is_changed(key, x)}


class Returning(torch.nn.Module):  # type: ignore[misc]
    """Changes copies of what a call changes in place, and returns them after its outputs.

    The state in `carried` is taken after the inputs, in place of the module's own.
    """

    def __init__(self, module: Flat, changed: list[Key], carried: Sequence[str] = ()) -> None:
        super().__init__()
        self.module, self.changed, self.carried = module, changed, carried

    def forward(self, *taken: Any) -> tuple[Any, ...]:
        count = len(taken) - len(self.carried)
        carried = dict(zip(self.carried, taken[count:], strict=True))
        held = self.module.held(taken[:count]) | carried
        copies = {key: held[key].clone() for key in self.changed}
        inputs = tuple(copies.get(at, x) for at, x in enumerate(taken[:count]))
        state = carried | {key: x for key, x in copies.items() if isinstance(key, str)}
        outputs = torch.func.functional_call(self.module, state, inputs)
        return *outputs, *(state[k] if isinstance(k, str) else copies[k] for k in self.changed)


def load_calls(
    program: str, entry: str, seed: int, calls: list[Invocation], training: bool = False
) -> list[Flat]:
    """Load a program, and return a module for each call.

    A call's entry is a method of the case's own entry, or else a function or module of the program.
    """
    torch.manual_seed(seed)
    namespace = programs.load(program, seed)
    parts = torch.nn.ModuleList()

    @cache
    def made(name: str) -> Any:
        found = programs.function(namespace, name)
        if isinstance(found, type):
            found = found()
        owner = getattr(found, "__self__", found)
        if isinstance(owner, torch.nn.Module):
            parts.append(owner)
        return found

    def function(name: str) -> Any:
        if name != entry and hasattr(namespace, entry) and hasattr(made(entry), name):
            return getattr(made(entry), name)
        return made(name)

    flats = [Flat(parts, function(call.entry), call) for call in calls]
    return [flat.train(training) for flat in flats]


def label(key: Key) -> str:
    if isinstance(key, int):
        return f"input {key}"
    name = key.split(".", 2)[-1]  # without the `parts.N.` that Flat adds
    return f"`{name}`"


def _tensors_in(value: Any, depth: int = 0) -> Named:
    """Return the tensors in an object such as a dataclass or a KV cache, with their names."""
    if isinstance(value, _LEAVES) or not hasattr(value, "__dict__") or callable(value):
        return [("", value)]
    if depth >= 8:
        return []
    found: Named = []
    for field, item in vars(value).items():
        named = leaves(item, f".{field}", lambda inner: _tensors_in(inner, depth + 1))
        found += [(name, leaf) for name, leaf in named if isinstance(leaf, torch.Tensor)]
    return found


def _bytes(tensor: Any) -> Any:
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8)


def to_torch(array: Array) -> Any:
    name = tensors.dtype_name(array)
    if name in FOUR_BIT:
        raise Broken(f"torch has no tensors of {name}")
    if name in EXTENDED:
        return torch.from_numpy(tensors.bits(array)).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def to_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    name = DTYPE_NAMES.get(str(value.dtype).removeprefix("torch."), "")
    if name in EXTENDED:
        raw = _bytes(value.cpu()).numpy()
        return raw.view(tensors.numpy_dtype(name)).reshape(value.shape)
    return value.numpy(force=True)
