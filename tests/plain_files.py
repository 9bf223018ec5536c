"""Exports a model, and judges the file with plain onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import onnx_parity

TYPES = {"double": "f8", "float": "f4", "int64": "i8", "bool": "?", "string": object}
FILE = "model.onnx"


def answers(rows, file=FILE):
    """Feed by the documented rules, and return the last output."""
    session = onnxruntime.InferenceSession(file)
    table = pd.DataFrame(rows.toarray() if hasattr(rows, "toarray") else rows)
    feeds = {}
    for value in session.get_inputs():
        if isinstance(rows, list) and isinstance(rows[0], dict) and value.name not in table:
            table[value.name] = np.nan  # no row has that key
        name = int(value.name[len("column") :]) if value.name.startswith("column") else value.name
        own = table[[name]] if name in table else table
        dtype = TYPES[value.type[len("tensor(") : -1]]
        array = (own.astype(object).fillna("") if dtype is object else own).to_numpy(dtype)
        feeds[value.name] = array if len(value.shape) > 1 else array.ravel()
    return session.run(None, feeds)[-1]


def assert_exports_rightly(model, rows, served=None):
    report = onnx_parity.export(model, rows, FILE)
    assert report.verdict == "pass", report
    served = rows if served is None else served
    is_scored = hasattr(model, "classes_") and hasattr(model, "decision_function")
    methods = ("predict_proba", "decision_function" if is_scored else "predict", "transform")
    method = next(m for m in methods if hasattr(model, m))
    expected = getattr(model, method)(served)
    expected = np.asarray(expected.toarray() if hasattr(expected, "toarray") else expected, float)
    actual = answers(served).reshape(expected.shape)
    np.testing.assert_allclose(actual, expected, atol=2e-5 * np.nanmax(np.abs(expected)), rtol=0)
    return report


def assert_exports_function(function, rows, served):
    report = onnx_parity.export(function, rows, FILE)
    assert report.verdict == "pass", report
    expected = np.asarray(function(served), float)
    np.testing.assert_allclose(answers(served).reshape(expected.shape), expected, 1e-6, 1e-9)


def refusal(model, rows, **settings):
    """Return the messages of an export that must fail and write nothing."""
    Path(FILE).unlink(missing_ok=True)
    report = onnx_parity.export(model, rows, FILE, **settings)
    assert report.verdict == "fail", report
    assert not Path(FILE).exists()
    return " ".join(check.message for check in report.checks if check.fails)
