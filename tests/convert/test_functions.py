"""The function of a `FunctionTransformer` is traced on each kind of rows that a step can get."""

import functools
import math
import operator
import re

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
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.builder import Graph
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
NAMES, WEIGHTS = ["b", "a"], np.array([1.0, -2.0, 0.5])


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


def assert_same(function, rows, **settings):
    actual = from_file(function, rows, **settings)
    with np.errstate(all="ignore"):
        expected = FunctionTransformer(function, **settings).fit_transform(rows.copy())
    expected = expected.toarray() if scipy.sparse.issparse(expected) else np.asarray(expected)
    if actual.dtype.kind == "f":
        expected = expected.reshape(actual.shape).astype(float)
        np.testing.assert_allclose(actual, expected, 1e-12, 1e-300)
    else:
        assert actual.tolist() == expected.reshape(actual.shape).tolist()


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
    (either, TABLE),
    (either, ARRAY),
    (either, ARRAY.tolist()),
    (Scaling(), TABLE),
    (operator.itemgetter(NAMES), TABLE),
    (lambda x: pd.concat([x, np.log1p(x[NAMES]).add_prefix("log ")], axis=1), TABLE),
    (lambda x: x.a.apply(lambda value: np.sqrt(abs(value)) + 1).to_frame(), TABLE),
    (lambda x: x.apply(np.tanh).clip(-0.5, 0.5).round(2), TABLE),
    (lambda x: x.to_numpy(na_value=0), TABLE),
    (lambda x: x.astype("float32") / 3, TABLE),
    (lambda x: x.values[:, :2] * 2, MIXED),
    (lambda x: np.hstack([WEIGHTS * x, x[:, [0]] ** 0.5, 2 ** x[:, 2:]]), ARRAY),
    (lambda x: np.vstack([x[:, 0], x.T[1]]).T.reshape(len(x), -1), ARRAY),
    (lambda x: -x if type(x) is np.ndarray else x, ARRAY),
    (lambda x: -x if x.__class__ is np.ndarray else x, ARRAY),
    (lambda x: -x if x.dtype == float else x, ARRAY),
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
    (lambda x: [re.sub("<.*>", "", t) if isinstance(t, str) else t for t in x], list(TEXTS.t)),
]


@pytest.mark.parametrize(("function", "rows"), EXACT, ids=range(len(EXACT)))
def test_a_function_of_known_operations_is_exact(function, rows):
    assert_same(function, rows)


def test_a_validating_step_hands_its_function_an_array():
    assert_same(lambda x: x * 2 if isinstance(x, np.ndarray) else x, TABLE[:2], validate=True)


def truncating(rows):
    rows = rows.copy()
    rows[:, 0] = rows[:, 0] / 2
    return rows


def misaligned(table):
    return table.assign(c=pd.Series(table.a.values))


WHOLE = np.array([[4, 2], [3, 1]])
REFUSED = [
    (lambda x: x.cumsum(), TABLE, "`cumsum`"),
    (lambda x: x.head(1000), TABLE, "other rows"),
    (lambda x: x.drop(5, errors="ignore"), TABLE, "rows by their place"),
    (lambda x: x * np.ones(len(x)).sum(), ARRAY, "other rows"),
    (misaligned, TABLE.set_axis(range(7, 0, -1)), "index"),
    (lambda x: x * 2, TEXTS.t, "on text"),
    (lambda x: np.nan_to_num(x.values[:, :2]), MIXED, "`nan_to_num`"),
    (np.nan_to_num, SPARSE, "sparse"),
    (np.reciprocal, WHOLE, "`reciprocal` on integers"),
    (truncating, WHOLE, "writes floats"),
]


@pytest.mark.parametrize(("function", "rows", "named"), REFUSED, ids=range(len(REFUSED)))
def test_a_function_without_an_exact_form_is_refused_by_its_operation(function, rows, named):
    with pytest.raises(RefusedError, match=named):
        from_file(function, rows)
