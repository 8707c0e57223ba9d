"""Rejects an operation whose result StableHLO's specification does not fix.

The evaluator itself says where it had to choose, as for a division by zero. This adds what it
settles by convention: overflow, inexact conversions, the sign of zero and the order of a sum.
"""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from farm_runners import tensors
from farm_runners.generation import exactness
from farm_runners.generation.exactness import Undefined, require
from farm_runners.numbers import DType, are_same, round_to, width
from farm_runners.references.evaluator.combining import Combiner
from farm_runners.references.evaluator.machine import Activation, Site, Trial
from farm_runners.references.evaluator.program import ValueType
from farm_runners.references.evaluator.rules import RULES
from farm_runners.tensors import Array

# Functions that are steep or undefined near zero, and have a branch cut in the complex plane.
_STEEP = {"sqrt", "rsqrt", "cbrt", "log", "log_plus_one", "power", "divide", "atan2"}
_APPROXIMATE = {
    *_STEEP,
    *("exponential", "exponential_minus_one", "logistic", "sine", "cosine", "tan", "tanh"),
    *("erf", "sinh", "cosh", "atan", "asinh", "fft", "cholesky", "triangular_solve"),
    *("batch_norm_inference", "batch_norm_training", "batch_norm_grad"),
}
# Those in which the last bit of a float operand can change the result by much.
_DECIDING = {
    *("compare", "sign", "floor", "ceil", "round_nearest_afz", "round_nearest_even"),
    *("remainder", "bitcast_convert", "reduce_precision", "top_k"),
}
_PRODUCTS = {"dot", "dot_general", "einsum", "convolution", "dynamic_conv"}
_NEED_FINITE = {
    *_APPROXIMATE,
    *_PRODUCTS,
    *("remainder", "bitcast_convert", "reduce_precision", "sort", "top_k", "complex"),
}
_MAY_OVERFLOW = {"add", "subtract", "multiply", "negate", "abs", "power"}
# Operations that combine elements by their last region, with the operands that hold the terms.
_COMBINING = {"reduce": (0, 1), "reduce_window": (0, 1), "scatter": (0, 2)}
_COMBINING |= {"select_and_scatter": (1, 2)}
_MOST_STEPS = 5000


def short_name(name: str) -> str:
    """Return an operation's name without its dialect."""
    return name.partition(".")[2] or name


@dataclass
class Definedness:
    """Checks one operation and all that runs in its regions, and notes what they do to floats.

    Unless it is strict, it only stops a loop that may never end.
    """

    is_strict: bool
    rounds: bool = False
    decides: bool = False
    steps: int = 0

    def __call__(self, site: Site, operands: list[Any], results: list[Any]) -> None:
        self.steps += 1
        require(self.steps <= _MOST_STEPS, "it runs for too long")
        node = site.node
        kinds = [*node.operand_types, *node.result_types]
        if not self.is_strict or not all(kind.is_tensor for kind in kinds):
            return
        name = short_name(node.name)
        results = [np.asarray(result) for result in results]
        require([x.size <= exactness.MOST_ELEMENTS for x in results], "a tensor is too large")
        if name in _COMBINING:
            _check_combining(name, site, operands)
        if operands and operands[0].dtype.kind in "fc":
            self._check_float_operands(name, site, operands)
        elif operands and operands[0].dtype.kind in "iu":
            _check_integers(name, site, operands)
        if name in ("convert", "iota", "dynamic_iota"):
            self._check_conversion(site, operands, results[0])
        elif name in _PRODUCTS or _accumulation(name, site):
            self._check_sum(name, site, operands, results[0])
        elif RULES[node.name].rounds or name == "bitcast_convert":
            for result, kind in zip(results, node.result_types, strict=True):
                if result.dtype.kind in "fc" and name not in _COMBINING:
                    self._check_float_result(name, site, result, kind.dtype)

    def _check_float_operands(self, name: str, site: Site, operands: list[Array]) -> None:
        first = operands[0]
        is_total_order = name == "compare" and site.get("compare_type") == "TOTALORDER"
        if name in _NEED_FINITE or is_total_order:
            require([np.isfinite(x).all() for x in operands], "an operand is not finite")
        if name in ("bitcast_convert", "top_k", "atan2") or is_total_order:
            require([x.all() for x in operands], "the sign of a zero would show")
        self.decides |= name in _DECIDING
        if name in _STEEP:
            argument = first + 1 if name == "log_plus_one" else first
            if name == "divide":
                argument = np.abs(operands[1])
            if argument.dtype.kind == "c":
                require(argument.imag != 0, "it is on a branch cut")
            self.decides |= argument.dtype.kind == "c" or bool((argument < 1 / 8).any())

    def _check_float_result(self, name: str, site: Site, result: Array, dtype: DType) -> None:
        is_complex = site.operand_dtype.kind == "c"
        if name in _NEED_FINITE or is_complex:
            require(np.isfinite(result), "a result is not finite")
        exactness.require_in_range(result, dtype)
        is_approximate = name in _APPROXIMATE or (is_complex and name in ("abs", "sign"))
        self.decides |= is_complex and name == "sign"
        if is_approximate or not exactness.is_unrounded(result, dtype):
            self._note_rounding(dtype)

    def _note_rounding(self, dtype: DType) -> None:
        require(width(dtype) > 8, "one rounding in so few bits leaves nothing to judge")
        self.rounds = True

    def _check_conversion(self, site: Site, operands: list[Array], result: Array) -> None:
        """The specification defines a conversion only if the new dtype holds the value."""
        if short_name(site.node.name) == "convert":
            source, source_dtype = operands[0], site.operand_dtype
        else:
            count = result.shape[site["iota_dimension"]]
            source, source_dtype = np.arange(count), np.dtype(int)
        target = tensors.kind(site.dtype)
        if source.dtype.kind in "fc":
            is_widening = target in "fc" and np.can_cast(source_dtype, site.dtype)
            self.decides |= not is_widening
        if target == "b":
            # Compilers disagree on whether an imaginary part makes a number true.
            require(source.dtype.kind != "c", "it is not specified for complex numbers")
        elif target in "iu" and source.dtype.kind in "iu":
            exactness.require_no_overflow(source.astype(object), site.dtype)
        elif target in "fc":
            if source.dtype.kind in "iu":
                result = source.astype(result.dtype)
            exactness.require_in_range(result, site.dtype)
            held = round_to(result, site.dtype)
            require(np.array_equal(held, result, equal_nan=True), "a conversion is inexact")
            require(target == "f" or np.isfinite(result), "a complex number is not finite")

    def _check_sum(self, name: str, site: Site, operands: list[Array], result: Array) -> None:
        """Check a sum or a product of many terms, which may be taken in any order."""
        kind = tensors.kind(site.dtype)
        is_widening = tensors.kind(site.operand_dtype) == kind
        require(is_widening and width(site.operand_dtype) <= width(site.dtype), "it narrows")
        if kind == "b":
            return
        places = _COMBINING.get(name, (0, 1))
        magnitudes = _with_magnitudes(site, operands, places, _accumulation(name, site))
        if kind in "iu":
            exactness.require_no_overflow(magnitudes, site.dtype)
            return
        exactness.require_in_range(result, site.dtype)
        exactness.require_in_range(magnitudes / 16, site.dtype)
        terms = [operands[at] for at in places]
        if _accumulation(name, site) == "multiply":
            require([(x % 1 == 0).all() for x in map(exactness.parts, terms)], "it may underflow")
        if not exactness.sums_exactly(terms, magnitudes, site.dtype):
            self._note_rounding(site.dtype)


