"""Derives the bounds of a PyTorch program, by shadowing each operation as it runs eagerly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.frameworks.torch_programs import load_calls
from farm_runners.numbers import DType, carrier
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.rounding import bounds, floats
from farm_runners.rounding.choices import Comparing, Threshold
from farm_runners.rounding.ensemble import Ensemble, Underivable
from farm_runners.rounding.models import EXACT, Accuracy, ErrorModel, Rounding
from farm_runners.rounding.shaker import Shaker
from farm_runners.rounding.torch_calls import AtenCall, tensors_in
from farm_runners.rounding.torch_models import (
    Arguments,
    decomposition_of,
    model_of,
    name_of,
    opaque,
)
from farm_runners.rounding.torch_shadows import Shadows, dtype_of

# These make a tensor of given values, and look at no other tensor's.
_FACTORIES = ("empty", "empty_strided", "zeros", "ones", "full", "scalar_tensor", "eye")
_CONVERSIONS = ("_to_copy", "copy")


def derive(
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    accuracy: Accuracy,
    output: str,
    **modes: bool,
) -> None:
    def each_call(records_gradients: bool) -> Iterator[tuple[str, bounds.Outputs]]:
        shadowing = Shadowing(Shaker(accuracy))
        for module in load_calls(program, entry, seed, Invocation.all_from(calls), **modes):
            module.function = partial(shadowing.call, module.function)
            module.differentiate = partial(shadowing.call, module.differentiate)
            with torch.set_grad_enabled(records_gradients):
                named, changed = module.watched(module.inputs())
            outputs = [*(value for _, value in named), *changed.values()]
            yield module.call.folder(output), [shadowing.output(value) for value in outputs]

    def in_little_memory() -> Iterator[tuple[str, bounds.Outputs]]:
        """Autograd would keep every run of every layer, so it is on only for a program's sake."""
        try:
            yield from each_call(records_gradients=False)
        except RuntimeError:
            yield from each_call(records_gradients=True)

    torch.backends.mha.set_fastpath_enabled(False)  # that is one opaque kernel
    bounds.save_all(output, in_little_memory)


class Shadowing(TorchDispatchMode):  # type: ignore[misc]
    """Runs each operation as usual, and again in f64 for the runs that shadow its tensors."""

    def __init__(self, shaker: Shaker) -> None:
        super().__init__()
        self._shaker = shaker
        self._shadows = Shadows(shaker)
        self._decomposing: list[Any] = []
        self._precision: DType | None = None  # of the operation that is being taken apart

    def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        with self:
            return function(*args, **keywords)

    def output(self, value: Any) -> tuple[Ensemble, DType]:
        if isinstance(value, torch.Tensor):
            return self._shadows.read(value), dtype_of(value)
        return self._shaker.given(np.asarray(value)), np.asarray(value).dtype

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if operation.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            # Within a decomposition, torch leaves even `to` and `reshape` whole.
            with self:
                return operation.decompose(*args, **keywords)
        if _computes_nothing(operation):
            return operation(*args, **keywords)
        names = (argument.name for argument in operation._schema.arguments)
        arguments = dict(zip(names, args, strict=False)) | keywords
        model = model_of(operation, arguments)
        if name_of(operation) in _CONVERSIONS:
            model = _of_conversion(arguments)
        if _is_random(operation):
            return self._draw(operation, args, keywords, arguments)
        if model is None and operation not in self._decomposing:
            decomposition = decomposition_of(operation, arguments)
            if decomposition:
                with self._taking_apart(operation, tensors_in(args)), self:
                    result = decomposition(*args, **keywords)
                if result is not NotImplemented:
                    return result
        return self._shadow(
            operation, args, keywords, arguments, model or opaque(operation, arguments)
        )

    @contextmanager
    def _taking_apart(self, operation: Any, given: list[Any]) -> Iterator[None]:
        """Torch's decompositions compute half precision in f32, and a compiler's need not."""
        outer = self._precision
        halves = [x for x in given if x.is_floating_point() and x.itemsize == 2]
        if halves and outer is None:
            self._precision = dtype_of(halves[0])
        self._decomposing.append(operation)
        try:
            yield
        finally:
            self._decomposing.pop()
            self._precision = outer

    def _draw(self, operation: Any, args: Any, keywords: Any, arguments: Arguments) -> Any:
        """Random numbers are those that eager torch draws, and have no error."""
        written = _written_by(operation, arguments)
        read = [
            x
            for x in tensors_in([args, list(keywords.values())])
            if not any(x is y for y in written)
        ]
        if any(map(self._shadows.has, read)) and not name_of(operation).endswith("_like"):
            raise Underivable(f"`{operation}` draws random numbers from rounded values")
        result = operation(*args, **keywords)
        for tensor in filter(self._shadows.has, written):
            self._shadows.write(tensor, self._shaker.given(to_numpy(tensor).copy()))
        return result

    def _shadow(
        self, operation: Any, args: Any, keywords: Any, arguments: Arguments, model: ErrorModel
    ) -> Any:
        call = AtenCall(operation, args, keywords, _written_by(operation, arguments))
        before = {id(x): _copy_of(self._shadows.read(x)) for x in call.written}
        result = call.run()
        is_shadowed = any(map(self._shadows.has, tensors_in(call.leaves)))
        if is_shadowed and not call.written and not tensors_in(result):
            raise Underivable(f"`{operation}` takes a rounded value into Python")
        if not call.results or not (is_shadowed or _may_round(model, call)):
            return result

        dtypes = [self._declared(x) for x in call.results]
        operands = {}
        for at, leaf in enumerate(call.leaves):
            if isinstance(leaf, torch.Tensor):
                operands[at] = before.get(id(leaf)) or self._shadows.read(leaf)
            elif _is_number_operand(operation, model, leaf, at):
                operands[at] = Ensemble(np.asarray(leaf + 0.0))
        if model is EXACT or torch.Tag.pointwise in operation.tags:
            dtype = dtypes[0]
            if isinstance(model, Comparing):
                dtype = dtype_of(torch.empty(0, dtype=torch.result_type(*args[:2])))
            operands = {at: self._as(dtype, call.leaves[at], x) for at, x in operands.items()}
        with call.in_f64(list(operands), dtypes) as function:
            values = self._shaker.apply(model, function, list(operands.values()), dtypes)
        for tensor, value in zip(call.results, values, strict=True):
            if value.runs or self._shadows.has(tensor) or not _is_true(tensor, value):
                self._shadows.write(tensor, value)
        return result

    def _declared(self, tensor: Any) -> DType:
        if self._precision is not None and tensor.dtype == torch.float32:
            return self._precision
        return dtype_of(tensor)

    def _as(self, dtype: DType, leaf: Any, value: Ensemble) -> Ensemble:
        """Return an operand as torch converts it to the dtype that its operation computes in."""
        if not value.is_float or carrier(dtype).kind not in "fc":
            return value
        if isinstance(leaf, torch.Tensor) and floats.holds(dtype, self._declared(leaf)):
            return value
        if not isinstance(leaf, torch.Tensor) and floats.is_held_by(value.truth, dtype):
            return value
        if value.truth.dtype.kind == "f":
            dtype = np.empty(0, dtype).real.dtype
        return self._shaker.rounded(value, dtype)


