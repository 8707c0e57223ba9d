"""Measures how the errors of right programs move between real releases of IREE and JAX.

The factor by which an error may grow against a baseline should part a change in the order of a sum
from a change in its precision.
"""

from pathlib import Path

from benchmarks import verdicts
from farm.runs.results import Result

# For each target, its package and the releases that serve as baselines for the pinned one.
_RELEASES = {
    "iree-cpu": ("iree-base-compiler", ("3.2.0", "3.10.0")),
    "xla-cpu": ("jax", ("0.8.2", "0.9.0")),
}
_SIZE = 64


def measure(folder: Path, workers: int) -> None:
    for target, (package, releases) in _RELEASES.items():
        suite = verdicts.cases([_SIZE], [target])
        pinned = verdicts.run(folder, "pinned", suite, f"-j{workers}")
        for release in releases:
            named = f"{package}=={release}"
            old = verdicts.run(folder, "old", suite, f"-j{workers}", "--with", named)
            held = verdicts.run(folder, "held", suite, f"-j{workers}", "--baseline", "old")
            print(f"\nfrom {named}")
            _print_growths(_growths(old, pinned), held)


def _print_growths(growths: list[tuple[float, str]], held: list[Result]) -> None:
    red = {f"{wrong.name} of {result.id}" for result in held for wrong in result.wrong_outputs}
    print(f"{len(growths)} outputs, of which these grew more than twice over:")
    for growth, output in sorted(growths, reverse=True):
        if growth > 2:
            print(f"{growth:5.1f}x  {'red  ' if output in red else 'green'}  {output}", flush=True)


def _growths(before: list[Result], after: list[Result]) -> list[tuple[float, str]]:
    """Return the growth of each output's mean error, with the output's name."""
    earlier = {result.id: result.errors for result in before}
    growths = []
    for result in after:
        for name, error in result.errors.items():
            was = earlier[result.id].get(name)
            if was and error.is_of_the_same_output(was):
                growths.append((error.share / was.share, f"{name} of {result.id}"))
    return growths
