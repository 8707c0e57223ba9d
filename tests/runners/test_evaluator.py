"""The evaluator's operations, against answers worked out by hand or by a slow and plain method."""

import itertools
import math
import re

import mpmath
import numpy as np
import pytest

from farm_runners import tensors
from farm_runners.frameworks import stablehlo
from farm_runners.protocol.dtypes import DTYPES
from farm_runners.protocol.outcomes import Broken
from farm_runners.references.evaluator import evaluation_of

INF, NAN = math.inf, math.nan
SEEDS = range(12)


class Open(Exception):
    pass


def array(values, dtype):
    return np.array(values, tensors.numpy_dtype(dtype))


def run(text, *inputs):
    """Returns the outputs. Raises Open if any element of them has no one right value."""
    evaluation = evaluation_of(stablehlo.parse_text(text), "main", list(inputs))
    assert not evaluation.remarks.fallbacks
    if any(map(np.any, evaluation.open_elements)):
        raise Open(*evaluation.remarks.open_points)
    return evaluation.outputs


def apply(name, inputs, like, attributes="", regions=""):
    """Evaluate one operation, whose results have the types of the arrays in `like`."""
    types = list(map(tensors.mlir_type, inputs))
    arguments = ", ".join(f"%x{at}: {kind}" for at, kind in enumerate(types))
    operands = ", ".join(f"%x{at}" for at in range(len(types)))
    gives = ", ".join(map(tensors.mlir_type, like))
    results = ", ".join(f"%r#{at}" for at in range(len(like)))
    name = name if "." in name else f"stablehlo.{name}"
    regions = f"({regions})" if regions else ""
    text = f"""func.func @main({arguments}) -> ({gives}) {{
      %r:{len(like)} = "{name}"({operands}) {regions} {{{attributes}}}
        : ({", ".join(types)}) -> ({gives})
      return {results} : {gives}
    }}"""
    return run(text, *inputs)


def assert_same(actual, expected):
    """The same dtype, shape and values, with the sign of zero."""
    assert tensors.describe(actual) == tensors.describe(expected)
    assert repr(actual.tolist()) == repr(expected.tolist())


def check(name, inputs, expected, attributes="", regions=""):
    expected = expected if isinstance(expected, list) else [expected]
    actual = apply(name, inputs, expected, attributes, regions)
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted)


def body(dtype, operation):
    """A region of %a and %b that gives %c. `operation` is a name, or lines with T for the type."""
    if "=" not in operation:
        operation = f"%c = stablehlo.{operation} %a, %b : T"
    text = f'{{ ^bb0(%a: T, %b: T): {operation}\n "stablehlo.return"(%c) : (T) -> () }}'
    return re.sub(r"\bT\b", f"tensor<{dtype}>", text)


def comparator(direction, *dtypes):
    """A region that compares by its first pair of arguments."""
    arguments = [f"%{side}{at}: tensor<{d}>" for at, d in enumerate(dtypes) for side in "ab"]
    kind = f"tensor<{dtypes[0]}>"
    return f"""{{ ^bb0({", ".join(arguments)}):
      %c = stablehlo.compare {direction}, %a0, %b0 : ({kind}, {kind}) -> tensor<i1>
      stablehlo.return %c : tensor<i1> }}"""


def listed(**lists):
    return ", ".join(
        f"{name} = array<i64: {', '.join(map(str, values))}>" for name, values in lists.items()
    )


def padding(pairs):
    return f"padding = dense<{np.asarray(pairs).tolist()}> : tensor<{len(pairs)}x2xi64>"


def left_open(words):
    return pytest.raises(Open, match=words)


def refused(words):
    return pytest.raises(Broken, match=f"(?s){words}.*`reference: eager`")


# Associative, and not commutative: the last operand that is not 0.
LAST_NOT_ZERO = """%z = stablehlo.constant dense<0> : T
  %p = stablehlo.compare EQ, %b, %z : (T, T) -> tensor<i1>
  %c = stablehlo.select %p, %a, %b : tensor<i1>, T"""
OVERWRITE = "%c = stablehlo.or %b, %b : T"


def last_not_zero(values):
    return next((x for x in reversed(np.ravel(values)) if x), 0)


