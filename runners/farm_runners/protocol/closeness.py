"""How close a job's outputs came to their bounds, and what those bounds were."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

# Where a float's bound came from: the program, a case or a config, or the farm's fixed table.
BoundKind = Literal["derived", "written", "table"]

# Against a baseline, an output's mean error may grow by this factor. docs/bounds.md says why.
MOST_GROWTH = 4

# For a float that has no derived bound and no written one. `atol` is for outputs as large as 1.
TABLE: dict[str, dict[str, Any]] = {
    "f16": {"rtol": 2e-3, "atol": 1e-3},
    "bf16": {"rtol": 1.6e-2, "atol": 8e-3},
    "f32": {"rtol": 1e-5, "atol": 1e-5},
    "f64": {"rtol": 1e-10, "atol": 1e-12},
    "complex64": {"rtol": 1e-5, "atol": 1e-5},
    "complex128": {"rtol": 1e-10, "atol": 1e-12},
}


@dataclass(frozen=True, slots=True)
class MeanError:
    """The mean error of an output that has a derived bound. A later run is held to it."""

    share: float  # of each element's bound
    size: float  # the mean magnitude of the true values
    bound: float  # the mean bound

    def is_of_the_same_output(self, other: Self) -> bool:
        """Whether both measure the same true values, under nearly the same bounds."""
        is_same_size = math.isclose(self.size, other.size, rel_tol=1e-5)
        return is_same_size and math.isclose(self.bound, other.bound, rel_tol=0.3)


@dataclass(frozen=True, slots=True)
class Closeness:
    """What a comparison measured, whether or not the outputs were right."""

    margin: float = 0  # the largest error, as a share of its bound
    unjudged: int = 0  # elements that rounding, or the specification, leaves open
    bound: BoundKind | None = None  # the weakest kind among the floats, if there are any
    bound_width: float | None = None  # a mean bound over a mean value, for the widest output
    why_underived: str | None = None
    fallbacks: tuple[str, ...] = ()  # what the evaluator left to another
    errors: dict[str, MeanError] = field(default_factory=dict)  # by output

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        errors = {name: MeanError(**error) for name, error in data["errors"].items()}
        return replace(cls(**data), errors=errors, fallbacks=tuple(data["fallbacks"]))
