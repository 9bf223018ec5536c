"""Converts a function of a table, and compares plain onnxruntime with the function, row by row."""

import functools
import inspect
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx import helper

from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of

FLOATS = [1.5, 2.0, -2.25, 0.0, 0.5, -0.5, 2.5, 1.0, -1.0, 3.0, 10.0, 0.1, 0.285, 2.675, 1e-9]
FLOATS += [-999.0, 1e6, 123456.789, np.nan, np.nan, np.inf, -np.inf]
WORDS = ["red", "green", "blue", "Red", " red ", "mauve", "İß", "0", np.nan]
TEXTS = ["The quick brown fox", "  two  spaces\t", "a,b,,c", "<b>Bold</b> move!", "x", " ", np.nan]
TEXTS += ["See http://a.example/b?c=1 now", "Ünï çödé ΣΑΣ", "Mr. Smith, 42", "A-1 b-22", "l1\nl2"]
NUMERALS = ["12", "-3.5", " 7 ", "1e3", "abc", "12abc", "1,5", "$4.20", "0", "inf", ".5", np.nan]
MOMENTS = ["2021-03-04 05:06:07", "2020-02-29 23:59:59", "1969-12-31 23:00:00", None]
MOMENTS += ["2021-01-03 00:00:00", "2024-12-30 12:00:00", "2000-01-01 00:00:00"]
DAYS = ["2021-03-04", "2020-02-29", "1969-12-31", "2021-02-30", "never", "2024-12-31", np.nan]
POOLS = {
    "a": FLOATS,
    "b": FLOATS[1:] + FLOATS[:1],
    "f": np.array(FLOATS, np.float32),
    "n": [3, 0, -4, 7, 1, 100, 2, -1, 12],
    "m": [2, 1, 0, -3, 5, 10],
    "k": [True, False],
    "w": WORDS,
    "v": WORDS[1:] + WORDS[:1],
    "t": TEXTS,
    "s": NUMERALS,
    "d": pd.to_datetime(MOMENTS),
    "e": pd.to_datetime(MOMENTS[::-1]),
    "day": DAYS,
}


@functools.cache
def hostile(seed=0, count=40):
    """The first row is an ordinary one, and each value of each pool occurs."""
    rng, columns = np.random.default_rng(seed), {}
    for name, pool in POOLS.items():
        places = np.r_[0, rng.permutation(np.arange(count - 1) % len(pool))]
        columns[name] = pd.Series(pool).iloc[places].reset_index(drop=True)
    return pd.DataFrame(columns)


def with_objects(rows):
    """Return the rows with text as objects, which is pandas 2's default."""
    return rows.astype({name: object for name, own in rows.items() if own.dtype.kind == "O"})


def source(function):
    return " ".join(inspect.getsource(function).split()).removeprefix("lambda x: ")[:70]


def converted(function, rows=None):
    rows = hostile() if rows is None else rows
    return exact_file(source_of(function), rows.copy()).model()


def refusal(function, rows=None):
    with pytest.raises(RefusedError) as caught:
        converted(function, rows)
    return str(caught.value)


class File:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self.inputs = model.graph.input
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __call__(self, rows):
        feeds = {}
        for value in self.inputs:
            dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            own = rows[value.name] if value.name in getattr(rows, "columns", ()) else rows
            rank = len(value.type.tensor_type.shape.dim)
            feeds[value.name] = plain(own).astype(dtype).reshape(len(rows), *[-1] * (rank - 1))
        return self.session.run(None, feeds)


def plain(values):
    """Return a column or an array as a file holds it."""
    values = values.toarray() if hasattr(values, "toarray") else values
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):
        values = values.dt.tz_convert(None) if hasattr(values.dtype, "tz") else values
        return np.asarray(values).astype(f"{values.dtype.kind}8[ns]").astype(np.int64)
    cells = np.array(values.astype(object) if hasattr(values, "astype") else values, object)
    if any(isinstance(cell, str) for cell in cells.flat):
        return np.where(pd.isna(cells), "", cells)
    if any(isinstance(cell, pd.Timestamp | pd.Timedelta) or cell is pd.NaT for cell in cells.flat):
        return np.array([cell.value for cell in cells.flat])
    if getattr(getattr(values, "dtype", None), "kind", "") == "O" and pd.isna(cells).all():
        return np.full(cells.shape, "", object)
    return np.array(np.where(pd.isna(cells), np.nan, cells).tolist())


def parts_of(result):
    if isinstance(result, list) and isinstance(result[0], dict):
        result = pd.DataFrame(result)
    if isinstance(result, pd.DataFrame | dict):
        return [part for _, part in result.items()]
    return list(result) if isinstance(result, tuple) else [result]


def assert_same(actual, result, where, rtol):
    parts = parts_of(result)
    assert len(actual) == len(parts), where
    for ours, theirs in zip(actual, map(plain, parts), strict=True):
        theirs = theirs.reshape(ours.shape)
        if ours.dtype == object or theirs.dtype == object:
            texts = [np.where(pd.isna(own), "", own.astype(object)) for own in (ours, theirs)]
            assert texts[0].tolist() == texts[1].tolist(), where
        elif ours.dtype.kind == "f":
            limit = max(rtol, 1e-6 * (ours.dtype == np.float32))
            np.testing.assert_allclose(
                ours, theirs.astype(float), limit, limit * 1e-3, err_msg=where
            )
        else:
            assert ours.tolist() == theirs.tolist(), where


def assert_agrees(function, rows=None, *, stops=0, rtol=1e-12):
    """The file may stop on `stops` rows that the code answers. Return those that were compared."""
    rows = hostile() if rows is None else rows
    file, answered, stopped = File(converted(function, rows)), {}, []
    for number in range(len(rows)):
        row = (
            rows.iloc[[number]].reset_index(drop=True) if hasattr(rows, "iloc") else rows[[number]]
        )
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                expected = function(row.copy())
        except Exception:
            continue
        try:
            answered[number] = file(row)
        except Exception as error:
            assert "cannot answer exactly" in str(error)
            stopped.append(str(error).partition("exactly: ")[2][:100])
            continue
        names = [value.name for value in file.inputs if value.name in getattr(row, "columns", ())]
        where = str(row[names].to_dict("records") if names else row)
        assert_same(answered[number], expected, where, rtol)
    assert len(stopped) <= stops, stopped
    assert len(answered) >= 3
    together = file(rows.iloc[list(answered)] if hasattr(rows, "iloc") else rows[list(answered)])
    for found, alone in zip(together, zip(*answered.values(), strict=True), strict=True):
        assert_same([found], np.concatenate(alone), "in a batch", rtol)
    return list(answered)