def _computes_nothing(operation: Any) -> bool:
    """Whether an operation only makes a view, or a tensor whose values it is told."""
    if operation.is_view or torch.Tag.inplace_view in operation.tags:
        return True
    name = name_of(operation).removeprefix("new_").removesuffix("_like")
    return name in _FACTORIES or name == "_unsafe_view"


def _is_random(operation: Any) -> bool:
    is_attention = "attention" in name_of(operation)  # for its dropout, which the CPU's lacks
    return torch.Tag.nondeterministic_seeded in operation.tags and not is_attention


def _of_conversion(arguments: Arguments) -> ErrorModel:
    source = arguments["src" if "src" in arguments else "self"]
    target = arguments.get("dtype") or arguments["self"].dtype
    if _is_float(source.dtype) == _is_float(target):
        return EXACT  # a float is rounded as any operand is that its result cannot hold
    return Rounding() if _is_float(target) else Threshold()


def _may_round(model: ErrorModel, call: AtenCall) -> bool:
    """Whether an operation on values with no error could give one."""
    kinds = {x.dtype for x in [*tensors_in(call.leaves), *call.results] if _is_float(x.dtype)}
    if model is EXACT:
        return len(kinds) > 1
    return bool(kinds)


def _is_number_operand(operation: Any, model: ErrorModel, leaf: Any, at: int) -> bool:
    """Whether a Python number is a value that is computed with, and no size or setting."""
    if isinstance(model, Comparing):
        return at == 1
    is_elementwise = model is EXACT or torch.Tag.pointwise in operation.tags
    return isinstance(leaf, float | complex) and is_elementwise and "upsample" not in str(operation)


def _is_float(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _is_true(tensor: Any, value: Ensemble) -> bool:
    """Whether eager torch's own result is the true one, and so needs no shadow."""
    own = to_numpy(tensor).astype(value.truth.dtype, copy=False)
    return np.array_equal(own, value.truth, equal_nan=value.is_float)


def _written_by(operation: Any, arguments: Arguments) -> list[Any]:
    names = [each.name for each in operation._schema.arguments if each.is_write]
    return tensors_in([arguments.get(name) for name in names])


def _copy_of(value: Ensemble) -> Ensemble:
    """Return a value that a write to its tensor will not change."""
    return Ensemble(value.truth.copy(), value.runs, value.roundings)
