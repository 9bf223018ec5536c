"""Names the parts of what users' code returns, and lays each out as a file's output holds it."""

import datetime
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import onnx
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.serving import NOT_A_TIME, TimeRangeError, nanoseconds
from onnx_parity.inputs.table import type_name

VARIABLE = "variable"
_NUMBERS = (int, float, Decimal, np.number, np.bool_)
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def named_results(result: Any, usual: Sequence[str] = ()) -> dict[str, Any]:
    """Return the parts of a result in order, by the names of their outputs.

    A name that is used again is numbered. A key that a row of dictionaries lacks is None there.
    An array of both text and numbers has a part for each column. A few rows may not show that,
    so the `usual` parts decide, where they are known.
    """
    if _is_matrix(result) and (len(usual) > 1 if usual else is_mixed(result)):
        result = tuple(result.T)
    if isinstance(result, Mapping):
        pairs = _with_constants_repeated(result)
    elif isinstance(result, pd.DataFrame):
        pairs = list(result.items())
    elif isinstance(result, tuple):
        pairs = [(f"{VARIABLE}_{n}", part) for n, part in enumerate(result)]
    elif _is_records(result):
        keys = dict.fromkeys(key for row in result for key in row)
        pairs = [(key, [row.get(key) for row in result]) for key in keys]
    else:
        pairs = [(VARIABLE, result)]
    named: dict[str, Any] = {}
    for key, part in pairs:
        name, number = str(key), 0
        while name in named:
            number += 1
            name = f"{key}_{number}"
        named[name] = part
    return named


def _with_constants_repeated(result: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """A single value beside columns, such as the model's version, counts for each row."""
    columns = (own for own in result.values() if isinstance(own, list | np.ndarray | pd.Series))
    count = next((len(own) for own in columns if getattr(own, "ndim", 1)), None)
    return [
        (key, [value] * count if count is not None and np.isscalar(value) else value)
        for key, value in result.items()
    ]


def _is_matrix(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.dtype == object and result.ndim == 2


def is_mixed(result: Any) -> bool:
    """Tell whether a table has both columns of text and others, which no one tensor can hold."""
    if not (_is_matrix(result) or isinstance(result, pd.DataFrame)):
        return False
    columns = (column.dropna() for _, column in pd.DataFrame(result).items())
    return len({isinstance(column.iloc[0], str) for column in columns if len(column)}) > 1


def described(
    values: Mapping[str, Any], result: Any, names: Mapping[str, str | None] | None = None
) -> dict[str, Any]:
    """Describe the `values` of some outputs, which have the `names` in a `result`, for `Exported`.

    Only the types that a file does not keep are given: dates, spans and integers.
    """
    kinds = {"frame": pd.DataFrame, "dict": Mapping, "tuple": tuple}
    container = next((word for word, kind in kinds.items() if isinstance(result, kind)), None)
    container = "array" if _is_matrix(result) and len(values) > 1 else container
    outputs = {}
    for output, own in values.items():
        stored = (
            next(iter(set(own.dtypes))) if _is_of_one_type(own) else getattr(own, "dtype", None)
        )
        kind = getattr(stored, "kind", "O")
        outputs[output] = {
            "name": (names or {}).get(output),
            "type": type_name(stored) if kind in "mM" else "int64" if kind in "iu" else None,
        }
    return {"container": "records" if _is_records(result) else container, "outputs": outputs}


def _is_of_one_type(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) and len(set(values.dtypes)) == 1


def _is_records(result: Any) -> bool:
    return isinstance(result, list) and bool(result) and all(isinstance(r, Mapping) for r in result)


def laid_out(values: Any, declared: onnx.TypeProto) -> Array:
    """Return values as an array of numbers or of text, with dates as nanoseconds.

    The output's type says only how a gap is written, since a column of nothing but gaps has no
    type of its own. A value that no tensor can hold becomes a text that no file gives.
    """
    if isinstance(values, pd.DataFrame) and values.shape[1]:
        columns = [laid_out(column, declared) for _, column in values.items()]
        differ = len({column.dtype.kind for column in columns}) > 1
        stacked = np.stack(columns, axis=1, dtype=object if differ else None)
        return laid_out(stacked, declared) if differ else stacked
    array, element = _array(values), declared.tensor_type.elem_type
    takes_text = element == onnx.TensorProto.STRING
    if array.dtype.kind in "mM":
        return _counted(array)
    if array.dtype.kind in "fiubc" and not (takes_text and np.all(pd.isna(array))):
        return array
    cells = array.astype(object).ravel()
    gaps = np.asarray(pd.isna(cells))
    present, found = cells[~gaps].tolist(), cells.copy()
    is_only_nat = element == onnx.TensorProto.INT64 and any(cell is pd.NaT for cell in cells)
    if all(isinstance(cell, _TIMES) for cell in present) and (present or is_only_nat):
        found[gaps], found[~gaps] = NOT_A_TIME, [_counted(_time(cell))[0] for cell in present]
    elif all(isinstance(cell, _NUMBERS) for cell in present) and (present or not takes_text):
        found[gaps] = np.nan
    else:
        found[gaps], found[~gaps] = "", np.fromiter(map(_text, present), object)
        return found.reshape(array.shape)
    numbers = np.array(found.tolist())
    return (numbers.astype(float) if numbers.dtype == object else numbers).reshape(array.shape)


def _array(values: Any) -> Array:
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return np.asarray(values)
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return np.asarray(values.astype(object))
    try:
        return np.array(values, object)  # NumPy would turn a NaN among texts into "nan"
    except ValueError:  # rows of several shapes
        return np.fromiter(values, object)


def _time(cell: Any) -> Array:
    is_span = isinstance(cell, datetime.timedelta | np.timedelta64)
    return np.array([(pd.Timedelta if is_span else pd.Timestamp)(cell).to_numpy()])


def _counted(times: Array) -> Array:
    try:
        return np.asarray(nanoseconds(times))
    except TimeRangeError:  # no file gives these, and floats show by how much it is off
        seconds = times.astype(f"{times.dtype.kind}8[s]").astype(np.int64)
        return np.where(np.isnat(times), float(NOT_A_TIME), seconds * 1e9)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return str.__str__(cell)
    return f"<{type(cell).__name__}: {cell}>"
