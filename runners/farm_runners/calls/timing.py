"""Times one run of a loaded program, for `farm bench`."""

import gc
from collections.abc import Callable
from time import perf_counter

_WARM_UP_SECONDS = 0.005
_SECONDS = 0.01
_LEAST_RUNS = 5


def seconds_of(run: Callable[[], object]) -> float:
    """Return the seconds that one call of `run` takes. It must wait until the device is done."""
    gc.collect(0)
    _repeat(run, _WARM_UP_SECONDS, 2)
    taken = sorted(_repeat(run, _SECONDS, _LEAST_RUNS))
    # Noise only ever adds time, so take the lower quartile.
    return taken[len(taken) // 4]


def _repeat(run: Callable[[], object], seconds: float, least: int) -> list[float]:
    """Time calls of `run`, for at least `seconds` and at least `least` times."""
    taken: list[float] = []
    end = perf_counter() + seconds
    while (started := perf_counter()) < end or len(taken) < least:
        run()
        taken.append(perf_counter() - started)
    return taken
