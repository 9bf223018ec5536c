"""A user's function is converted exactly, or refused with the operation that is in the way."""

import functools
import math
import operator
import random
import re
import time

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from onnx import helper
from sklearn.preprocessing import FunctionTransformer

from onnx_parity.convert.contract import tensor_output
from onnx_parity.convert.dispatch import transformed
from onnx_parity.convert.frame import Conversion, Frame
from onnx_parity.convert.table import converter_of
from onnx_parity.convert.tracing.elementwise import FUNCTIONS
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.graph.values import DOUBLE, INT, TEXT, Value, joined

TABLE = pd.DataFrame(
    {
        "a": [1.5, -2.25, np.nan, 0.0, 1e3, -999.0, np.inf],
        "b": [2.0, 0.5, 3.0, np.nan, -1.0, 7.0, 1.0],
        "n": [3, 0, -4, 7, 1, 100, 2],
    }
)
ARRAY = TABLE.to_numpy()
SPARSE = scipy.sparse.csr_matrix(np.abs(np.nan_to_num(ARRAY, posinf=0)))
TEXTS = pd.DataFrame({"t": ["<b>x</b>", "y", "z"]})
MIXED = TABLE[:3].assign(t=TEXTS.t)
SCALE, NAMES, WEIGHTS, CALLS = 2.5, ["b", "a"], np.array([1.0, -2.0, 0.5]), []


def from_file(function, rows, **settings):
    """Convert on the first row, and return what onnxruntime makes of all rows."""
    table = pd.DataFrame(rows.toarray() if scipy.sparse.issparse(rows) else rows)
    feeds = {}
    for n, (_, column) in enumerate(table.items()):
        dtype = {"f": column.dtype, "O": TEXT}.get(column.dtype.kind, DOUBLE)
        is_large = column.dtype == INT and column.max() > 2**53
        feeds[f"x{n}"] = column.to_numpy(INT if is_large else dtype)[:, None]
    graph, conversion = (
        Graph(feeds),
        Conversion(converter_of, has_thresholds=True, needs_odds=False),
    )
    blocks = [Value(graph, name, feed.dtype, 1) for name, feed in feeds.items()]
    step = FunctionTransformer(functools.partial(function), **settings).fit(rows)
    output = tensor_output(
        "y", joined(transformed(step, Frame(blocks, rows[:1], conversion)).blocks)
    )
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed.dtype), ["N", 1])
        for name, feed in feeds.items()
    ]
    declared = helper.make_value_info("y", output.declared)
    model = graph.as_model("g", inputs, [(output.value.name, declared)])
    assert conversion.warnings == set()
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]


def assert_same(function, rows, rtol=1e-12, **settings):
    actual = from_file(function, rows, **settings)
    with np.errstate(all="ignore"):
        expected = FunctionTransformer(function, **settings).fit_transform(rows.copy())
    expected = expected.toarray() if scipy.sparse.issparse(expected) else np.asarray(expected)
    if actual.dtype.kind == "f":
        expected = expected.reshape(actual.shape).astype(float)
        np.testing.assert_allclose(actual, expected, rtol, 1e-300)
    else:
        assert actual.tolist() == expected.reshape(actual.shape).tolist()


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_numpy_functions_agree_on_every_size_of_number(function):
    sizes = [
        0,
        1e-200,
        1e-12,
        0.3,
        0.5,
        1 - 1e-12,
        1,
        2.5,
        27,
        40,
        700,
        710,
        1000,
        1e5,
        1e200,
        np.inf,
    ]
    values = np.array([*sizes, *np.negative(sizes[1:]), np.nan])
    if getattr(function, "nin", 1) == 2:
        pairs = np.stack(np.meshgrid(values, values), axis=-1).reshape(-1, 2)
        assert_same(lambda x: function(x[:, 0], x[:, 1]), pairs)
    else:
        assert_same(function, values[:, None])


def assigned(table):
    table = table.copy()
    table["c"] = table.a / (table["b"] + 1)
    table["a"] *= SCALE
    table.loc[:, "b"] = -table["b"]
    for name in NAMES:
        table[f"{name}2"] = table[name] ** 2
    del table["n"]
    table.drop(columns="b2", inplace=True)
    return table


