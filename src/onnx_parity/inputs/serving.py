"""Feeds rows to an ONNX file by the documented rules, for the judge and for `mlflow.pyfunc`.

It is copied into each registered model, and so must not import onnx-parity.
"""

import json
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


class Input(NamedTuple):
    name: str
    columns: list[int]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # without the rows
    missing_text: str = ""


def feeds_of(inputs: Sequence[Input], columns: Sequence[Any]) -> dict[str, Any]:
    """Return what a file is fed for NumPy columns, or raise a `ValueError` that names the input."""
    feeds = {}
    for own in inputs:
        try:
            tensor = tensor_of([columns[n] for n in own.columns], own.dtype, own.missing_text)
        except (ValueError, TypeError, OverflowError):
            raise ValueError(
                f"The ONNX model takes {own.name} as {own.dtype}, which cannot hold all of the "
                "rows' values."
            ) from None
        feeds[own.name] = tensor.reshape(len(tensor), *own.shape)
    return feeds


def tensor_of(columns: Sequence[Any], dtype: Any, missing_text: str = "") -> Any:
    """Return NumPy columns as one input, with a row for each sample.

    A missing number becomes NaN, and floats may be rounded. Any other value that `dtype` cannot
    hold raises a `ValueError`.
    """
    tensor = np.empty((len(columns[0]), len(columns)), dtype)
    for target, column in zip(tensor.T, columns, strict=True):
        if tensor.dtype == object:
            target[:] = list(map(str, column))
            target[pd.isna(column)] = missing_text
            continue
        values = np.where(pd.isna(column), np.nan, column) if column.dtype == object else column
        with np.errstate(all="ignore"):
            target[:] = values
        if tensor.dtype.kind != "f" and not (target == values).all():
            raise ValueError(f"{tensor.dtype} cannot hold a missing value or a fraction")
    return tensor


def nanoseconds(times: Any) -> Any:
    """Return dates as int64 nanoseconds since 1970, or spans of time as nanoseconds.

    A time that int64 cannot hold that way raises an `OverflowError`.
    """
    counted = times.astype(f"{times.dtype.kind}8[ns]", casting="unsafe")
    # Older releases of NumPy wrap around without a word.
    if not np.array_equal(counted.astype(times.dtype), times, equal_nan=True):
        raise OverflowError
    return counted.astype(np.int64)


def split_column(output: str) -> tuple[str, str]:
    """An output's name may end in `[:, 1]`, for the second class alone."""
    name = output.removesuffix("[:, 1]")
    return name, output[len(name) :]


class Exported:
    def __init__(self, file: bytes | Path, inputs: dict[str, list[int]], output: str) -> None:
        """`inputs` has the columns of each input, and `output` is the default answer."""
        self._session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        self._inputs = [
            Input(v.name, inputs[v.name], np.dtype(_TYPES[v.type]), tuple(v.shape[1:]))
            for v in self._session.get_inputs()
        ]
        self._output = output

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        """MLflow has put the columns in the signature's order."""
        width = sum(len(own.columns) for own in self._inputs)
        if rows.shape[1] != width:
            raise ValueError(f"The model takes {width} columns, and the rows have {rows.shape[1]}.")
        feeds = feeds_of(self._inputs, [column.to_numpy() for _, column in rows.items()])
        names = [value.name for value in self._session.get_outputs()]
        name, column = split_column((params or {}).get("output", self._output))
        if name not in names:
            raise ValueError(f"There is no output {name!r}. Choose one of {names}.")
        [found] = self._session.run([name], feeds)
        if column:
            return found[:, 1]
        return found[:, 0] if getattr(found, "shape", ())[1:] == (1,) else found


def _load_pyfunc(folder: str) -> Exported:
    return Exported(Path(folder, FILE), **json.loads(Path(folder, LAYOUT).read_bytes()))
