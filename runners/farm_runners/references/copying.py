"""Takes another target's outputs as the expected ones."""

from farm_runners import tensors
from farm_runners.calls.outputs import save_reference
from farm_runners.protocol.invocations import Invocation, InvocationData


def copy(calls: InvocationData, actual: str, output: str) -> None:
    for call in Invocation.all_from(calls):
        save_reference(call.folder(output), list(tensors.load_inputs(True, call.folder(actual))))
