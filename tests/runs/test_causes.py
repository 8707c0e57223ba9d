"""Which failures are told together."""

import pytest

from farm.runs.causes import cause_of
from farm_runners.protocol.mismatches import WrongElement, WrongOutput, WrongValues, signature_of
from made_runs import crash

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error: cannot tile tensor<4x8xf32> by 3", "error: cannot tile tensor<?xf32> by 128"),
        ("error: no rule for vtensor<[2,3],f32>", "error: no rule for vtensor<[?],f32>"),
        ("error: in main_dispatch_0_matmul_4x8x2_f32", "error: in main_dispatch_12_matmul_Dx9_f32"),
        ("index -1 is past 2.5e-3 at 0x1f", "index 7 is past 4 at 0x2"),
    ],
)
def test_numbers_do_not_split_a_cause(one, other):
    assert cause_of(crash("a", signature=one)) == cause_of(crash("b", "xla-cpu", signature=other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error: cannot lower f64", "error: cannot lower f16"),
        ("error: cannot lower tensor<2xf64>", "error: cannot lower tensor<2xf16>"),
        ("error: 'aten.conv2d' is illegal", "error: 'aten.conv3d' is illegal"),
        ("timeout in my-opt #2", "timeout in my-opt #3"),
        ("cannot tile #123456", "cannot tile #123457"),
    ],
)
def test_numbers_in_names_do(one, other):
    assert cause_of(crash("a", signature=one)) != cause_of(crash("a", signature=other))


def test_wrong_values_go_together_only_within_a_case():
    def wrong(case, target="iree-cpu", kinds=("value",)):
        outputs = tuple(WrongOutput(kind, index) for index, kind in enumerate(kinds))
        fields = {"signature": signature_of(outputs), "wrong_outputs": outputs}
        return cause_of(crash(case, target, status="mismatch", stage="compare", **fields))

    assert wrong("a") == wrong("a", "iree-cuda", ["value", "value"])
    assert len({wrong("a"), wrong("b"), wrong("a", kinds=["shape"])}) == 3


def test_small_errors_and_gross_ones_have_different_causes():
    def wrong(error, expected="2.0", nonfinite=0, **closeness):
        element = WrongElement([0], "0", expected)
        output = WrongOutput("value", values=WrongValues(1, error, nonfinite), first=element)
        fields = {"status": "mismatch", "stage": "compare", "wrong_outputs": (output,)}
        return cause_of(crash("a", **fields, **closeness))

    # The third is near zero, where only the bound can say what is small.
    small = {wrong(1e-5), wrong(1e-3), wrong(1e-4, "1e-9", margin=50, bound_width=1e-6)}
    gross = {wrong(1), wrong(1e6, margin=1e12, bound_width=1e-6), wrong(0, nonfinite=1)}
    gross.add(wrong(3, margin=3, bound_width=0.2))  # not far past a bound that is wide
    assert len(small) == len(gross) == 1 and small != gross


def test_an_exceptions_later_lines_split_a_cause():
    one, other = (crash("a", signature=f"Error: 3 fail +#{mark}") for mark in ("123456", "123457"))
    assert cause_of(one) != cause_of(other)
