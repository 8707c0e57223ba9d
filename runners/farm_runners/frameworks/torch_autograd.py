"""Lets torch.export trace a program that differentiates.

torch.export traces above autograd, and so loses the tensors that a backward pass has saved. Such a
program is first traced below autograd, and that graph is exported in its place.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.fx.experimental._config as shape_config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import eval_guards

from farm_runners.frameworks.torch_programs import Flat
from farm_runners.protocol.outcomes import Broken

_DIFFERENTIATING = (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward)


class Differentiates(Exception):
    """The program that is being traced has called autograd."""


class StoppingAtAutograd(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _DIFFERENTIATING:
            raise Differentiates
        return function(*args, **(kwargs or {}))


def replace_by_graph(module: Flat, others: Sequence[Flat]) -> None:
    """Make a module replay its own trace, which must serve the `others` of its calls too."""
    is_dynamic = any(module.call.dynamic)
    held = module.held()
    before = {name: tensor.detach().clone() for name, tensor in held.items()}
    with shape_config.patch(use_duck_shape=False):
        mode = "symbolic" if is_dynamic else "fake"
        traced = make_fx(module, tracing_mode=mode, _allow_non_fake_inputs=True)(*module.inputs())
    for other in others:
        if is_dynamic and not eval_guards(traced, *other.inputs()):
            raise Broken(
                f"the backward pass that is traced for call {module.call.number} does not hold"
                f" for the sizes of call {other.call.number}"
            )
    # Tracing really performs an in-place update whose operands are all weights, so undo that.
    for name, tensor in held.items():
        tensor.requires_grad_(False).copy_(before[name])
    names = {id(tensor): name for name, tensor in held.items()}

    class Replay(torch.fx.Interpreter):  # type: ignore[misc]
        def get_attr(self, *place: Any) -> Any:
            # Exporting puts other tensors in the place of the module's own.
            found = super().get_attr(*place)
            return module.held()[names[id(found)]] if id(found) in names else found

        def call_function(self, function: Any, args: Any, kwargs: Any) -> Any:
            if function is torch.ops.aten.detach.default:  # autograd's own, around what it saves
                return args[0]
            return super().call_function(function, args, kwargs)

    module.forward = lambda *inputs: Replay(traced).run(*inputs)  # type: ignore[method-assign]
