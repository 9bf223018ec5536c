"""Feeds rows to an ONNX file by the documented rules, for the judge and for `mlflow.pyfunc`.

It is copied into each registered model, and so must not import onnx-parity.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

FILE, LAYOUT = "model.onnx", "serving.json"
_TYPES = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(int64)": "i8", "tensor(bool)": "?"}
_TYPES |= {"tensor(string)": "O"}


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


def split_column(output: str) -> tuple[str, str]:
    """An output's name may end in `[:, 1]`, for the second class alone."""
    name = output.removesuffix("[:, 1]")
    return name, output[len(name) :]


class Exported:
    def __init__(self, file: bytes | Path, inputs: dict[str, list[int]], output: str) -> None:
        """`inputs` has the columns of each input, and `output` is the default answer."""
        self._session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        self._positions, self._output = inputs, output

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        """MLflow has put the columns in the signature's order."""
        width, feeds = sum(map(len, self._positions.values())), {}
        if rows.shape[1] != width:
            raise ValueError(f"The model takes {width} columns, and the rows have {rows.shape[1]}.")
        for value in self._session.get_inputs():
            columns = [rows.iloc[:, n].to_numpy() for n in self._positions[value.name]]
            try:
                array = tensor_of(columns, _TYPES[value.type])
            except ValueError as error:
                raise ValueError(f"The input {value.name} does not take this: {error}.") from None
            feeds[value.name] = array.reshape(len(rows), *value.shape[1:])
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
