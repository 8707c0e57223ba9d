"""The reference that a suite writes as a NumPy function."""

from farm_runners import tensors
from farm_runners.programs import load_entry


def evaluate(program: str, entry: str, seed: int, output: str) -> None:
    function = load_entry(program, entry, seed)
    tensors.save_reference(output, tensors.flatten(function(*tensors.load_inputs())))
