"""The reference that a suite writes as a NumPy function."""

from farm_runners import arguments, programs, tensors
from farm_runners.invocations import Invocation


def evaluate(
    program: str, entry: str, seed: int, output: str, calls: list[tuple[int, str]] | None = None
) -> None:
    """It is loaded once for all its `calls`, so that it can have a state as the program has."""
    module = programs.load(program, seed)
    for call in [Invocation(name, at) for at, name in calls or ()] or [Invocation(entry)]:
        function = programs.function(module, call.entry if hasattr(module, call.entry) else entry)
        positional, keywords = arguments.around(call.inputs(), call)
        tensors.save_result(call.folder(output), function(*positional, **keywords))
