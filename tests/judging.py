"""Derives a program's bounds in this process, and compares outputs with them as a job would."""

import tempfile
from dataclasses import asdict

import jax
import numpy as np

from farm_runners import tensors
from farm_runners.calls.outputs import save_reference, save_remarks
from farm_runners.comparison.compare import compare
from farm_runners.frameworks import stablehlo
from farm_runners.protocol.outcomes import Stop
from farm_runners.references.evaluator import evaluation_of
from farm_runners.rounding import bounds
from farm_runners.rounding.stablehlo import outputs_of


def normal(shape, dtype="f32", seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return np.asarray(values).astype(tensors.numpy_dtype(dtype))


class Judge:
    """Holds the expected outputs and bounds of one program. Call it with outputs to judge."""

    def __init__(self, derive, expected, origin="own"):
        self._folder = tempfile.TemporaryDirectory()
        self.path, self.expected, self._origin = self._folder.name, expected, origin
        save_reference(f"{self.path}/expected", expected)
        bounds.save_all(f"{self.path}/bounds", lambda: [(f"{self.path}/bounds", derive())])

    @classmethod
    def of_jax(cls, function, *inputs, accuracy=None, reference=None, origin="other"):
        with jax.enable_x64():
            lowered = jax.jit(function).trace(*inputs).lower(lowering_platforms=("cpu",))
        module = stablehlo.parse_text(lowered.as_text())

        def derive():
            return outputs_of(module, "main", list(inputs), accuracy or {})

        if reference is not None:
            return cls(derive, reference, origin)
        evaluation = evaluation_of(module, "main", list(inputs))
        judge = cls(derive, evaluation.outputs)
        save_remarks(f"{judge.path}/expected", evaluation.remarks, evaluation.open_elements)
        return judge

    def __call__(self, *actual, tolerance=None, defaults=None, earlier=None):
        """Returns the outcome. Each output is first cast to its expected dtype."""
        cast = [np.asarray(x).astype(e.dtype) for x, e in zip(actual, self.expected, strict=True)]
        tensors.save_all(f"{self.path}/actual", cast)
        call = {name: f"{self.path}/{name}" for name in ("actual", "expected", "bounds")}
        call |= {"number": None, "tolerance": tolerance or {}, "origin": self._origin}
        errors = {name: asdict(error) for name, error in (earlier or {}).items()}
        try:
            return compare([call], defaults or {}, earlier=errors)
        except Stop as stop:
            return stop.outcome

    def passes(self, *actual):
        """Whether the outputs pass, under a bound that was really derived."""
        outcome = self(*actual)
        assert outcome.status != "broken" and not outcome.closeness.why_underived, outcome
        return outcome.status == "done"
