"""The reference that a suite writes as a NumPy function."""

from farm_runners import tensors
from farm_runners.calls import arguments, programs, traits
from farm_runners.calls.outputs import save_result
from farm_runners.protocol.invocations import Invocation, InvocationData


def evaluate(program: str, seed: int, calls: InvocationData, output: str) -> None:
    """Call the reference function for each call, and save its results."""
    module = programs.load(program, seed)  # once for all calls, so that it can keep a state too
    for call in Invocation.all_from(calls):
        name = call.entry if hasattr(module, call.entry) else "main"
        function = programs.function(module, name)
        described = traits.load(call.folder())
        inputs = traits.laid_out(list(tensors.load_inputs(folder=call.folder())), described)
        positional, keywords = arguments.around(inputs, call)
        if call.layout.exists():  # which has no place for cotangents
            positional += tuple(
                x for x, each in zip(inputs, described, strict=True) if each.is_cotangent
            )
        save_result(call.folder(output), function(*positional, **keywords))
