"""Measures how the errors of right programs move between real releases of IREE and JAX.

The factor by which an error may grow against a baseline must lie above what this finds.
"""

import itertools
from pathlib import Path

from benchmarks import verdicts
from farm.runs.results import Result

# For each target, its package and the releases before the pinned one, oldest first.
_RELEASES = {
    "iree-cpu": ("iree-base-compiler", ("3.2.0", "3.6.0", "3.10.0")),
    "xla-cpu": ("jax", ("0.6.2", "0.8.2")),
}
_SIZE = 64


def measure(folder: Path, workers: int) -> None:
    for target, (package, releases) in _RELEASES.items():
        suite = verdicts.cases([_SIZE], [target])
        options = {release: ["--with", f"{package}=={release}"] for release in releases}
        options["pinned"] = []
        runs = {
            release: verdicts.run(folder, f"{package}-{release}", suite, "-j", str(workers), *words)
            for release, words in options.items()
        }
        for (old, before), (new, after) in itertools.combinations(runs.items(), 2):
            growths = sorted(_growths(before, after))
            largest, where = growths[-1]
            over = {factor: sum(growth > factor for growth, _ in growths) for factor in (1.5, 2, 4)}
            print(f"{package} {old} -> {new}: {len(growths)} outputs; grew past {over}")
            print(
                f"  most, {largest:.2f}x: {where}; fell most, {1 / growths[0][0]:.2f}x", flush=True
            )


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