@pytest.mark.parametrize(
    ("name", "dtype", "operands", "expected"),
    [
        ("add", "i1", [[0, 1, 1], [0, 0, 1]], [0, 1, 1]),
        ("add", "i4", [[7, -8], [1, -1]], [-8, 7]),
        ("add", "i64", [[2**62 + 1], [2]], [2**62 + 3]),
        ("add", "bf16", [[256, 258], [1, 1]], [256, 260]),
        ("add", "f16", [[65504, 65504], [15, 16]], [65504, INF]),
        ("multiply", "f8E4M3FN", [[2**-9, 3 * 2**-9], [0.5, 0.5]], [0, 2**-8]),
        ("multiply", "ui64", [[2**63 + 1], [3]], [2**63 + 3]),
        ("divide", "i8", [[7, -7, 7, -128], [2, 2, -2, 3]], [3, -3, -3, -42]),
        ("remainder", "i32", [[7, -7, 7], [4, 4, -4]], [3, -3, 3]),
        ("remainder", "f32", [[-7, -4, 1], [4, 2, 0]], [-3, -0.0, NAN]),
        ("power", "i32", [[2, -1, -1, 2, 3], [10, -3, -2, -1, 0]], [1024, -1, 1, 0, 1]),
        ("maximum", "f32", [[0, -0.0, NAN, 1], [-0.0, 0, 1, NAN]], [0, 0, NAN, NAN]),
        ("minimum", "f32", [[0, -0.0, 2], [-0.0, 0, 1]], [-0.0, -0.0, 1]),
        ("maximum", "complex64", [[1 + 5j, 2], [1 + 6j, 1 + 9j]], [1 + 6j, 2]),
        ("clamp", "i32", [[0, 0, 5], [-1, 9, 4], [3, 3, 3]], [0, 3, 3]),
        ("sign", "f32", [[-0.0, -3, NAN]], [-0.0, -1, NAN]),
        ("sign", "complex128", [[3 + 4j, 0]], [0.6 + 0.8j, 0]),
        ("round_nearest_afz", "f64", [[2.5, -0.5, 0.49999999999999994, -0.2]], [3, -1, 0, -0.0]),
        ("round_nearest_even", "f32", [[2.5, 3.5, -0.5]], [2, 4, -0.0]),
        ("not", "ui4", [[0, 5]], [15, 10]),
        ("shift_left", "i8", [[1, 1, 3], [7, 8, 1]], [-128, 0, 6]),
        ("shift_right_logical", "i4", [[-1, -8], [1, 4]], [7, 0]),
        ("shift_right_arithmetic", "ui8", [[128, 128, 64], [1, 200, 1]], [192, 255, 32]),
        ("popcnt", "i16", [[-1, 5]], [16, 2]),
        ("count_leading_zeros", "i64", [[0, 1, -1, 2**53 + 1]], [64, 63, 0, 10]),
        ("count_leading_zeros", "ui8", [[0, 1, 128]], [8, 7, 0]),
        ("chlo.next_after", "bf16", [[1, 1, 0], [2, 0, -0.0]], [1 + 2**-7, 1 - 2**-8, -0.0]),
        ("chlo.broadcast_subtract", "i32", [[[5], [7]], [1, 2]], [[4, 3], [6, 5]]),
    ],
)
def test_elementwise(name, dtype, operands, expected):
    check(name, [array(x, dtype) for x in operands], array(expected, dtype))


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("exponential_minus_one", mpmath.expm1),
        ("log_plus_one", mpmath.log1p),
        ("logistic", mpmath.sigmoid),
        ("rsqrt", lambda x: 1 / mpmath.sqrt(x)),
        ("cbrt", mpmath.cbrt),
        ("chlo.asinh", mpmath.asinh),
        ("chlo.erfc", mpmath.erfc),
        ("chlo.erf_inv", mpmath.erfinv),
        ("chlo.lgamma", mpmath.loggamma),
        ("chlo.digamma", mpmath.digamma),
        ("chlo.bessel_i1e", lambda x: mpmath.besseli(1, x) * mpmath.exp(-x)),
    ],
)
def test_a_function_is_correctly_rounded(name, truth):
    x = array([1e-20, 1e-4, 0.3, 0.999], "f32")
    with mpmath.workdps(40):
        expected = array([float(truth(mpmath.mpf(float(value)))) for value in x], "f32")
    check(name, [x], expected)


