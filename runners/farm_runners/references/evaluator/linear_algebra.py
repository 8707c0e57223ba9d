"""Factorisations and solvers: StableHLO's own, and the LAPACK calls that JAX emits for the CPU.

A LAPACK call is evaluated by the double-precision routine of that name, one matrix at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from farm_runners.numbers import carrier
from farm_runners.references.evaluator.machine import Site
from farm_runners.references.evaluator.rules import computes
from farm_runners.tensors import Array

_PerMatrix = Callable[..., Sequence[Any]]


def _batched(*names: str, core_rank: int = 2) -> Callable[[_PerMatrix], _PerMatrix]:
    """Register a function of one matrix as an operation on a batch of them.

    `core_rank` is the rank that the first operand has without its batch dimensions.
    """

    def register(function: _PerMatrix) -> _PerMatrix:
        def over_batch(site: Site, *operands: Array) -> list[Array]:
            if not operands[0].size:
                return _of_nothing(site)
            batch = operands[0].shape[:-core_rank]
            each = [function(site, *(x[at] for x in operands)) for at in np.ndindex(batch)]
            stacks = [np.array(results) for results in zip(*each, strict=True)]
            return [stack.reshape(batch + stack.shape[1:]) for stack in stacks]

        computes(*names)(over_batch)
        return function

    return register


def _of_nothing(site: Site) -> list[Array]:
    """Return the results for an empty operand. All are empty but LAPACK's status, which is 0."""
    results = []
    for kind in site.node.result_types:
        shape = [size for size in kind.shape or () if size is not None]
        if tuple(shape) != kind.shape or (0 not in shape and kind.dtype.kind != "i"):
            raise site.refuse("its operand is empty")
        results.append(np.zeros(shape, carrier(kind.dtype)))
    return results


def _lapack(real: str, complex_name: str = "") -> list[str]:
    """Name the custom calls for a routine, in its four precisions."""
    complex_name = complex_name or real
    routines = (f"s{real}", f"d{real}", f"c{complex_name}", f"z{complex_name}")
    return [f"@lapack_{routine}_ffi" for routine in routines]


def _routine(name: str, operand: Array) -> Any:
    return scipy.linalg.get_lapack_funcs(name, (operand,))


def _letter(site: Site, name: str) -> str:
    """Return one of LAPACK's one-letter options."""
    return chr(site["mhlo.backend_config"][name])


def _scratch(site: Site, shape: Sequence[int | None] | None, result: int) -> Array:
    """Return a result in which LAPACK leaves nothing of use."""
    anything = np.zeros([size or 0 for size in shape or ()])
    return site.leave_open(True, anything, f"what its result {result} holds", result)


def _phases(site: Site, count: int, like: Array) -> Array:
    """Return a factor for each of some unit vectors, which are defined only up to one."""
    way = site.choose("the sign of each vector")
    if way == 2:
        turn = 1j if like.dtype.kind == "c" else -1
        return np.where(np.arange(count) % 2, 1, turn)
    return np.full(count, -1 if way else 1)


def _check_finite(site: Site, matrix: Array) -> None:
    if not np.isfinite(matrix).all():
        raise site.refuse("it is not defined for a matrix with an infinity or a NaN")


@_batched("stablehlo.cholesky")
def cholesky(site: Site, a: Array) -> list[Array]:
    lower = site.get("lower", False)
    factor, info = _routine("potrf", a)(a, lower=lower)
    if info:
        raise site.refuse("it is undefined for a matrix that is not positive definite")
    above = ~np.tri(len(a), dtype=bool)
    return [site.leave_open(above if lower else above.T, factor, "the other triangle")]


@_batched("stablehlo.triangular_solve")
def triangular_solve(site: Site, a: Array, b: Array) -> list[Array]:
    transposing = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT").index(site["transpose_a"])
    return [
        _solve(site, a, b, site["left_side"], site["lower"], transposing, site["unit_diagonal"])
    ]


@_batched(*_lapack("trsm"))
def trsm(site: Site, a: Array, b: Array) -> list[Array]:
    is_left, is_lower = _letter(site, "side") == "L", _letter(site, "uplo") == "L"
    transposing = "NTC".index(_letter(site, "trans_x"))
    return [_solve(site, a, b, is_left, is_lower, transposing, _letter(site, "diag") == "U")]