def in_place(rows):
    rows = rows.copy()
    first = rows[:, 0]
    rows[:, 0] *= 2
    rows[:, 1:] += 1
    return np.c_[rows, first]


def either(rows):
    import numpy

    with np.errstate(all="ignore"):
        values = rows.values if isinstance(rows, pd.DataFrame | pd.Series) else numpy.asarray(rows)
    return values * math.sqrt(2)


class Scaling:
    def __init__(self):
        self.factor = 3

    def __call__(self, rows):
        return self.scaled(rows)

    def scaled(self, rows):
        return rows * self.factor


EXACT = [
    (assigned, TABLE),
    (in_place, ARRAY),
    (either, TABLE),
    (either, ARRAY),
    (either, ARRAY.tolist()),
    (Scaling(), TABLE),
    (operator.itemgetter(NAMES), TABLE),
    (lambda x: x.assign(c=lambda own: own.a - own.n).drop("b", axis=1), TABLE),
    (lambda x: pd.concat([x, np.log1p(x[NAMES]).add_prefix("log ")], axis=1), TABLE),
    (lambda x: pd.DataFrame({"r": x.a.values / x.n.values}, index=x.index), TABLE),
    (lambda x: x[NAMES].div(x["n"], axis=0) - pd.Series({"a": 1, "b": 2}), TABLE),
    (lambda x: x.iloc[:, 1:].rename(columns={"b": "c"}), TABLE),
    (lambda x: x.apply(lambda row: row["a"] * row.n, axis=1), TABLE),
    (lambda x: x.a.apply(lambda value: np.sqrt(abs(value)) + 1).to_frame(), TABLE),
    (lambda x: x.apply(np.tanh).clip(-0.5, 0.5).round(2), TABLE),
    (lambda x: np.c_[x.sum(axis=1), x.mean(axis=1), x.values.sum(axis=1)], TABLE),
    (lambda x: np.nan_to_num(x, nan=-1, posinf=9), TABLE),
    (lambda x: x.astype("float32") / 3, TABLE),
    (lambda x: 1 / -x[["n"]] + x[["n"]] ** 3, TABLE),
    (lambda x: x.values[:, :2] * 2, MIXED),
    (lambda x: np.hstack([WEIGHTS * x, x[:, [0]] ** 0.5, 2 ** x[:, 2:]]), ARRAY),
    (lambda x: np.vstack([x[:, 0], x.T[1]]).T.reshape(len(x), -1), ARRAY),
    (lambda x: x @ WEIGHTS, ARRAY),
    (lambda x: np.clip(x, [0, 1, 2], 5), ARRAY),
    (lambda x: np.floor(np.log10(x)), 10.0 ** np.arange(-5, 20)[:, None]),
    (lambda x: x[:, :1] - x[:, 1:], 2**60 + np.array([[5, 3], [1, 2]])),
    (lambda x: x.toarray(), SPARSE),
    (lambda x: np.asarray(x.todense()) + 1 if scipy.sparse.issparse(x) else x, SPARSE),
    (lambda x: np.log1p(x * 2), SPARSE),
    (np.ravel, TEXTS),
    (lambda x: x.squeeze(axis=1), TEXTS),
    (lambda x: x.values.reshape(-1), TEXTS),
    (lambda x: x.to_frame(), TEXTS.t),
    (lambda x: np.array(x, dtype=object).reshape(-1, 1), list(TEXTS.t)),
]


@pytest.mark.parametrize(("function", "rows"), EXACT, ids=range(len(EXACT)))
def test_a_function_of_known_operations_is_exact(function, rows):
    assert_same(function, rows)