def test_each_operation_is_rounded():
    text = """func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
      %s = stablehlo.add %x, %y : tensor<f32>
      %d = stablehlo.subtract %s, %y : tensor<f32>
      return %d : tensor<f32> }"""
    assert run(text, array(1, "f32"), array(1e9, "f32")) == [0]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        # Each of these two is just over a tie, which rounding twice would make a tie.
        (array([1 + 2**-8 + 2**-40], "f64"), array([1 + 2**-7], "bf16")),
        (array([2**60 + 2**36 + 1], "i64"), array([2**60 + 2**37], "f32")),
        (array([-1.9, 127.9], "f32"), array([-1, 127], "i8")),
        (array([0.5, NAN, -0.0], "f32"), array([1, 1, 0], "i1")),
        (array([2 + 3j], "complex64"), array([2], "f16")),
    ],
)
def test_convert(source, expected):
    check("convert", [source], expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_can_be_a_constant_and_be_computed_with(dtype):
    x = array([1, 0, 1], dtype)
    kind = tensors.mlir_type(x)
    spellings = {"f": ("1.0", "0.0"), "c": ("(1.0, 0.0)", "(0.0, 0.0)")}
    one, zero = spellings.get(tensors.kind(x.dtype), ("1", "0"))
    text = f"""func.func @main(%x: {kind}) -> {kind} {{
      %c = stablehlo.constant dense<[{one}, {one}, {zero}]> : {kind}
      %y = stablehlo.multiply %x, %c : {kind}
      return %y : {kind} }}"""
    assert_same(run(text, x)[0], array([1, 0, 0], dtype))


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_every_bit_pattern_survives_being_a_float(dtype):
    text = f"""func.func @main(%x: tensor<65536xui16>) -> tensor<65536xui16> {{
      %f = stablehlo.bitcast_convert %x : (tensor<65536xui16>) -> tensor<65536x{dtype}>
      %y = stablehlo.bitcast_convert %f : (tensor<65536x{dtype}>) -> tensor<65536xui16>
      return %y : tensor<65536xui16> }}"""
    patterns = np.arange(65536, dtype=np.uint16)
    assert (run(text, patterns)[0] == patterns).all()


def test_bitcasts_between_widths():
    check("bitcast_convert", [array(1, "f32")], array([0, 0x3F80], "ui16"))
    check("bitcast_convert", [array([[1, -1]], "i4")], array([0xF1], "ui8"))


def test_reduce_precision_to_the_format_of_f16():
    x = array([1 + 2**-11, 1 + 3 * 2**-11, 65520, -(2**-15), NAN], "f32")
    expected = array([1, 1 + 2**-9, INF, -0.0, NAN], "f32")
    check("reduce_precision", [x], expected, "exponent_bits = 5 : i32, mantissa_bits = 10 : i32")


def test_the_total_order_of_floats():
    x = array([-NAN, -INF, -1, -0.0, 0, 1, INF, NAN], "f32")
    less = "comparison_direction = #stablehlo<comparison_direction LT>"
    total = f"{less}, compare_type = #stablehlo<comparison_type TOTALORDER>"
    check("compare", [x[:-1], x[1:]], array([1] * 7, "i1"), total)
    check("compare", [x[:-1], x[1:]], array([0, 1, 1, 0, 1, 1, 0], "i1"), less)


def test_padding_that_cuts_and_spreads():
    attributes = listed(edge_padding_low=[-1], edge_padding_high=[2], interior_padding=[1])
    inputs = [array([1, 2, 3], "i32"), array(9, "i32")]
    check("pad", inputs, array([9, 2, 9, 3, 9, 9], "i32"), attributes)


def test_a_broadcast_may_transpose():
    x = array([[1, 2, 3], [4, 5, 6]], "i32")
    expected = array([[[1, 4]], [[2, 5]], [[3, 6]]], "i32")
    check("broadcast_in_dim", [x], expected, listed(broadcast_dimensions=[2, 0]))


def test_dynamic_starts_are_clamped():
    x = array([1, 2, 3, 4], "i32")
    check("dynamic_slice", [x, array(2**64 - 1, "ui64")], x[2:], listed(slice_sizes=[2]))
    check("dynamic_update_slice", [x, x[2:], array(-5, "i8")], array([3, 4, 3, 4], "i32"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reduction_keeps_its_elements_in_order(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(0 if seed == 0 else 1, 6, 3)
    x = (rng.integers(1, 99, shape) * (rng.random(shape) < 0.3)).astype(np.int32)
    expected = array([last_not_zero(x[:, at]) for at in range(shape[1])], "i32")
    attributes = listed(dimensions=[2, 0])
    check("reduce", [x, array(0, "i32")], expected, attributes, body("i32", LAST_NOT_ZERO))


def test_a_sum_is_rounded_once():
    inputs = [array([256, 1, 0, 1], "bf16"), array(0, "bf16")]
    check("reduce", inputs, array(258, "bf16"), listed(dimensions=[0]), body("bf16", "add"))


def test_a_body_that_is_not_elementwise_is_applied_to_each_element():
    roundabout = """%v = stablehlo.reshape %b : (T) -> tensor<1xi32>
      %w = stablehlo.reshape %v : (tensor<1xi32>) -> T
      %c = stablehlo.subtract %a, %w : T"""
    inputs = [array([5, 7], "i32"), array([1, 2], "i32")]
    check("map", inputs, array([4, 5], "i32"), listed(dimensions=[0]), body("i32", roundabout))


def spread(x, edges, dilations):
    """Pad with zeros, one element at a time."""
    shape = (np.array(x.shape) - 1) * dilations + 1 + np.sum(edges, 1)
    result = np.zeros(shape, x.dtype)
    for index in np.ndindex(x.shape):
        place = np.array(index) * dilations + edges[:, 0]
        if ((place >= 0) & (place < shape)).all():
            result[tuple(place)] = x[index]
    return result


def windows(x, sizes, strides, dilations):
    """Return an array of [window's place..., place in the window...]."""
    views = np.lib.stride_tricks.sliding_window_view(x, (sizes - 1) * dilations + 1)
    return views[tuple(slice(None, None, step) for step in (*strides, *dilations))]


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce_window(seed):
    rng = np.random.default_rng(seed)
    x = (rng.integers(1, 99, (13, 14)) * (rng.random((13, 14)) < 0.3)).astype(np.int32)
    sizes, edges = rng.integers(1, 7, 2), rng.integers(-1, 3, (2, 2))
    strides, base, dilations = rng.integers(1, 3, (3, 2))
    views = windows(spread(x, edges, base), sizes, strides, dilations)
    expected = array([[last_not_zero(view) for view in row] for row in views], "i32")
    attributes = listed(
        window_dimensions=sizes,
        window_strides=strides,
        base_dilations=base,
        window_dilations=dilations,
    )
    attributes += f", {padding(edges)}"
    check("reduce_window", [x, array(0, "i32")], expected, attributes, body("i32", LAST_NOT_ZERO))


def test_select_and_scatter_never_selects_padding():
    inputs = [array([-3, -1, -1, -2], "f32"), array([1, 2, 4, 8, 16], "f32"), array(0, "f32")]
    attributes = f"{listed(window_dimensions=[2])}, {padding([[1, 1]])}"
    regions = f"{comparator('GE', 'f32')}, {body('f32', 'add')}"
    check("select_and_scatter", inputs, array([1, 6, 8, 16], "f32"), attributes, regions)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution(seed):
    rng = np.random.default_rng(seed)
    features, batches = [(1, 1), (2, 1), (1, 2)][seed % 3]
    image = rng.integers(-9, 9, (2, 2 * features, 9)).astype(np.int32)
    kernel = rng.integers(-9, 9, (3, 4, 2)).astype(np.int32)
    stride, base, dilation = rng.integers(1, 4, 3)
    edges, is_reversed = rng.integers(-1, 3, (1, 2)), bool(seed % 2)
    expected = []
    for batch, output in itertools.product(range(2 // batches), range(4)):
        group = output // 2
        rows = image[batch + group * (batches - 1), 2 * group * (features - 1) :][:2]
        taps = kernel[::-1, output] if is_reversed else kernel[:, output]
        views = [
            windows(spread(row, edges, base), np.array([3]), [stride], [dilation]) for row in rows
        ]
        expected.append(views[0] @ taps[:, 0] + views[1] @ taps[:, 1])
    expected = array(expected, "i32").reshape(2 // batches, 4, -1).transpose(1, 2, 0)
    attributes = f"""dimension_numbers = #stablehlo.conv<[b, f, 0]x[0, o, i]->[f, 0, b]>,
      {listed(window_strides=[stride], lhs_dilation=[base], rhs_dilation=[dilation])},
      {padding(edges)}, window_reversal = array<i1: {str(is_reversed).lower()}>,
      feature_group_count = {features}, batch_group_count = {batches}"""
    check("convolution", [image, kernel], expected, attributes)


def test_a_dot_accumulates_in_its_results_type():
    rng = np.random.default_rng(0)
    lhs, rhs = rng.integers(-128, 128, (2, 3, 4, 3, 5)).astype(np.int8)
    attributes = """dot_dimension_numbers = #stablehlo.dot<
      lhs_batching_dimensions = [2], rhs_batching_dimensions = [0],
      lhs_contracting_dimensions = [3, 0], rhs_contracting_dimensions = [3, 2]>"""
    expected = np.einsum("jmbk,bnjk->bmn", lhs, rhs, dtype=np.int32)
    check("dot_general", [lhs, rhs], expected, attributes)


def test_fft():
    signal, spectrum = array([1, 2, 3, 4], "f32"), array([10, -2 + 2j, -2], "complex64")
    attributes = "fft_length = array<i64: 4>, fft_type = #stablehlo<fft_type {}>"
    check("fft", [signal], spectrum, attributes.format("RFFT"))
    check("fft", [spectrum], signal, attributes.format("IRFFT"))


def test_the_gradient_of_batch_norm_is_its_slope():
    rng = np.random.default_rng(0)
    (x, weights, step), scale = rng.normal(size=(3, 5, 2)), rng.normal(size=2)
    attributes = "epsilon = 0.25 : f32, feature_index = 1"

    def forward(x):
        return apply("batch_norm_training", [x, scale, scale], [x, scale, scale], attributes)

    y, mean, variance = forward(x)
    assert np.allclose(y, scale * (x - x.mean(0)) / np.sqrt(x.var(0) + 0.25) + scale)
    inputs = [x, scale, mean, variance, weights]
    gradient = apply("batch_norm_grad", inputs, [x, scale, scale], attributes)[0]
    slope = (forward(x + 1e-6 * step)[0] - forward(x - 1e-6 * step)[0]) / 2e-6
    assert (gradient * step).sum() == pytest.approx((weights * slope).sum())


@pytest.mark.parametrize("seed", SEEDS)
def test_gather_and_scatter_with_batches_and_indices_out_of_bounds(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 99, (4, 2, 5)).astype(np.int32)
    indices = rng.integers(-2, 6, (3, 2, 2)).astype(np.int8)  # [start, vector, batch]
    updates = rng.integers(1, 99, (3, 2, 2)).astype(np.int32)  # [start, window, batch]
    gathered, added, greatest = np.zeros_like(updates), x.copy(), x.copy()
    for start, offset, batch in np.ndindex(updates.shape):
        column, row = indices[start, :, batch]
        gathered[start, offset, batch] = x[row.clip(0, 3), batch, column.clip(0, 3) + offset]
        if 0 <= row < 4 and 0 <= column + offset < 5:
            place = row, batch, column + offset
            added[place] += updates[start, offset, batch]
            greatest[place] = max(greatest[place], updates[start, offset, batch])
    attributes = """slice_sizes = array<i64: 1, 1, 2>, dimension_numbers = #stablehlo.gather<
      offset_dims = [1], collapsed_slice_dims = [0], operand_batching_dims = [1],
      start_indices_batching_dims = [2], start_index_map = [2, 0], index_vector_dim = 1>"""
    check("gather", [x, indices], gathered, attributes)
    attributes = """scatter_dimension_numbers = #stablehlo.scatter<
      update_window_dims = [1], inserted_window_dims = [0], input_batching_dims = [1],
      scatter_indices_batching_dims = [2], scatter_dims_to_operand_dims = [2, 0],
      index_vector_dim = 1>"""
    check("scatter", [x, indices, updates], added, attributes, body("i32", "add"))
    check("scatter", [x, indices, updates], greatest, attributes, body("i32", "maximum"))


def overwrite(indices, updates, promise=""):
    x = array([0, 0, 0], "i32")
    attributes = f"""{promise} scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
    inputs = [x, array(indices, "i32"), array(updates, "i32")]
    return apply("scatter", inputs, [x], attributes, body("i32", OVERWRITE))[0].tolist()


def test_a_scatter_is_refused_if_its_order_matters_or_its_promise_is_false():
    assert overwrite([2, 0, 2], [5, 6, 5]) == [6, 0, 5]
    for middle in (4, 6):
        with left_open("`stablehlo.scatter` leaves open the order"):
            overwrite([2, 2, 2], [5, middle, 5])
    with refused("unique_indices"):
        overwrite([2, 2], [5, 5], "unique_indices = true,")
    with refused("indices_are_sorted"):
        overwrite([2, 1], [5, 6], "indices_are_sorted = true,")


@pytest.mark.parametrize("size", [0, 1, 2, 3, 7, 8, 13, 100])
def test_a_stable_sort(size):
    keys = np.random.default_rng(size).integers(0, 9, (size, 3)).astype(np.int32)
    places = np.indices(keys.shape)[0]
    order = np.argsort(-keys, axis=0, kind="stable")
    expected = [np.take_along_axis(keys, order, 0), order]
    attributes = "dimension = 0, is_stable = true"
    check("sort", [keys, places], expected, attributes, comparator("GT", "i32", "i64"))


def test_a_sort_is_refused_if_it_has_no_one_order():
    keys = array([2, 1, 2], "f32")
    check("sort", [keys], array([1, 2, 2], "f32"), "", comparator("LT", "f32"))
    inputs = [keys, np.arange(3)]
    with left_open("the order of equal elements"):
        apply("sort", inputs, inputs, "", comparator("LT", "f32", "i64"))
    inputs = [array([2, NAN, 1], "f32")]
    with refused("`stablehlo.sort`"):
        apply("sort", inputs, inputs, "is_stable = true", comparator("LT", "f32"))


def test_top_k_gives_the_first_of_equals():
    expected = [array([NAN, 3, 3], "f32"), array([3, 0, 2], "i32")]
    check("chlo.top_k", [array([3, -1, 3, NAN], "f32")], expected, "k = 3")


def test_a_triangular_solve_reads_one_triangle():
    a, b = array([[2, NAN], [1j, 4]], "complex64"), array([[2], [8]], "complex64")
    attributes = """left_side = true, lower = true, unit_diagonal = false,
      transpose_a = #stablehlo<transpose ADJOINT>"""
    (x,) = apply("triangular_solve", [a, b], [b], attributes)
    assert x.tolist() == [[1 + 1j], [2]]


def test_a_loop_with_a_branch_that_uses_an_outer_value():
    text = """func.func @main(%n: tensor<i32>) -> tensor<i32> {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %r:2 = stablehlo.while(%i = %one, %total = %one) : tensor<i32>, tensor<i32>
      cond {
        %more = stablehlo.compare LE, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = "stablehlo.case"(%i) ({ stablehlo.return %n : tensor<i32> }, {
          %sum = stablehlo.add %total, %n : tensor<i32>
          stablehlo.return %sum : tensor<i32>
        }, {
          %product = stablehlo.multiply %total, %i : tensor<i32>
          stablehlo.return %product : tensor<i32>
        }) : (tensor<i32>) -> tensor<i32>
        %j = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %j, %next : tensor<i32>, tensor<i32>
      }
      return %r#1 : tensor<i32> }"""
    assert run(text, array(4, "i32")) == [(1 + 4) * 2 * 3 * 4]


def test_an_open_value_that_is_discarded_does_no_harm():
    text = """func.func @main(%x: tensor<2xi32>, %keep: tensor<2xi1>) -> tensor<2xi32> {
      %q = stablehlo.divide %x, %x : tensor<2xi32>
      %y = stablehlo.select %keep, %q, %x : tensor<2xi1>, tensor<2xi32>
      return %y : tensor<2xi32> }"""
    assert run(text, array([0, 5], "i32"), array([0, 1], "i1"))[0].tolist() == [0, 1]
    with left_open("`stablehlo.divide` leaves open an integer division by zero"):
        run(text, array([0, 5], "i32"), array([1, 1], "i1"))


@pytest.mark.parametrize("value", [NAN, 128, -129])
def test_a_float_that_no_integer_holds_is_left_open(value):
    with left_open("`stablehlo.convert`"):
        apply("convert", [array(value, "f32")], [array(0, "i8")])


def test_what_has_no_one_answer_is_named():
    one, square = array(1, "i32"), array([[4, 2], [2, 2]], "f32")
    with left_open("`stablehlo.reduce` leaves open how often"):
        apply("reduce", [one[None], one], [one], listed(dimensions=[0]), body("i32", "add"))
    with left_open("`stablehlo.cholesky` leaves open the other triangle"):
        apply("cholesky", [square], [square], "lower = true")
    with refused("lacks `@mine`"):
        apply("custom_call", [one], [one], 'call_target_name = "mine"')


def test_dynamic_sizes_that_differ_are_not_broadcast():
    text = """func.func @main(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
      %z = stablehlo.add %x, %y : tensor<?xi32>
      return %z : tensor<?xi32> }"""
    with pytest.raises(Broken, match="differ in shape"):
        run(text, array([1], "i32"), array([1, 2], "i32"))
