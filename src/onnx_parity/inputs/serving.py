"""Feeds rows to an ONNX file by the documented rules, for the judge and for `mlflow.pyfunc`.

It is copied into each registered model, and so must not import onnx-parity.
"""

import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import pandas as pd

FILE, LAYOUT = "model.onnx", "serving.json"
_TYPES = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(int64)": "i8", "tensor(bool)": "?"}
_TYPES |= {"tensor(string)": "O"}
NOT_A_TIME = np.iinfo(np.int64).min  # NaT, as NumPy stores it
_MOST_SECONDS = 2**63 // 10**9
ALL = "*"  # in place of an output's name: all of them, as the source returns them


class TimeRangeError(OverflowError):
    """A date or a span of time is too far from zero for int64 nanoseconds."""


class Input(NamedTuple):
    name: str
    columns: list[int]
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]  # without the rows
    missing_text: str = ""


def feeds_of(inputs: Sequence[Input], columns: Sequence[Any]) -> dict[str, Any]:
    """Return what a file is fed for NumPy columns, or raise a `ValueError` that names the input."""
    feeds = {}
    for own in inputs:
        try:
            tensor = tensor_of([columns[n] for n in own.columns], own.dtype, own.missing_text)
        except TimeRangeError as error:
            raise ValueError(f"The ONNX model takes {own.name} as nanoseconds. {error}") from None
        except (ValueError, TypeError, OverflowError):
            raise ValueError(
                f"The ONNX model takes {own.name} as {own.dtype}, which cannot hold all of the "
                "rows' values."
            ) from None
        feeds[own.name] = tensor.reshape(len(tensor), *own.shape)
    return feeds


def tensor_of(columns: Sequence[Any], dtype: Any, missing_text: str = "") -> Any:
    """Return NumPy columns as one input, with a row for each sample.

    A missing number becomes NaN, and floats may be rounded. Dates become nanoseconds. Any other
    value that `dtype` cannot hold raises a `ValueError`.
    """
    tensor = np.empty((len(columns[0]), len(columns)), dtype)
    for target, column in zip(tensor.T, columns, strict=True):
        if tensor.dtype == object:
            target[:] = list(map(str, column))
            target[pd.isna(column)] = missing_text
            continue
        values = nanoseconds(column) if column.dtype.kind in "mM" else column
        if column.dtype == object or (column.dtype.kind in "mM" and tensor.dtype.kind == "f"):
            values = np.where(pd.isna(column), np.nan, values)
        with np.errstate(all="ignore"):
            target[:] = values
        if tensor.dtype.kind != "f" and not (target == values).all():
            raise ValueError(f"{tensor.dtype} cannot hold a missing value or a fraction")
    return tensor


def nanoseconds(times: Any) -> Any:
    """Return dates as int64 nanoseconds since 1970, or spans of time as nanoseconds."""
    unit = f"{times.dtype.kind}8"
    seconds = times[~np.isnat(times)].astype(f"{unit}[s]").astype(np.int64)
    # Some releases of NumPy wrap around without a word. Its own nanoseconds always fit.
    if times.dtype != f"{unit}[ns]" and (np.abs(seconds) >= _MOST_SECONDS).any():
        limits = "the years 1677 to 2262" if unit == "M8" else "292 years"
        raise TimeRangeError(f"The rows have a time beyond {limits}, which int64 cannot hold.")
    return times.astype(f"{unit}[ns]").astype(np.int64)


def values_of(column: Any) -> Any:
    """Return a Series as a NumPy array. Dates that have a zone are given in UTC."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    return np.asarray(column)


def as_times(values: Any, dtype: Any) -> Any:
    """Return NumPy's dates or spans as a Series, in the zone of `dtype` if that has one."""
    zone = getattr(dtype, "tz", None)
    times = pd.Series(values)
    return times if zone is None else times.dt.tz_localize("UTC").dt.tz_convert(zone)


def from_nanoseconds(counts: Any, like: np.dtype[Any]) -> Any:
    """Undo `nanoseconds`. The unit is that of `like`, if it is fine enough."""
    whole = counts
    if counts.dtype.kind == "f":
        whole = np.where(np.abs(counts) < 2.0**63, counts, NOT_A_TIME)
    return in_unit(whole.astype(np.int64).view(f"{like.kind}8[ns]"), like)


def in_unit(times: Any, like: np.dtype[Any]) -> Any:
    """Return times in the unit of `like`, if that holds them exactly."""
    cast = times.astype(like)
    return cast if np.array_equal(cast.astype(times.dtype), times, equal_nan=True) else times


def split_column(output: str) -> tuple[str, str]:
    """An output's name may end in `[:, 1]`, for the second class alone."""
    name = output.removesuffix("[:, 1]")
    return name, output[len(name) :]


