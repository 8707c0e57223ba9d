"""The reference that a suite writes as a NumPy function."""

from farm_runners import tensors
from farm_runners.calls import arguments, programs
from farm_runners.calls.outputs import save_result
from farm_runners.protocol.invocations import Invocation, InvocationData


def evaluate(program: str, seed: int, calls: InvocationData, output: str) -> None:
    """Call the reference function for each call, and save its results."""
    module = programs.load(program, seed)  # once for all calls, so that it can keep a state too
    for call in Invocation.all_from(calls):
        name = call.entry if hasattr(module, call.entry) else "main"
        function = programs.function(module, name)
        inputs = list(tensors.load_inputs(folder=call.folder()))
        positional, keywords = arguments.around(inputs, call)
        save_result(call.folder(output), function(*positional, **keywords))
