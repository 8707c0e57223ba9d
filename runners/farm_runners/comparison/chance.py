"""How far chance alone can take an error beyond what a few samples of it showed."""

import math

_RISK = 1e-3


def student_limit(samples: float, risk: float) -> float:
    """Return the multiple of some samples' root mean square that another exceeds with this risk.

    This is an upper limit on the quantile of Student's t, and needs no SciPy.
    """
    return math.sqrt(samples * (risk ** (-2 / samples) - 1))


def luck(independent: float, runs: int = 1) -> float:
    """Return the factor by which one run's mean error may exceed the mean of some other runs'.

    It is large for one error, and falls to 1 for many `independent` ones.
    """
    return 1 + student_limit(independent * runs, _RISK) / math.sqrt(independent)