def _solve(
    site: Site, a: Array, b: Array, left: bool, lower: bool, transposing: int, unit: bool
) -> Array:
    if not b.size:
        return b
    solve = scipy.linalg.get_blas_funcs("trsm", (a,))
    solution = solve(1, a, b, side=not left, lower=lower, trans_a=transposing, diag=unit)
    is_singular = not unit and not a.diagonal().all()
    return site.leave_open(is_singular, solution, "the solution of a singular system")


@_batched(*_lapack("potrf"))
def potrf(site: Site, a: Array) -> Any:
    return _routine("potrf", a)(a, lower=_letter(site, "uplo") == "L", clean=False)


@_batched(*_lapack("getrf"))
def getrf(site: Site, a: Array) -> list[Array]:
    factors, pivots, info = _routine("getrf", a)(a)
    return [factors, pivots + 1, info]  # SciPy counts from 0, and LAPACK from 1


@_batched(*_lapack("geqrf"))
def geqrf(site: Site, a: Array) -> Any:
    return _routine("geqrf", a)(a)[:2]


@_batched(*_lapack("geqp3"))
def geqp3(site: Site, a: Array, fixed_columns: Array) -> Any:
    if fixed_columns.any():
        raise site.refuse("it fixes the places of some columns")
    return _routine("geqp3", a)(a)[:3]


@_batched(*_lapack("orgqr", "ungqr"))
def orgqr(site: Site, a: Array, scales: Array) -> list[Array]:
    return [_reflect(a, scales, np.eye(*a.shape))]


@_batched(*_lapack("ormqr", "unmqr"))
def ormqr(site: Site, a: Array, scales: Array, c: Array) -> list[Array]:
    options = site["mhlo.backend_config"]
    q = _reflect(a, scales, np.eye(len(a)))
    if options["transpose"]:
        q = q.conj().T
    return [q @ c if options["left"] else c @ q]


def _reflect(a: Array, scales: Array, matrix: Array) -> Array:
    """Multiply a matrix by the Householder reflections that lie under the diagonal of `a`."""
    vectors = np.tril(a, -1) + np.eye(*a.shape)
    for at in reversed(range(len(scales))):
        vector = vectors[:, at]
        matrix = matrix - scales[at] * np.outer(vector, vector.conj() @ matrix)
    return matrix


@_batched(*_lapack("gehrd"))
def gehrd(site: Site, a: Array) -> Any:
    options = site["mhlo.backend_config"]
    if len(a) == 1:  # SciPy cannot return an empty list of reflections
        return [a, np.zeros(0), 0]
    return _routine("gehrd", a)(a, lo=options["low"] - 1, hi=options["high"] - 1)


@_batched(*_lapack("sytrd", "hetrd"))
def sytrd(site: Site, a: Array) -> Any:
    name = "hetrd" if a.dtype.kind == "c" else "sytrd"
    return _routine(name, a)(a, lower=_letter(site, "uplo") == "L")


@_batched(*_lapack("gtsv"), core_rank=1)
def gtsv(site: Site, below: Array, diagonal: Array, above: Array, b: Array) -> list[Any]:
    scratch = [_scratch(site, diagonal.shape, result) for result in range(3)]
    if len(diagonal) == 1:  # SciPy cannot take an empty diagonal
        return [*scratch, b / diagonal[0], int(diagonal[0] == 0)]
    *_, solution, info = _routine("gtsv", b)(below[1:], diagonal, above[:-1], b)
    return [*scratch, solution, info]


@_batched(*_lapack("syevd", "heevd"))
def syevd(site: Site, a: Array) -> list[Any]:
    _check_finite(site, a)
    values, vectors = scipy.linalg.eigh(a, lower=_letter(site, "uplo") == "L", driver="evd")
    if _letter(site, "mode") == "N":
        return [_scratch(site, a.shape, 0), values, 0]
    return [vectors * _phases(site, len(a), a), values, 0]


@_batched(*_lapack("gesdd"), *_lapack("gesvd"))
def gesdd(site: Site, a: Array) -> list[Any]:
    _check_finite(site, a)
    mode = _letter(site, "mode")
    u, values, vt = scipy.linalg.svd(a, full_matrices=mode == "A")
    if mode == "N":
        declared = [kind.shape or () for kind in site.node.result_types]
        u, vt = _scratch(site, declared[2][-2:], 2), _scratch(site, declared[3][-2:], 3)
    else:
        u = u * _phases(site, u.shape[1], a)
        vt = vt * _phases(site, len(vt), a).conj()[:, None]
    return [_scratch(site, a.shape, 0), values, u, vt, 0]
