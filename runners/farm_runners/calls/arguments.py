"""Arguments that a function of the program gives: tensors, in containers and among constants.

The tensors are saved as any inputs are. What is around them is pickled, with a number in the place
of each, so that every step is given the very same constants.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from farm_runners import tensors
from farm_runners.calls import traits
from farm_runners.calls.traits import Traits
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.outcomes import Broken

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


def save(given: Any, name: str, call: Invocation, is_tensor: Callable[[Any], bool]) -> list[Any]:
    """Save what is around the tensors `given` by the function `name`, and return those."""
    if isinstance(given, Mapping):
        arguments: Arguments = (), dict(given)
    elif isinstance(given, tuple | list):
        arguments = tuple(given), {}
    elif is_tensor(given):
        arguments = (given,), {}
    else:
        raise Broken(
            f"`{name}` must return a tuple of arguments or a dict of keywords,"
            f" not a {type(given).__name__}"
        )
    try:
        layout, found = _pickled(arguments, is_tensor, pickle.Pickler)
    except _UNPICKLABLE:
        # Lambdas and jitted functions, which are among a model's static leaves, have no name to be
        # found by. A plain pickle comes first, since any Python can load it.
        from cloudpickle import Pickler

        try:
            layout, found = _pickled(arguments, is_tensor, Pickler)
        except _UNPICKLABLE as error:
            raise Broken(f"`{name}` gives a constant that cannot be pickled\n{error}") from error
    call.layout.parent.mkdir(parents=True, exist_ok=True)
    call.layout.write_bytes(layout)
    return found


def _pickled(
    arguments: Arguments, is_tensor: Callable[[Any], bool], pickler: Any
) -> tuple[bytes, list[Any]]:
    found: list[Any] = []

    class Numbering(pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            if not is_tensor(value):
                return None
            for number, other in enumerate(found):
                if value is other:
                    return number
            found.append(value)
            return len(found) - 1

    layout = io.BytesIO()
    Numbering(layout).dump(arguments)
    return layout.getvalue(), found


def save_tensors(call: Invocation, arrays: Iterable[Any], described: Sequence[Traits]) -> None:
    for at, array in enumerate(arrays):
        tensors.save(f"{call.folder()}/{at}.npy", array)
    traits.save(call.folder(), described)


def around(inputs: Sequence[Any], call: Invocation) -> Arguments:
    """Return a call's positional and keyword arguments, with `inputs` as their tensors."""
    if not call.layout.exists():
        return tuple(inputs), {}

    class Filling(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return inputs[number]

    arguments: Arguments = Filling(io.BytesIO(call.layout.read_bytes())).load()
    return arguments
