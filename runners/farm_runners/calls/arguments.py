"""Arguments that a function of the program gives: tensors, in containers and among constants.

The tensors are saved as any inputs are. What is around them is pickled, with a number in the place
of each, so that every step is given the very same constants.
"""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from farm_runners import tensors
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def save(
    given: Any, name: str, call: Invocation, kinds: tuple[type, ...], to_numpy: Callable[[Any], Any]
) -> None:
    """Save the arguments `given` by the function `name`. `kinds` are the types of tensor."""
    if isinstance(given, Mapping):
        arguments: Arguments = (), dict(given)
    elif isinstance(given, tuple | list):
        arguments = tuple(given), {}
    elif isinstance(given, kinds[0]):
        arguments = (given,), {}
    else:
        raise Broken(
            f"`{name}` must return a tuple of arguments or a dict of keywords,"
            f" not a {type(given).__name__}"
        )
    found: list[Any] = []

    class Numbering(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, kinds):
                return None
            for number, other in enumerate(found):
                if value is other:
                    return number
            found.append(value)
            return len(found) - 1

    layout = io.BytesIO()
    try:
        Numbering(layout).dump(arguments)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise Broken(f"`{name}` gives a constant that cannot be pickled\n{error}") from error
    tensors.save_all(call.folder(), map(to_numpy, found))
    call.layout.write_bytes(layout.getvalue())


def around(inputs: Sequence[Any], call: Invocation) -> Arguments:
    """Return a call's positional and keyword arguments, with `inputs` as their tensors."""
    if not call.layout.exists():
        return tuple(inputs), {}

    class Filling(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return inputs[number]

    arguments: Arguments = Filling(io.BytesIO(call.layout.read_bytes())).load()
    return arguments
