"""The reference that a suite writes as a NumPy function."""

from farm_runners import tensors
from farm_runners.calls import arguments, programs
from farm_runners.calls.outputs import save_result
from farm_runners.protocol.invocations import Invocation, InvocationData


def evaluate(program: str, seed: int, calls: InvocationData, output: str) -> None:
    """The module is loaded once for all its calls, so that it can have a state too."""
    module = programs.load(program, seed)
    for call in Invocation.all_from(calls):
        function = programs.function(module, call.entry if hasattr(module, call.entry) else "main")
        inputs = list(tensors.load_inputs(folder=call.folder()))
        positional, keywords = arguments.around(inputs, call)
        save_result(call.folder(output), function(*positional, **keywords))
