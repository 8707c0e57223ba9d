"""The evaluator on what JAX emits: linear algebra, dynamic shapes and sharding."""

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

from farm_runners.frameworks import stablehlo
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator import evaluation_of

MESH = AbstractMesh((2, 2), ("a", "b"))


def evaluation(function, *inputs):
    text = jax.jit(function).trace(*inputs).lower(lowering_platforms=("cpu",)).as_text()
    return evaluation_of(stablehlo.parse_text(text), "main", list(inputs))


def evaluate(function, *inputs):
    found = evaluation(function, *inputs)
    assert not found.remarks.open_points
    return found.outputs


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture(params=[np.float32, np.complex64])
def matrices(request):
    real, imag = np.random.default_rng(0).normal(size=(2, 2, 4, 4))
    return (real + 1j * imag if request.param is np.complex64 else real).astype(request.param)


def test_factors_multiply_to_their_matrix(matrices):
    def products(a):
        hermitian = a @ a.conj().mT
        lower = jnp.linalg.cholesky(hermitian)
        q, r = jnp.linalg.qr(a)
        u, s, vt = jnp.linalg.svd(a)
        w, v = jnp.linalg.eigh(hermitian)
        return (
            (q @ r, u * s[:, None] @ vt, a @ jnp.linalg.solve(a, a)),
            (lower @ lower.conj().mT, v * w[:, None] @ v.conj().mT),
            jnp.sort(abs(jnp.linalg.eigvals(a))).prod(-1),
        )

    *found, determinant = evaluate(products, matrices)
    for product in found[:3]:
        assert_close(product, matrices)
    for product in found[3:]:
        assert_close(product, matrices @ matrices.conj().mT)
    assert_close(determinant, abs(np.linalg.det(matrices)))


def test_a_tridiagonal_solve(matrices):
    a, b = np.triu(np.tril(matrices[0], 1), -1), matrices[1]
    bands = [np.pad(np.diag(a, -1), (1, 0)), np.diag(a), np.pad(np.diag(a, 1), (0, 1))]
    assert_close(a @ evaluate(lax.linalg.tridiagonal_solve, *bands, b)[0], b)


def test_an_arbitrary_sign_is_left_open_and_its_value_is_not(matrices):
    values, vectors = evaluation(jnp.linalg.eigh, matrices).open_elements
    assert vectors.all() and not values.any()
    u, values, vt = evaluation(jnp.linalg.svd, matrices).open_elements
    assert u.all() and vt.all() and not values.any()


def test_an_unstable_sorts_ties_leave_all_that_they_order_open():
    def by_keys(keys, values):
        return lax.sort((keys, values), num_keys=1, is_stable=False)

    keys, values = evaluation(by_keys, np.zeros(3, "i4"), np.arange(3, dtype="i4")).open_elements
    assert values.all() and not keys.any()


def test_an_operation_that_it_lacks_is_run_alone_by_xla():
    x = np.float32([3, 9, 1, 7])
    found = evaluation(lambda x: lax.approx_max_k(x * 2, 2)[0] + 1, x)
    assert (found.outputs[0].tolist(), found.remarks.fallbacks) == ([19, 15], ["@ApproxTopK"])


def test_the_eigenvalues_of_an_empty_matrix_are_empty():
    (values,) = evaluation(jnp.linalg.eigvals, np.zeros((0, 0), np.float32)).outputs
    assert (values.shape, values.dtype) == ((0,), np.complex64)


def test_a_singular_system_has_no_one_solution():
    found = evaluation(jnp.linalg.inv, np.ones((2, 2), np.float32))
    assert "singular system" in found.remarks.open_points[0]


def test_one_export_serves_every_size_that_its_assertions_allow():
    def function(x):
        flat = jnp.pad(x, 1).reshape(-1)[1:]
        return jnp.cumsum(flat + jnp.arange(flat.size)), lax.top_k(x, x.shape[1])[0], x[::-1, :1]

    shape = jax.export.symbolic_shape("n, n")
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(shape, np.int32))
    module = stablehlo.parse_text(exported.mlir_module())
    for size in (1, 3):
        x = np.arange(size * size, dtype=np.int32).reshape(size, size)
        flat = np.pad(x, 1).ravel()[1:]
        expected = [np.cumsum(flat + np.arange(flat.size)), x[:, ::-1], x[::-1, :1]]
        assert [y.tolist() for y in evaluation_of(module, "main", [x]).outputs] == [
            y.tolist() for y in expected
        ]
    with pytest.raises(Broken, match=r"(?s)shape assertion.*\(= 3\)"):
        evaluation_of(module, "main", [np.zeros((2, 3), np.int32)])


def on_each_device(function, out_specs):
    def sharded(x):
        x = lax.with_sharding_constraint(x, NamedSharding(MESH, P("b")))
        specs = {"in_specs": P("a", "b"), "out_specs": out_specs}
        return jax.shard_map(function, mesh=MESH, check_vma=False, **specs)(x)

    return evaluate(sharded, np.arange(8, dtype=np.int32).reshape(2, 4))[0].tolist()


# The devices hold [[0, 1]] and [[2, 3]], over [[4, 5]] and [[6, 7]].
@pytest.mark.parametrize(
    ("function", "out_specs", "expected"),
    [
        (lambda x: x, P(None, ("b", "a")), [[0, 1, 4, 5, 2, 3, 6, 7]]),
        (lambda x: x * lax.axis_index("b"), P("a", "b"), [[0, 0, 2, 3], [0, 0, 6, 7]]),
        (lambda x: lax.psum(x, "a"), P(None, "b"), [[4, 6, 8, 10]]),
        (lambda x: lax.all_gather(x[0], "b"), P("a"), [[0, 1], [2, 3], [4, 5], [6, 7]]),
        (lambda x: lax.ppermute(x, "a", [(0, 1)]), P("a", "b"), [[0, 0, 0, 0], [0, 1, 2, 3]]),
        (lambda x: lax.psum_scatter(x[0], "b", tiled=True), P(("a", "b")), [2, 4, 10, 12]),
        (lambda x: lax.all_to_all(x[0], "b", 0, 0), P(("a", "b")), [0, 2, 1, 3, 4, 6, 5, 7]),
    ],
)
def test_a_manual_computation(function, out_specs, expected):
    assert on_each_device(function, out_specs) == expected


def test_devices_that_disagree_are_refused():
    with pytest.raises(Broken, match="said to be replicated"):
        on_each_device(lambda x: x, P("a"))

    def only_some_sum(x):
        return lax.cond(x[0, 0] > 0, lambda: lax.psum(x, "a"), lambda: x)

    with pytest.raises(Broken, match="different collective operations"):
        on_each_device(only_some_sum, P("a", "b"))
