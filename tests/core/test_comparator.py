import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from onnx_parity.core.comparator import measures
from onnx_parity.core.comparator.diff import compare, diff_if_identical, with_second_opinion
from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.comparator.tolerance import BITWISE, ScaledTolerance, Tolerance

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
ANY_TYPE = st.sampled_from(["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "U3"])
ROWS = np.random.default_rng(0).normal(size=(50, 3)).astype("f")


def diff(expected, actual, yardstick=None, **tolerance):
    yardstick = yardstick or ScaledTolerance(lambda output: Tolerance(**tolerance))
    return compare(flatten({"y": expected}), flatten({"y": actual}), yardstick)


@given(arrays.arrays(ANY_TYPE, SHAPES))
def test_anything_agrees_with_itself(array):
    assert diff(array, array.copy()).agrees
    assert diff(array, array.copy(), BITWISE).agrees


@given(arrays.arrays(ANY_TYPE, SHAPES))
def test_identical_numbers_get_the_figures_of_a_whole_comparison(array):
    short, whole = diff_if_identical({"y": array}, {"y": array.copy()}), diff(array, array.copy())
    assert (short is None) == (array.dtype.kind in "cU")
    for measure in (measures.max_abs_error, measures.max_scaled_error, measures.passing_tolerance):
        assert short is None or (short.agrees and measure(short) == measure(whole))


@pytest.mark.parametrize(
    "actual",
    [
        {"y": np.nextafter(ROWS, 9)},
        {"y": ROWS.view("i4")},
        {"y": ROWS.reshape(3, 50)},
        {"y": ROWS.reshape(3, 50).T},
        {"y": ROWS, "z": ROWS},
        {},
    ],
)
def test_only_the_same_names_types_shapes_and_bits_are_identical(actual):
    assert diff_if_identical({"y": ROWS}, actual) is None


@given(SHAPES, SHAPES)
def test_a_wrong_shape_never_broadcasts(one, other):
    assert diff(np.ones(one), np.ones(other)).agrees == (one == other)


@given(st.integers(-(2**63), 2**63 - 2))
def test_integers_are_exact_at_any_size(value):
    found = diff(np.array([value]), np.array([value + 1]), atol=10)
    assert not found.agrees
    assert measures.max_abs_error(found) == 1


def test_a_float_does_not_equal_an_integer_that_it_cannot_hold():
    assert not diff(np.array([2**53 + 1]), np.array([2.0**53])).agrees
    assert diff(np.array([2**53 + 2]), np.array([2.0**53 + 2])).agrees
    assert not diff(np.array([2**64 - 1], "u8"), np.array([-1])).agrees


@given(st.integers(-25, 25), st.sampled_from([0, 1e-6, 1e-3]))
def test_the_scale_of_an_output_changes_no_verdict(power, error):
    expected = ROWS * np.float32(10.0**power)
    assert diff(expected, expected * np.float32(1 + error)).agrees == (error < 1e-4)


def test_neither_a_large_column_nor_an_outlier_hides_a_fault():
    expected = ROWS * np.array([1e6, 1, 1e-6], "f")
    expected[0, 2] = 1e3
    actual = expected.copy()
    actual[7, 2] += 1e-8
    assert measures.differing_rows(diff(expected, actual), 50) == 1


@pytest.mark.parametrize(
    ("dtype", "harmless", "harmful"),
    [("f8", 1e-12, 1e-7), ("f4", 1e-6, 1e-4), ("f2", 1e-3, 2e-2), (ml_dtypes.bfloat16, 8e-3, 0.1)],
)
def test_floats_are_judged_by_their_type(dtype, harmless, harmful):
    expected = ROWS.astype("d")
    assert diff(expected, (expected * (1 + harmless)).astype(dtype)).agrees
    assert not diff(expected, (expected * (1 + harmful)).astype(dtype)).agrees


@given(*[st.sampled_from([np.nan, np.inf, -np.inf, 1.0])] * 2)
def test_no_tolerance_excuses_a_misplaced_nan_or_infinity(one, other):
    expected, actual = np.append(np.ones(99), one), np.append(np.ones(99), other)
    found = diff(expected, actual, atol=1e300, quantile=0.5)
    assert found.agrees == (str(one) == str(other))
    assert (measures.passing_tolerance(found) is not None) == found.agrees


@given(arrays.arrays("f4", (4, 3), elements=st.floats(-1e3, 1e3, width=32)))
def test_the_tolerance_that_a_result_names_would_pass(noise):
    expected, actual = ROWS[:4], ROWS[:4] + noise
    for key, value in measures.passing_tolerance(diff(expected, actual)).items():
        assert diff(expected, actual, **{key: value}).agrees
        assert value == 0 or not diff(expected, actual, **{key: value * 0.95}).agrees


def test_a_quantile_spares_that_share_and_no_more():
    actual = np.append(np.zeros(97), np.ones(3))
    assert diff(np.zeros(100), actual, atol=0.1, quantile=0.97).agrees
    assert not diff(np.zeros(100), actual, atol=0.1, quantile=0.98).agrees
    assert not diff(np.zeros(1), np.ones(1), atol=0.1, quantile=0.01).agrees


def test_exact_allows_rounding_to_the_type_and_bitwise_allows_nothing():
    assert diff(np.array([0.1]), np.array([0.1], "f"), exact=True).agrees
    assert not diff(ROWS, np.nextafter(ROWS, 9), exact=True).agrees
    assert not diff(np.array([0.0]), np.array([-0.0]), BITWISE).agrees
    assert not diff(ROWS, ROWS.astype("d"), BITWISE).agrees


def test_strings_are_exact_and_are_not_numbers():
    assert diff(np.array(["é"]), np.array(["é".encode()], object)).agrees
    assert not diff(np.array(["a"], object), np.array(["a\0"], object)).agrees
    assert measures.differences(diff(np.array([1]), np.array(["1"]))) == ("y:type",)


def test_zipmap_is_compared_by_key():
    expected = [{"a": 0.25, "b": 0.75}]
    assert diff(expected, [{"b": 0.75, "a": 0.25}]).agrees
    assert not diff(expected, [{"a": 0.75, "b": 0.25}]).agrees
    assert not diff(expected, [{"a": 0.25, "c": 0.75}]).agrees
    assert not diff(expected, np.array([[0.25, 0.75]])).agrees


def test_sequences_optionals_and_sparse_results():
    assert diff([ROWS, ROWS[:2]], [ROWS, ROWS[:2]]).agrees
    assert not diff([ROWS, ROWS], [ROWS]).agrees
    assert not diff([], [ROWS]).agrees
    assert not diff(None, ROWS).agrees
    assert diff(scipy.sparse.csr_matrix(ROWS), ROWS).agrees
    assert not diff(scipy.sparse.csr_matrix(ROWS), ROWS * 2).agrees


def test_an_output_without_a_counterpart_is_a_difference():
    found = compare({"a": ROWS}, {"b": ROWS}, ScaledTolerance())
    assert measures.differences(found) == ("a:absent", "b:extra")


def test_empty_outputs_compare_nothing():
    assert diff(np.zeros((0, 3)), np.zeros((0, 3))).compared == 0


def test_a_second_opinion_clears_only_what_it_agrees_with():
    baseline, oracle, actual = np.array([[1.0, 9, 9], [1, 2, 3], [1, 2, 4]])
    merged = with_second_opinion(diff(baseline, actual), diff(oracle, actual))
    assert merged.leaves["y"].bad.tolist() == [False, False, True]