class Exported:
    def __init__(
        self,
        file: bytes | Path,
        inputs: dict[str, list[int]],
        output: str,
        times: dict[str, str],
        result: dict[str, Any],
        keys: Sequence[str] = (),
        names: Sequence[str] = (),
        has_order: bool = True,
        gaps: dict[str, str] | None = None,
    ) -> None:
        """`inputs` has the columns of each input, and `output` is the default answer.

        `times` has pandas' type of each input of dates. `result` describes what users' code
        returns: its `container`, and for each of the `outputs` its name and its type there.
        A model of dictionaries has `keys`, of which a request may lack any. Other columns have
        `names`, if the rows had some. With `has_order`, rows without names are taken too.
        `gaps` says whether a gap stands for `absent` or `null`, where the model tells them apart.
        """
        self._times = {n: own for name, own in times.items() for n in inputs[name]}
        self._result, self._keys = result, list(keys)
        self._names, self._has_order = list(names), has_order
        self._gaps = gaps or {}
        self._session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        self._inputs = [
            Input(v.name, inputs[v.name], np.dtype(_TYPES[v.type]), tuple(v.shape[1:]))
            for v in self._session.get_inputs()
        ]
        self._output = output

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        inputs = self._inputs
        if inputs[0].shape == ("T",):  # lists of any length, which may also come in one column
            rows = pd.DataFrame(rows)
            is_listed = rows.shape[1] == 1 and not rows.iloc[:, 0].map(np.isscalar).any()
            rows = pd.DataFrame([[*own, ""] for own in rows.iloc[:, 0]]) if is_listed else rows
            inputs = [inputs[0]._replace(columns=[*range(rows.shape[1])], shape=rows.shape[1:])]
        else:
            rows = self._in_order(_as_frame(self._with_gaps(rows) if self._gaps else rows))
        width = sum(len(own.columns) for own in inputs)
        if rows.shape[1] != width:
            raise ValueError(f"The model takes {width} columns, and the rows have {rows.shape[1]}.")
        texts = {n for own in inputs if own.dtype == object for n in own.columns}
        columns = [
            _times_in(column, self._times[n]) if n in self._times else _cells_of(column, n in texts)
            for n, (_, column) in enumerate(rows.items())
        ]
        feeds = feeds_of(inputs, columns)
        names = [value.name for value in self._session.get_outputs()]
        name, column = split_column((params or {}).get("output", self._output))
        if name == ALL and self._result:
            return self._whole(dict(zip(names, self._session.run(names, feeds), strict=True)), rows)
        if name not in names:
            raise ValueError(f"There is no output {name!r}. Choose one of {names}.")
        [found] = self._session.run([name], feeds)
        if column:
            return found[:, 1]
        return self._restored(name, found)

    def _with_gaps(self, rows: Any) -> Any:
        """In a table a gap is null, and a key is absent if it has no column."""
        if isinstance(rows, pd.DataFrame):
            if self._is_unnamed(rows) and not rows.empty:
                return rows
            cells = {key: None if column.isna().any() else 0 for key, column in rows.items()}
            return rows.assign(**self._filled(cells))
        if isinstance(rows, dict) and any(map(pd.api.types.is_list_like, rows.values())):
            rows = _as_frame(rows).to_dict("records")
        return [row | self._filled(row) for row in ([rows] if isinstance(rows, dict) else rows)]

    def _filled(self, row: dict[Any, Any]) -> dict[str, float]:
        """Return a zero for each absent key of numbers that the file would take for null."""
        cells, found = {str(key): cell for key, cell in row.items()}, {}
        for own in (own for own in self._inputs if own.name in self._gaps):
            is_null = self._gaps[own.name] == "null"
            if is_null and own.name not in cells and own.dtype.kind == "f":
                found[own.name] = 0.0
            elif own.name not in cells if is_null else pd.isna(cells.get(own.name, 0)):
                fix = "Give it as null" if is_null else "Leave that key out"
                raise ValueError(
                    f"The model tells an absent {own.name} from null, and its file has only one "
                    f"gap. {fix}, in a list of dictionaries. A server takes those as `inputs`."
                )
        return found

    def _is_unnamed(self, rows: pd.DataFrame) -> bool:
        return list(rows.columns) == list(range(rows.shape[1])) and "0" not in self._keys

    def _in_order(self, rows: pd.DataFrame) -> pd.DataFrame:
        is_unnamed = self._is_unnamed(rows)
        rows = rows.rename(columns=str)
        if self._keys and (rows.empty or not is_unnamed):
            return rows.reindex(columns=self._keys)
        lacking = [name for name in self._names if name not in rows.columns]
        has_order = self._has_order or rows.shape[1] == len(self._names) == 1
        if not self._names or (lacking and is_unnamed and has_order):
            return rows
        if lacking:
            raise ValueError(f"The rows have no column {lacking[0]!r}, which the model needs.")
        return rows[list(dict.fromkeys(self._names))]

    def _restored(self, name: str, found: Any) -> Any:
        """Give one output the shape and the type that it has in the source's answer."""
        if getattr(found, "shape", ())[1:] == (1,):
            found = found[:, 0]
        if not (own := self._result.get("outputs", {}).get(name, {}).get("type")):
            return found
        dtype = pd.api.types.pandas_dtype(own)
        if dtype.kind in "mM":
            times = from_nanoseconds(found, dtype.base)
            return as_times(times, dtype).array if hasattr(dtype, "tz") else times
        with np.errstate(invalid="ignore"):
            return cast if ((cast := found.astype(dtype)) == found).all() else found

    def _whole(self, found: dict[str, Any], rows: pd.DataFrame) -> Any:
        container, outputs = self._result["container"], self._result["outputs"]
        parts = {own["name"]: self._restored(name, found[name]) for name, own in outputs.items()}
        if container == "frame":
            return pd.DataFrame(parts, index=rows.index)
        if container == "array":
            return np.stack(list(parts.values()), axis=1, dtype=object)
        if container == "records":
            cells = zip(*(part.tolist() for part in parts.values()), strict=True)
            return [dict(zip(parts, row, strict=True)) for row in cells]
        return tuple(parts.values()) if container == "tuple" else parts


