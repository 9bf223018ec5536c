"""Rows for users' code, and ONNX files for it that are built by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from onnx import helper

import onnx_parity
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.stops import with_stops
from onnx_parity.graph.values import Value

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, 60) | 1,
        "income": RNG.uniform(10, 90, 60),
        "debt": RNG.uniform(1, 40, 60),
    }
)


def file_of(function, rows, *, exported=False, numbers=None):
    """`function` gets an input for each column. An `exported` file passes for one of `export`."""

    def fed(column):
        kind = column.dtype.kind
        return np.dtype({"M": "i8", "O": "O"}.get(kind) or numbers or column.dtype)

    def declared(name, dtype):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["N", 1])

    graph = Graph(rows.columns)
    inputs = {name: Value(graph, name, fed(column), 1) for name, column in rows.items()}
    answer = with_stops(function(SimpleNamespace(**inputs)))
    model = graph.as_model(
        "by hand",
        [declared(name, value.dtype) for name, value in inputs.items()],
        [(answer.name, declared("variable", answer.dtype))],
    )
    if exported:
        helper.set_model_props(model, {"onnx_parity.format": "1"})
    return model


def checked(code, function, rows=ROWS, **options):
    return onnx_parity.check(code, rows, file_of(function, rows, **options))


def failing(report):
    return {check.inputs or check.kind for check in report.checks if check.fails}


def named(report, name):
    return next(check for check in report.checks if name in (check.inputs, check.kind))
