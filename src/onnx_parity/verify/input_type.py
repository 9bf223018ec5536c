"""Tells whether it matters that a text file's numbers were read as float64."""

import contextlib
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.code.outputs import laid_out, named_results
from onnx_parity.inputs.table import Table

_NOTICEABLE = 1e-3  # of the largest answer: far more than float32's own rounding


def _arrays(source: Framework, answer: Any) -> list[Array]:
    if not source.ends_in_code:
        return [as_array(answer)]
    return [laid_out(part, onnx.TypeProto()) for part in named_results(answer).values()]


def _differs(a: Array, b: Array) -> Array:
    if a.dtype.kind == b.dtype.kind == "f":
        return np.asarray(np.abs(a - b) > _NOTICEABLE * np.nanmax(np.abs(a)))
    return np.asarray(a != b)


def about_float32(source: Framework, rows: Any) -> list[str]:
    """Return a note if the model answers some of `rows` differently once they are float32."""
    with contextlib.suppress(RowsRefusedError, NativeFaultError), guarded("float32"):
        table = Table(rows)
        if isinstance(rows, list) or all(column.dtype != np.float64 for column in table.columns):
            return []
        if table.names is None:
            narrow = rows.astype(np.float32)
        else:
            types = zip(table.names, table.columns, strict=True)
            narrow = rows.astype({name: np.float32 for name, c in types if c.dtype == np.float64})
        method = source.main_roles({})[-1].method
        with asking_a_model():  # it may refuse float32
            answers = [source.call(method, given.copy()) for given in (rows, narrow)]
        differs = np.zeros(len(table), bool)
        for a, b in zip(*(_arrays(source, answer) for answer in answers), strict=False):
            if a.shape == b.shape and a.shape[:1] == differs.shape:
                differs |= _differs(a, b).reshape(len(a), -1).any(axis=1)
        if count := int(differs.sum()):
            return [
                "Warning: the rows were read as float64, so the verdict holds only for that type. "
                f"On float32 the model itself answers {count:,} of {len(table):,} rows "
                "differently. If you call it with float32, give the rows as a Parquet or .npy file "
                "of that type."
            ]
    return []
