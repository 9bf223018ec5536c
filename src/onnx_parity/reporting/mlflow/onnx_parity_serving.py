"""Feeds a DataFrame to an exported file, for `mlflow.pyfunc`.

It is copied into each registered model, and so must not import onnx-parity.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

FILE, LAYOUT = "model.onnx", "columns.json"
_TYPES = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(int64)": "i8", "tensor(bool)": "?"}


class Exported:
    def __init__(self, folder: Path) -> None:
        self._session = onnxruntime.InferenceSession(
            folder / FILE, providers=["CPUExecutionProvider"]
        )
        self._positions = json.loads((folder / LAYOUT).read_bytes())

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        """MLflow has put the columns in the signature's order."""
        width, feeds = sum(map(len, self._positions.values())), {}
        if rows.shape[1] != width:
            raise ValueError(f"The model takes {width} columns, and the rows have {rows.shape[1]}.")
        for value in self._session.get_inputs():
            part = rows.iloc[:, self._positions[value.name]].astype(object)
            if value.type == "tensor(string)":
                array = part.where(part.notna(), "").map(str).to_numpy(object)
            elif value.type == "tensor(bool)" and part.isna().to_numpy().any():
                raise ValueError(f"The input {value.name} takes no missing value.")
            else:
                array = part.where(part.notna(), np.nan).to_numpy().astype(_TYPES[value.type])
            feeds[value.name] = array.reshape(len(rows), *value.shape[1:])
        names = [value.name for value in self._session.get_outputs()]
        if (name := (params or {}).get("output", names[0])) not in names:
            raise ValueError(f"There is no output {name!r}. Choose one of {names}.")
        [found] = self._session.run([name], feeds)
        return found[:, 0] if getattr(found, "shape", ())[1:] == (1,) else found


def _load_pyfunc(folder: str) -> Exported:
    return Exported(Path(folder))
