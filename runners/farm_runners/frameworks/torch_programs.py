"""Wraps a suite's PyTorch program in modules of flat tensors."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from farm_runners.calls import arguments, programs, traits
from farm_runners.calls.nesting import Named, leaves
from farm_runners.frameworks import torch_inputs
from farm_runners.frameworks.torch_inputs import bytes_of
from farm_runners.frameworks.torch_modes import noting_modules
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken

torch.set_num_threads(1)  # safe to fork, and sums do not depend on the host's cores

_LEAVES = (torch.Tensor, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

Key = int | str  # an input by its place, or a buffer or parameter by its name


class Flat(torch.nn.Module):  # type: ignore[misc]
    """One call of a program, from its tensors to its outputs in the farm's order."""

    def __init__(
        self, parts: Any, function: Callable[..., Any], call: Invocation, backward: bool = False
    ) -> None:
        super().__init__()
        self.parts = parts  # the program's modules, which all its calls share
        self.call = call
        # Checked here, since Dynamo cannot trace a file system call.
        self._is_nested = call.layout.exists()
        self.cotangents = 0  # how many of its inputs, the last ones, are for a backward pass
        if backward:
            self.cotangents = sum(each.is_cotangent for each in traits.load(call.folder()))
        self.function = partial(function)  # not a submodule, since `parts` has that already
        self.differentiate = partial(torch.autograd.grad, materialize_grads=True)

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(leaf for _, leaf in self.named_outputs(inputs))

    def named_outputs(self, inputs: Sequence[Any]) -> Named:
        if not self.cotangents:
            return self._forward_outputs(inputs)
        given, cotangents = inputs[: -self.cotangents], inputs[-self.cotangents :]
        with torch.enable_grad():
            outputs = self._forward_outputs(given)
            return outputs + self._gradients(given, outputs, cotangents)

    def _forward_outputs(self, inputs: Sequence[Any]) -> Named:
        if self._is_nested:
            positional, keywords = arguments.around(inputs, self.call)
        else:
            positional, keywords = tuple(inputs), {}
        return leaves(self.function(*positional, **keywords), inside=_tensors_in)

    def _gradients(self, given: Sequence[Any], outputs: Named, cotangents: Sequence[Any]) -> Named:
        floats = [x for _, x in outputs if is_differentiable(x)]
        seeded = [(x, seed) for x, seed in zip(floats, cotangents, strict=True) if x.requires_grad]
        held = [*enumerate(given), *self.named_parameters()]
        leaves_of_graph = {key: x for key, x in held if x.requires_grad}
        if not seeded or not leaves_of_graph:
            raise Broken(
                "`backward` has no effect, as no output depends on a float that has a gradient"
            )
        roots, seeds = zip(*seeded, strict=True)
        gradients = self.differentiate(roots, list(leaves_of_graph.values()), seeds)
        names = (f"the gradient of {label(key)}" for key in leaves_of_graph)
        return list(zip(names, gradients, strict=True))

    def inputs(self, device: str = "cpu") -> tuple[Any, ...]:
        inputs = torch_inputs.load(self.call.folder(), device)
        if self.cotangents:
            for tensor in filter(is_differentiable, inputs[: -self.cotangents]):
                tensor.requires_grad_()
        return inputs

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
            return key in buffers and not torch.equal(bytes_of(now), bytes_of(buffers[key]))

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


def is_differentiable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def load_calls(
    program: str,
    entry: str,
    seed: int,
    calls: list[Invocation],
    training: bool = False,
    backward: bool = False,
) -> list[Flat]:
    """Load a program, and return a module for each call.

    A call's entry is a method of the case's own entry, or else a function or module of the program.
    """
    torch.manual_seed(seed)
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

    with noting_modules(program) as modules:
        namespace = programs.load(program, seed)
        functions = [function(call.entry) for call in calls]
    others = [each for each in modules() if each is not parts and each not in parts]
    if training and not parts and not others:
        raise Broken("`training` has no effect, as the program makes no module while it loads")
    for module in others:
        module.train(training)
    if (training or backward) and not parts:  # their statistics and gradients are compared too
        parts.extend(others)
    flats = [Flat(parts, *each, backward) for each in zip(functions, calls, strict=True)]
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