def _as_frame(rows: Any) -> pd.DataFrame:
    """Take what `predict` is given, or what the scoring server makes of a request."""
    if hasattr(rows, "toarray"):
        rows = rows.toarray()
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "U" and rows.ndim > 1:
        # The server makes text of a whole array if its first column is text, and so of `null`.
        if (rows == "None").any():
            raise ValueError("In an array, null cannot be told from 'None'. Send dataframe_split.")
    elif isinstance(rows, dict):
        columns = {
            key: np.ravel(own) if isinstance(own, np.ndarray) else own for key, own in rows.items()
        }
        is_one_row = not any(map(pd.api.types.is_list_like, columns.values()))
        rows = [columns] if is_one_row else columns
    elif isinstance(rows, str | float | int) or getattr(rows, "ndim", 1) == 0:
        rows = np.ravel(rows)
    if isinstance(rows, np.ndarray) and rows.ndim > 2:
        rows = rows.reshape(len(rows), -1)
    if isinstance(rows, pd.DataFrame | pd.Series | np.ndarray):
        return pd.DataFrame(rows)
    return pd.DataFrame(rows, dtype=object)  # or a gap would turn whole numbers into floats


def _cells_of(column: Any, is_text: bool) -> Any:
    cells = column.to_numpy()
    if cells.dtype == object and any(isinstance(c, list | dict | np.ndarray) for c in cells):
        raise ValueError(f"The column {column.name} has several values in one cell.")
    if is_text and cells.dtype.kind in "fO":  # one gap turns the code 7 into 7.0
        codes = (int(c) if isinstance(c, float) and c.is_integer() else c for c in cells.tolist())
        return np.fromiter(codes, object, len(cells))
    return cells


def _times_in(column: Any, dtype: str) -> Any:
    """Return a request's dates or spans. JSON has them as text, and numbers have no known unit."""
    wanted, present = pd.api.types.pandas_dtype(dtype), column.dropna()
    if not len(present):
        return np.full(len(column), "NaT", wanted.base)
    if pd.api.types.infer_dtype(present) in ("integer", "floating", "mixed-integer", "boolean"):
        raise ValueError(f"Give {column.name} as {dtype} or as ISO 8601 text, and not as numbers.")
    if wanted.kind == "m":
        return values_of(pd.to_timedelta(column))
    has_zone = hasattr(wanted, "tz")
    if has_zone and str(getattr(column.dtype, "tz", wanted.tz)) != str(wanted.tz):
        raise ValueError(f"Give {column.name} in the zone {wanted.tz}, as it was at the export.")
    distinct = present.iloc[:1] if column.dtype.kind == "M" else present.unique()
    if any((pd.Timestamp(cell).tz is not None) != has_zone for cell in distinct if cell != ""):
        raise ValueError(f"Give {column.name} {'with' if has_zone else 'without'} a time zone.")
    return values_of(pd.to_datetime(column, format="ISO8601", utc=has_zone))


@functools.cache
def _leave_types_to_the_file() -> None:
    """Have MLflow hand on the rows of this loader's models as they were given. Others' it checks.

    Its server needs a signature of real types to read CSV. With one, `predict` would refuse int64
    for `double` and `category` for `string`, and MLflow has no setting for that.
    """
    pyfunc: Any = sys.modules.get("mlflow.pyfunc")
    if (usual := getattr(pyfunc, "_validate_prediction_input", None)) is None:
        return

    def validate(rows: Any, params: Any, schema: Any, *others: Any, **more: Any) -> Any:
        is_ours = any(own == __name__ for own in (*others, *more.values()) if isinstance(own, str))
        return usual(rows, params, None if is_ours else schema, *others, **more)

    pyfunc._validate_prediction_input = validate


def _load_pyfunc(folder: str) -> Exported:
    _leave_types_to_the_file()
    return Exported(Path(folder, FILE), **json.loads(Path(folder, LAYOUT).read_bytes()))
