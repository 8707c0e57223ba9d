import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm_runners import tensors
from farm_runners.calls import inputs
from farm_runners.calls.nesting import leaves
from farm_runners.comparison.compare import compare
from farm_runners.protocol.closeness import TABLE
from farm_runners.protocol.dtypes import DTYPES
from farm_runners.protocol.mismatches import WrongElement, WrongValues
from farm_runners.protocol.outcomes import Broken, Difference, Stop

pytestmark = pytest.mark.quick

DEFAULTS = TABLE
FLOATS = list(TABLE)
shapes = st.lists(st.integers(1, 4), max_size=3)
seeds = st.integers(0, 10**6)


def compare_one(actual, expected, tolerance):
    call = {"number": None, "actual": actual, "expected": expected, "tolerance": tolerance or {}}
    return compare([call], DEFAULTS)


def fault(actual, expected, tolerance=None):
    with tempfile.TemporaryDirectory() as folder:
        tensors.save_all(f"{folder}/a", actual)
        tensors.save_all(f"{folder}/e", expected)
        try:
            compare_one(f"{folder}/a", f"{folder}/e", tolerance)
        except Broken:
            raise
        except Stop as mismatch:
            assert mismatch.outcome.status == "mismatch"
            return mismatch.outcome
    return None


def test_a_mismatch_is_data():
    right = np.arange(6, dtype="i4").reshape(2, 3)
    outcome = fault([right, right * [1, 1, -1], right.T], [right, right.astype("i8"), right])
    value, shape = outcome.wrong_outputs
    assert (value.index, value.kind, value.size, value.values.elements) == (1, "value", 6, 2)
    assert value.last == WrongElement([1, 2], "-5", "5")
    assert (shape.index, shape.kind, shape.actual) == (2, "shape", "3x2xi32")
    assert outcome.signature == "output 1: wrong value; output 2: wrong shape"


def random(shape, dtype, seed, **keys):
    with tempfile.TemporaryDirectory() as folder:
        inputs.write([{"shape": shape, "dtype": dtype, **keys}], str(seed), f"{folder}/t")
        return tensors.load(Path(folder, "t/0.npy"))


@given(st.lists(st.integers(0, 4), max_size=3), st.sampled_from(list(DTYPES)), seeds)
def test_a_tensor_equals_itself(shape, dtype, seed):
    array = random(shape, dtype, seed)
    assert (list(array.shape), tensors.dtype_name(array)) == (shape, dtype)
    assert fault([array], [array.copy()]) is None


@given(shapes, st.sampled_from(list(DTYPES)), seeds)
def test_one_changed_element_is_caught_and_named(shape, dtype, seed):
    expected = random(shape, dtype, seed)
    actual, flat = expected.copy(), seed % expected.size
    actual.reshape(-1)[flat] = not expected.flat[flat] if dtype == "i1" else expected.flat[flat] + 1
    found = fault([expected, actual], [expected, expected])
    index = [int(n) for n in np.unravel_index(flat, shape)]
    assert found.signature == "output 1: wrong value"
    assert f"1 of {expected.size} elements" in found.message
    assert f"first at {index}" in found.message and f"last at {index}" in found.message


