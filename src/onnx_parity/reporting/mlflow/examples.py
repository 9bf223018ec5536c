"""Makes up the input example of a registered file, so that no real row goes to MLflow."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import pandas as pd

from onnx_parity.graph.reading import all_nodes, all_tensors
from onnx_parity.inputs.columns import is_time
from onnx_parity.inputs.serving import as_times, values_of

_ROWS = 5
_TEXTS = (
    *("{}", "2020-01-0{}", "2020-01-0{} 12:00:00", "2020-01-0{}T12:00:00", "2020-01-0{}T12:00:00Z"),
    *("2020-01-0{} 12:00", "0{}/01/2020", "0{}.01.2020", "2020/01/0{}", "2020010{}"),
)
_SOME_DAY = np.datetime64("2020-01-01")


def made_up_like(
    rows: pd.DataFrame, model: onnx.ModelProto, accepts: Callable[[pd.DataFrame], bool]
) -> pd.DataFrame | None:
    """Return rows of the same columns and types that the file accepts, or None if none are found.

    Where the file takes only its own categories, those are used: it holds them anyway. They
    are chosen without a look at the rows, so they do not tell which ones occur there.
    """
    columns = [values_of(column) for _, column in rows.items()]

    def frame(parts: list[Any]) -> pd.DataFrame:
        made = pd.DataFrame(dict(enumerate(map(_for_json, parts, rows.dtypes))))
        made.columns = rows.columns
        return made

    example = [next(_invented(column)) for column in columns]
    if accepts(frame(example)):
        return frame(example)
    constants = deque(dict.fromkeys(_constants(model)))
    real = [np.resize(column, _ROWS) for column in columns]
    for index, column in enumerate(columns):
        for values in itertools.chain(_invented(column), _known(constants, column.dtype)):
            example[index] = values
            if accepts(frame([*real[:index], values, *real[index + 1 :]])):
                break
        else:
            return None
    return frame(example) if accepts(frame(example)) else None


def _for_json(values: Any, dtype: Any) -> Any:
    """MLflow stores the example as JSON, which has times as ISO text."""
    if not is_time(values):
        return values
    return as_times(values, dtype).astype(object).map(lambda t: t.isoformat(), na_action="ignore")


def _invented(column: Any) -> Iterator[Any]:
    counting = np.arange(1, _ROWS + 1)
    if column.dtype == object:
        yield np.array([f"example {number}" for number in counting], object)
        for form in _TEXTS:  # for a column that the file parses
            yield np.array([form.format(number) for number in counting], object)
    elif is_time(column):
        days = counting.astype("m8[D]")
        yield (days if column.dtype.kind == "m" else _SOME_DAY + days).astype(column.dtype)
    elif column.dtype == bool:
        yield counting % 2 == 0
    else:
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            yield (counting / 8).astype(column.dtype)
        yield counting.astype(column.dtype)


def _known(constants: deque[Any], dtype: Any) -> Iterator[Any]:
    """Start where the last column stopped, since the file has its tables in the columns' order."""
    for _ in range(0 if dtype.kind in "mM" else len(constants)):
        value = constants[0]
        if isinstance(value, str) == (dtype.kind == "O") and (dtype.kind in "Of" or value % 1 == 0):
            yield np.full(_ROWS, value).astype(dtype)
        constants.rotate(-1)


def _constants(model: onnx.ModelProto) -> Iterator[Any]:
    """Yield both ends of each list of values in the file, of which some are its categories."""
    lists = [onnx.numpy_helper.to_array(tensor).ravel() for _, tensor in all_tensors(model)]
    for attribute in (a for node in all_nodes(model) for a in node.attribute):
        texts = [text.decode() for text in attribute.strings]
        lists += map(np.array, (attribute.ints, attribute.floats, texts))
    ends = (value for own in lists for value in (*own[:2].tolist(), *own[-1:].tolist()))
    return (value for value in ends if value not in ("", None) and value == value)