def _accumulation(name: str, site: Site) -> str:
    """Return `add` or `multiply` if that is all that the operation combines elements by."""
    if name not in _COMBINING:
        return ""
    only = short_name(Combiner(site, site.bodies[-1]).only_operation())
    return only if only in ("add", "multiply") else ""


def _with_magnitudes(
    site: Site, operands: list[Array], places: tuple[int, ...], accumulation: str
) -> Array:
    """Evaluate a sum again in f64, on its terms' magnitudes. No partial sum can be larger."""
    least = 1 if accumulation == "multiply" else 0
    operands = list(operands)
    for at in places:
        sizes = np.abs(operands[at].astype(complex))
        operands[at] = np.asarray(np.maximum(sizes, least))
    wide = [ValueType(np.dtype(float), None)]
    bodies = [*site.bodies[:-1], *(replace(body, result_types=wide) for body in site.bodies[-1:])]
    node = replace(site.node, result_types=wide, bodies=bodies)
    unwatched = Activation(Trial(site.activation.trial.functions, 0), site.activation.values)
    (magnitudes,) = unwatched.apply(node, operands)
    return np.asarray(magnitudes)


def _check_integers(name: str, site: Site, operands: list[Array]) -> None:
    if name == "power":
        require((operands[1] >= 0) & (operands[1] <= 8), "an exponent is negative or large")
    if name in _MAY_OVERFLOW:
        unbounded = [x.astype(object) for x in operands]
        true_values = RULES[site.node.name].function(site, *unbounded)
        exactness.require_no_overflow(np.asarray(true_values, object), site.dtype)
    elif name.startswith("shift_"):
        require((operands[1] >= 0) & (operands[1] < width(site.dtype)), "it shifts too far")
    elif name == "remainder" and operands[0].dtype.kind == "i":
        is_least = operands[0] == ml_dtypes.iinfo(site.dtype).min
        require(~(is_least & (operands[1] == -1)), "an integer overflows")


def _check_combining(name: str, site: Site, operands: list[Array]) -> None:
    if name == "scatter":
        _check_windows(site, operands)
    elif name == "select_and_scatter":
        operand, _, padding = operands
        require(np.unique(operand).size == operand.size, "the choice among equals is open")
        # The specification pads with the initial value, and compilers leave the padding out.
        require((padding == 0) & (operand > 0), "the padding could be selected")
    else:
        half = len(operands) // 2
        inputs, initial = operands[:half], operands[half:]
        if half > 1:
            require([not np.isnan(x).any() for x in inputs], "a NaN makes the order matter")
        # An implementation may use the initial values any number of times, even none.
        combined = Combiner(site, site.bodies[0])(initial, inputs)
        require(are_same(combined, inputs), "an initial value is no identity")


def _check_windows(site: Site, operands: list[Array]) -> None:
    """Reject a window that is partly outside the operand. XLA drops all of such a one."""
    operand, indices, updates = operands[0], operands[len(operands) // 2], operands[-1]
    numbers = site["scatter_dimension_numbers"]
    dropped = numbers.inserted_window_dims + numbers.input_batching_dims
    windowed = [axis for axis in range(operand.ndim) if axis not in dropped]
    sizes = dict(zip(windowed, numbers.update_window_dims, strict=True))
    if numbers.index_vector_dim == indices.ndim:
        indices = indices[..., None]
    vectors = np.moveaxis(indices, numbers.index_vector_dim, 0).astype(float)
    for starts, axis in zip(vectors, numbers.scattered_dims_to_operand_dims, strict=True):
        if axis in sizes:
            ends = starts + updates.shape[sizes[axis]]
            size = operand.shape[axis]
            if (((starts < 0) & (ends > 0)) | ((starts < size) & (ends > size))).any():
                raise Undefined("a window is partly out of bounds")