def test_a_validating_step_hands_its_function_an_array():
    assert_same(lambda x: x * 2 if isinstance(x, np.ndarray) else x, TABLE[:2], validate=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_integers_that_overflow_stop_the_run(dtype):
    assert_same(lambda x: x * x - x, np.array([[3], [11]], dtype))
    with pytest.raises(Exception, match="cannot answer") as stop:
        from_file(lambda x: x * x - x, np.array([[3], [np.iinfo(dtype).max]], dtype))
    assert dtype in reason_for_stop(str(stop.value))


def swallowing(table):
    try:
        return table.mask(table == -999)
    except Exception:
        return table


def guarding(column):
    def inverse(value):
        try:
            return 1 / value
        except ZeroDivisionError:
            return 0

    return column.apply(inverse)


def counting(rows):
    CALLS.append(1)
    return rows if len(CALLS) < 1000 else -rows


def truncating(rows):
    rows = rows.copy()
    rows[:, 0] = rows[:, 0] / 2
    return rows


def misaligned(table):
    return table.assign(c=pd.Series(table.a.values))


WHOLE = np.array([[4, 2], [3, 1]])
REFUSED = [
    *(
        (operator.methodcaller(name, *args), TABLE, f"`{name}`")
        for name, *args in [
            ("isna",),
            ("fillna", 0),
            ("replace", -999, 0),
            ("isin", [1]),
            ("select_dtypes", "number"),
            ("dropna",),
            ("cumsum",),
            ("head", 1000),
        ]
    ),
    (lambda x: [re.sub("<.*>", "", t) if isinstance(t, str) else t for t in x], TEXTS.t, "loops"),
    (lambda x: x.map(lambda t: t[1:] if isinstance(t, str) else t), TEXTS.t, "`isinstance`"),
    (lambda x: x.map(lambda t: re.sub("<.*>", "", t)), TEXTS.t, "`re.sub`"),
    (lambda x: x.str.lower(), TEXTS.t, "`str`"),
    (lambda x: x + "s", TEXTS.t, "no number"),
    (lambda x: x * 2, TEXTS.t, "text"),
    (lambda x: x.astype(str), TEXTS.astype(object), "`astype`"),
    (lambda x: x.astype(int), TABLE[:2], "float64 to int64"),
    (lambda x: x.to_numpy(na_value=0), TABLE, "`na_value`"),
    (lambda x: np.nan_to_num(x.values[:, :2]), MIXED, "`nan_to_num`"),
    (np.nan_to_num, SPARSE, "sparse"),
    (swallowing, TABLE, "`mask`"),
    (guarding, TABLE.b, "`try`"),
    (lambda x: x * (x != -999), TABLE, "compares"),
    (lambda x: x * (np.asarray(x) == 0), TABLE, "compares"),
    (lambda x: -x if type(x) is np.ndarray else x, ARRAY, "`type`"),
    (lambda x: -x if x.__class__ is np.ndarray else x, ARRAY, "`__class__`"),
    (lambda x: -x if x.dtype == float else x, ARRAY, "`dtype`"),
    (lambda x: x / len(x), ARRAY, "number of rows"),
    (lambda x: x if x.shape[0] < 1000 else -x, ARRAY, "number of rows"),
    (lambda x: x * np.ones(len(x)).sum(), ARRAY, "number of rows"),
    (lambda x: x[:1000], ARRAY, "some of the rows"),
    (lambda x: x.T[:, :1000].T, ARRAY, "own row"),
    (lambda x: x - x[0], ARRAY, "rows"),
    (lambda x: x - x.mean(axis=0), ARRAY, "`mean`"),
    (lambda x: x.drop(5, errors="ignore"), TABLE, "`drop`"),
    (misaligned, TABLE, "index"),
    (lambda x: x + time.time() // 1e6, ARRAY, "`time.time`"),
    (lambda x: x if random.random() < 1 else -x, ARRAY, "`random.random`"),
    (lambda x: x + np.random.normal(), ARRAY, "normal`"),
    (counting, ARRAY, "outlasts"),
    (np.reciprocal, WHOLE, "`reciprocal` in int64"),
    (np.log1p, WHOLE.astype(np.int8), "float16"),
    (truncating, WHOLE, "float64 to int64"),
]


@pytest.mark.parametrize(("function", "rows", "named"), REFUSED, ids=range(len(REFUSED)))
def test_any_other_function_is_refused_by_its_operation(function, rows, named):
    with pytest.raises(RefusedError, match=named):
        from_file(function, rows)
