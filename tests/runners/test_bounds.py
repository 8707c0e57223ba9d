"""Derived bounds: what a right compiler may give passes, and what only a wrong one would fails."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from farm_runners import tensors
from judging import Judge, normal

FLOATS = ["f16", "bf16", "f32", "f64"]


def up(x, steps):
    """Moves floats away from zero by this many steps of their dtype."""
    return (tensors.bits(x) + steps).astype(f"u{x.itemsize}").view(x.dtype)


def in_sequence(x):
    return np.add.accumulate(x, axis=-1)[..., -1]


def in_lanes(x, lanes=4):
    return in_sequence(in_sequence(x.reshape(*x.shape[:-1], -1, lanes).swapaxes(-1, -2)))


def row_sums(x):
    return lax.reduce(x, np.zeros((), x.dtype), lax.add, [1])


TERMS = {
    "mixed": lambda x: x,
    "positive": np.abs,
    "all alike": lambda x: np.full_like(x, 0.1),
    "two values": lambda x: np.where(x > 0, 0.1, 0.3),
    "alternating": lambda x: np.abs(x) * (-1) ** np.arange(x.shape[1]),
    "cancelling late": np.sort,
    "one large": lambda x: -np.sort(-np.exp(4 * x - 8)),
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_any_order_of_summation_passes(terms, dtype):
    count = 256 if dtype.endswith("16") else 16384
    x = TERMS[terms](normal((8, count), "f64")).astype(tensors.numpy_dtype(dtype))
    judge = Judge.of_jax(row_sums, x)
    for total in (in_sequence(x), in_sequence(x[:, ::-1]), in_lanes(x), x.astype(float).sum(1)):
        assert judge.passes(total)


@settings(max_examples=15)
@given(st.sampled_from(FLOATS), st.integers(1, 300), st.integers(0, 10**6))
def test_a_dot_passes_in_its_own_dtype_and_fails_without_a_part(dtype, count, seed):
    a, b = normal((12, 4 * count), dtype, seed), normal((4 * count, 12), dtype, seed + 1)
    judge = Judge.of_jax(jnp.matmul, a, b)
    products = a[:, None] * b.T
    assert judge.passes(in_sequence(products))
    assert not judge.passes(in_sequence(products[..., count:]))


def test_a_dot_that_stops_growing_passes():
    a = np.abs(normal((4, 4096), "bf16"))
    assert Judge.of_jax(lambda a: a @ a.T, a).passes(in_sequence(a[:, None] * a))


def test_a_fused_multiply_add_and_extra_precision_pass():
    x, y = normal(500), normal(500, seed=1)
    z = -x * y
    judge = Judge.of_jax(lambda x, y, z: x * y + z, x, y, z)
    assert judge.passes(np.zeros(500)) and judge.passes(x.astype(float) * y + z)
    judge = Judge.of_jax(lambda x: x.astype(jnp.bfloat16).astype(jnp.float32), x)
    assert judge.passes(x) and judge.passes(x.astype(jnp.bfloat16))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_one_operation_must_be_correctly_rounded(dtype):
    x = normal(200, dtype)
    judge = Judge.of_jax(lambda x: x * x, x)
    assert judge.passes(x * x) and not judge.passes(up(x * x, 1))


def test_exact_arithmetic_and_copies_allow_nothing():
    x = np.arange(12, dtype="f4").reshape(3, 4)
    judge = Judge.of_jax(lambda x: ((x + 1) @ x.T / 4, x.T), x)
    product = (x + 1) @ x.T / 4
    assert judge(product, x.T).closeness.bound_width == 0
    assert not judge.passes(up(product, 1), x.T) and not judge.passes(product, up(x, 1).T)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_an_outputs_size_does_not_matter(scale):
    x = normal(64) * np.float32(scale)
    judge = Judge.of_jax(lambda x: x * 1.5 + x, x)
    assert judge.passes(x * 2.5) and not judge.passes(x * np.float32(2.50002))


def test_a_small_error_that_every_element_has_is_seen():
    x = normal((64, 2048), "bf16")
    judge = Judge.of_jax(lambda x: jnp.exp(x) * x + x, x)
    wide = x.astype(float)
    outcome = judge((np.exp(wide) * wide + wide) * 1.03)
    assert outcome.status == "mismatch" and outcome.closeness.margin > 1
    a, b = normal((64, 256), "f16"), normal((256, 64), "f16", 1)
    noise = normal((64, 64), "f64", 2).clip(-1, 1) * 0.22
    outcome = Judge.of_jax(jnp.matmul, a, b)(a.astype(float) @ b + noise)
    assert "times what rounding explains" in outcome.message


def test_one_wrong_element_among_millions_is_seen():
    x = normal((2048, 2048), "bf16")
    judge = Judge.of_jax(lambda x: ((x + 1) * x + 2) * x + 3, x)
    (actual,) = judge.expected
    assert judge.passes(actual)
    actual = actual.copy()
    actual[-1, -1] = -actual[-1, -1] - 20
    assert judge(actual).difference.elements == 1


def test_an_error_that_each_trip_repeats_passes():
    step = np.float32(0.1)
    judge = Judge.of_jax(lambda x: lax.fori_loop(0, 2000, lambda _, y: y + x, 0 * x), step)
    assert judge.passes(in_sequence(np.full(2000, step))) and not judge.passes(200.1)


def test_a_subnormal_may_be_kept_or_flushed_and_nothing_else():
    x = np.float32([1e-40, 2])
    judge = Judge.of_jax(lambda x: (x * 1e30, x > 0), x)
    assert judge.passes(x * 1e30, [1, 1]) and judge.passes([0, 2e30], [0, 1])
    assert not judge.passes([5e-11, 2e30], [1, 1]) and not judge.passes([0, 2e30], [0, 0])


def test_an_overflow_may_happen_or_be_avoided():
    x = np.float16([300, 3])
    judge = Judge.of_jax(lambda x: x * x / 4, x)
    assert judge.passes([np.inf, 2.25]) and judge.passes([22500, 2.25])
    assert not judge.passes([np.nan, 2.25]) and not judge.passes([np.inf, np.inf])


def test_a_tie_in_an_eight_bit_float_is_still_tested():
    x = np.float32([1.0625, 1.1875])
    judge = Judge.of_jax(lambda x: x.astype(jnp.float8_e4m3fn), x)
    assert judge.passes([1, 1.25]) and not judge.passes([1.125, 1.25])


# Each is given a value that is 3 but for rounding, and one that is plainly 4.5.
CHOICES = {
    "floor": (jnp.floor, [2, 4], [3, 4], [3, 5]),
    "conversion": (lambda x: x.astype(jnp.int32), [2, 4], [3, 4], [3, 5]),
    "comparison": (lambda x: x >= 3, [0, 1], [1, 1], [1, 0]),
    "equality": (lambda x: x == 3, [0, 0], [1, 0], [1, 1]),
    "select": (lambda x: jnp.where(x > 3, x, -x), [-3, 4.5], [3, 4.5], [3, -4.5]),
    "remainder": (lambda x: lax.rem(x, 3 + 0 * x), [0, 1.5], [3, 1.5], [0, 1]),
    "argmax": (lambda x: jnp.stack([x, 3 + 0 * x]).argmax(0), [0, 0], [1, 0], [0, 1]),
    "sort": (lambda x: jnp.stack([x, 3 + 0 * x]).argsort(0)[0], [0, 1], [1, 1], [0, 0]),
    "top_k": (
        lambda x: lax.top_k(jnp.stack([x, 3 + 0 * x], 1), 1)[1][:, 0],
        [0, 0],
        [1, 0],
        [0, 1],
    ),
    "branch": (
        lambda x: lax.map(lambda y: lax.cond(y > 3, lambda: 1, lambda: 7), x),
        [1, 1],
        [7, 1],
        [1, 7],
    ),
    "trips": (
        lambda x: lax.map(lambda y: lax.while_loop(lambda n: n < y, lambda n: n + 1, 0), x),
        [3, 5],
        [4, 5],
        [3, 4],
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_choice_that_rounding_decides_is_counted_and_the_rest_is_judged(name):
    choose, one, other, wrong = CHOICES[name]
    judge = Judge.of_jax(lambda x: choose(x * np.float32(10)), np.float32([0.3, 0.45]))
    assert judge.passes(one) and judge.passes(other) and not judge.passes(wrong)
    assert judge(one).closeness.unjudged == 1


def test_no_near_tie_is_missed():
    x = normal((3000, 64))
    judge = Judge.of_jax(lambda x: (x.sum(1) > x[:, ::-1].sum(1), x.max(1)), x)
    assert judge(*judge.expected).closeness.unjudged == 3000


def test_a_choice_that_changes_nothing_leaves_its_element_judged():
    def relu_and_peak(x):
        y = x * np.float32(10) - 3
        return jnp.where(y > 0, y, 0) + 1, y == y.max()

    judge = Judge.of_jax(relu_and_peak, np.float32([0.3, 0.45]))
    assert judge([1, 2.5], [0, 1]).closeness.unjudged == 0
    assert not judge.passes([1.001, 2.5], [0, 1])


def test_a_job_with_nothing_left_to_judge_is_no_pass():
    outcome = Judge.of_jax(lambda x: jnp.floor(x * np.float32(10)), np.float32([0.3]))([3])
    assert outcome.status == "broken" and "nothing is left to judge" in outcome.signature


def test_what_the_specification_leaves_open_is_counted_under_any_tolerance():
    judge = Judge.of_jax(lambda x: lax.div(np.int32(6), x), np.int32([0, 2]))
    assert judge([-1, 3], tolerance={"exact": True}).closeness.unjudged == 1
    assert not judge.passes([-1, 2])


def test_a_pooling_gradient_adds_what_its_windows_chose():
    x = normal((1, 12, 12))

    def pooled(x):
        return (lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3), (1, 1, 1), "SAME") * x).sum()

    gradient = jax.grad(pooled)
    assert Judge.of_jax(gradient, x).passes(gradient(x))


def test_a_function_has_its_allowance_and_a_config_can_change_it():
    x = np.abs(normal(100)) + np.float32(0.1)
    right = np.tanh(x.astype(float)).astype("f4")
    usual = Judge.of_jax(jnp.tanh, x)
    assert usual.passes(up(right, 4)) and not usual.passes(up(right, 6))
    loose = Judge.of_jax(jnp.tanh, x, accuracy={"tanh": {"ulp": 20}})
    assert loose.passes(up(right, 19)) and not loose.passes(up(right, 22))
    assert Judge.of_jax(jnp.tanh, x, accuracy={"tanh": {"abs": 1e-4}}).passes(right + 9e-5)


def test_an_error_that_has_grown_fails_against_a_baseline():
    a, b = normal((32, 512), "bf16"), normal((512, 32), "bf16", 1)
    judge = Judge.of_jax(jnp.matmul, a, b)
    wide, narrow = a.astype(float) @ b.astype(float), in_sequence(a[:, None] * b.T)
    earlier = judge(wide).closeness.errors
    assert judge.passes(narrow)
    lost = judge(narrow, earlier=earlier)
    assert lost.signature == "output 0: lost precision" and lost.closeness.errors == earlier
    assert judge(wide, earlier=judge(narrow).closeness.errors).status == "done"
    # The errors of other inputs say nothing of these.
    other = Judge.of_jax(jnp.matmul, a + a, b)
    assert other(narrow + narrow, earlier=earlier).status == "done"


def test_one_elements_luck_is_no_lost_precision():
    x = normal((1, 4096))
    judge = Judge.of_jax(row_sums, x)
    earlier = judge(x.astype(float).sum(1)).closeness.errors
    assert judge(in_sequence(x), earlier=earlier).status == "done"


def test_a_mismatch_gives_the_truth_the_bound_and_the_ulps():
    x = np.float32([1 / 3])
    outcome = Judge.of_jax(lambda x: x * x, x)(up(x * x, 50))
    (wrong,) = outcome.wrong_outputs
    assert float(wrong.first.truth) == float(x[0]) ** 2
    assert float(wrong.first.bound) == pytest.approx(np.spacing(x * x)[0] / 2, rel=0.02)
    assert float(wrong.first.ulps) == pytest.approx(50, abs=0.5)
    assert f"true value {wrong.first.truth} (bound {wrong.first.bound}" in outcome.message
    assert outcome.closeness.margin == pytest.approx(100, rel=0.03)


def test_a_reference_counts_where_it_differs_from_the_program():
    x = np.float32([1, 2])

    def held_to(values, origin):
        return Judge.of_jax(lambda x: x / 3, x, reference=[np.float32(values)], origin=origin)

    assert held_to([0.333333, 0.666667], "typed").passes(x / 3)
    assert not held_to([0.333333, 0.666667], "typed").passes(up(x / 3, 20))
    assert not held_to([0.333333, 0.666667], "other").passes(x / 3)
    outcome = held_to([0.25, 2 / 3], "typed")(x / 3)
    assert "expected 0.25" in outcome.message and "itself gives 0.3333" in outcome.message


def test_a_written_tolerance_wins_and_derived_asks_for_the_bound_back():
    x = normal(8)
    judge, actual = Judge.of_jax(lambda x: x * x, x), up(x * x, 20)
    config = {"f32": {"rtol": 1e-4}}
    assert judge(actual, tolerance={"atol": 0}).closeness.bound == "written"
    assert judge(actual, tolerance={"atol": 0}).status == "done"
    assert judge(actual, defaults=config).status == "done"
    assert judge(actual, defaults={"f16": {"rtol": 1}}).status == "mismatch"
    assert judge(actual, defaults=config, tolerance={"derived": True}).status == "mismatch"


def test_with_no_bound_the_table_is_scaled_and_the_result_says_why():
    x = np.float32([1e-7, 2e-7])
    judge = Judge.of_jax(lambda x: jnp.broadcast_to(x, (1 << 24, 2)).cumsum(0)[0], x, reference=[x])
    closeness = judge(x).closeness
    assert closeness.bound == "table" and "16,777,216 elements" in closeness.why_underived
    assert judge(x * 1.01).status == "mismatch"
    assert "cannot be had" in judge(x, tolerance={"derived": True}).signature