@given(shapes, st.sampled_from(FLOATS), seeds, st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_special_value_matches_only_its_like_whatever_the_tolerance(shape, dtype, seed, special):
    plain = random(shape, dtype, seed)
    odd, opposite = plain.copy(), plain.copy()
    odd.reshape(-1)[seed % plain.size] = special
    opposite.reshape(-1)[seed % plain.size] = np.inf if np.isnan(special) else -special
    loose = {"rtol": 1e300, "atol": 1e300, "ulp": 2**62}
    assert fault([odd], [plain], loose) and fault([plain], [odd], loose)
    assert fault([odd], [opposite], loose)
    assert fault([odd], [odd.copy()]) is None


@given(st.integers(-(2**63), 2**63 - 1))
def test_the_last_bit_of_an_i64_is_caught(value):
    found = fault([np.int64(value ^ 1)], [np.int64(value)], {"rtol": 1, "atol": 9})
    assert found.message.endswith("largest error: 1")


def test_the_largest_integer_error_does_not_overflow():
    assert fault([np.int64(-(2**63))], [np.int64(2**63 - 1)]).message.endswith(str(2**64 - 1))


@pytest.mark.parametrize(
    ("actual", "signature"),
    [
        ([np.ones(2, "f4")] * 2, "wrong output count"),
        ([np.ones((1, 2), "f4")], "output 0: wrong shape"),
        ([np.float32(1)], "output 0: wrong shape"),
        ([np.ones(2, "f8")], "output 0: wrong dtype"),
    ],
)
def test_nothing_is_broadcast_or_cast(actual, signature):
    assert fault(actual, [np.ones(2, "f4")]).signature == signature


def test_the_tolerance_is_relative_to_the_reference():
    half = {"rtol": 0.5, "atol": 0}
    assert fault([np.float32(1)], [np.float32(2)], half) is None
    assert fault([np.float32(2)], [np.float32(1)], half)


def test_a_small_number_does_not_pass_for_zero():
    assert fault([np.float32(4e-5)], [np.float32(0)])


def test_a_nan_in_one_part_does_not_excuse_the_other():
    assert fault([np.complex64(complex(np.nan, 1))], [np.complex64(complex(np.nan, 2))])


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("start", [1.0, -1.0, 0.0])
def test_ulps(dtype, start):
    expected = np.array([start], tensors.numpy_dtype(dtype))
    bits = expected.view(f"u{expected.itemsize}")
    assert fault([(bits + 3).view(expected.dtype)], [expected], {"ulp": 3}) is None
    assert fault([(bits + 4).view(expected.dtype)], [expected], {"ulp": 3})


def test_each_output_may_have_its_own_tolerance():
    found = fault([np.float32(1.5)] * 2, [np.float32(1)] * 2, [{"atol": 1}, {"atol": 0.1}])
    assert found.signature == "output 1: wrong value"


def test_faults_in_distant_chunks_add_up():
    expected = np.zeros(1_000_000, "f4")
    actual = expected.copy()
    actual[[7, 500_000, 999_999]] = 1, 5, 2
    message = fault([actual], [expected]).message
    for words in (
        "3 of 1000000",
        "first at [7]: 1.0, expected 0.0",
        "last at [999999]",
        "error: 5",
    ):
        assert words in message


def test_no_outputs_is_no_answer():
    with pytest.raises(Broken):
        fault([], [])


def test_outputs_flatten_depth_first_and_by_sorted_key():
    assert [leaf for _, leaf in leaves((1, {"b": [3, 4], "a": 2}, None, 5))] == [1, 2, 3, 4, 5]


def test_a_range_of_integers_has_both_its_ends():
    assert set(random([200], "i8", 0, range=[-1, 1]).tolist()) == {-1, 0, 1}
    top = 2**64 - 1
    assert set(random([50], "ui64", 0, range=[top - 1, top]).tolist()) == {top - 1, top}


def weak(expected, tolerance=None):
    with tempfile.TemporaryDirectory() as folder:
        tensors.save_all(f"{folder}/e", expected)
        return compare_one(f"{folder}/e", f"{folder}/e", tolerance).weak


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_sees_the_sign_of_zero_and_subnormals_and_no_kind_of_nan(dtype):
    kind = tensors.numpy_dtype(dtype)
    zero, exact = np.zeros(1, kind), {"exact": True}
    subnormal = zero.copy()
    subnormal.view(np.uint8)[0] = 1
    for other in (-zero, subnormal):
        assert fault([zero], [other]) is None
        assert fault([zero], [other], exact).difference.elements == 1
        assert fault([other], [other], exact) is None
    nan = np.full(1, np.nan, kind)
    other_nan = nan.copy()
    other_nan.view(np.uint8)[0] |= 1
    assert fault([nan], [other_nan], exact) is None


def test_zeros_do_not_pass_for_small_values_unless_the_case_says_so():
    small = np.full(4, 1e-4, np.float16)
    assert "all 4 elements are zero" in fault([small * 0], [small]).message
    assert fault([small * 0], [small], {"atol": 1e-3}) is None
    assert fault([small[:1] * 0], [small[:1]]) is None
    assert fault([small * 0], [small * np.float16([0, 1, 1, 1])]) is None


def test_a_comparison_that_says_little_is_weak():
    outputs = [np.float32(x) for x in ([1, 0], [1e-6, 0], [], [np.nan])] + [np.int8([0])]
    assert weak(outputs) == (
        "zeros would pass for output 1",
        "output 2 is empty",
        "output 3 is all NaN",
        "zeros would pass for output 4",
    )
    assert weak(outputs[:1], {"rtol": 1}) == ("zeros would pass for output 0",)


def test_a_difference_is_over_all_outputs_and_keeps_nan_apart():
    found = fault(
        [np.float32([1.5, np.nan, 3]), np.int8([-128, 2])],
        [np.float32([1, 2, 3]), np.int8([127, 2])],
    )
    each = {"output 0": WrongValues(2, 0.5, 1), "output 1": WrongValues(1, 255, 0)}
    assert found.difference == Difference(elements=3, max_abs=255, nonfinite=1, outputs=each)
    short = fault([np.float32([1])], [np.float32([1, 1])])
    assert short.difference == Difference(gave={"output 0": "1xf32"})


def test_poison_is_not_true():
    assert fault([np.uint8([1, 0xCD]).view(bool)], [np.ones(2, bool)]).difference.elements == 1
