"""Makes up the input example of a registered file, so that no real row goes to MLflow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import pandas as pd

from onnx_parity.core.graphs import all_nodes, all_tensors

_ROWS = 5


def made_up_like(
    rows: pd.DataFrame, model: onnx.ModelProto, accepts: Callable[[pd.DataFrame], bool]
) -> pd.DataFrame | None:
    """Return rows of the same columns and types that the file accepts, or None if none are found.

    Where the file takes only its own categories, those are used: it holds them anyway.
    """
    columns = [column.to_numpy() for _, column in rows.items()]

    def frame(parts: list[Any]) -> pd.DataFrame:
        made = pd.DataFrame(dict(enumerate(parts)))
        made.columns = rows.columns
        return made

    example = [next(_invented(column)) for column in columns]
    if accepts(frame(example)):
        return frame(example)
    constants = set(_constants(model))
    real = [np.resize(column, _ROWS) for column in columns]
    for index, column in enumerate(columns):
        own = sorted(value for value in set(column.tolist()) & constants if value == value)
        known = [np.resize(np.array(own, column.dtype), _ROWS)] if own else []
        for values in (*_invented(column), *known):
            example[index] = values
            if accepts(frame([*real[:index], values, *real[index + 1 :]])):
                break
    return frame(example) if accepts(frame(example)) else None


def _invented(column: Any) -> Iterator[Any]:
    counting = np.arange(1, _ROWS + 1)
    if column.dtype == object:
        yield np.array([f"example {number}" for number in counting], object)
    elif column.dtype == bool:
        yield counting % 2 == 0
    else:
        if column.dtype.kind == "f" and (column % 1 > 0).any():
            yield (counting / 8).astype(column.dtype)
        yield counting.astype(column.dtype)


def _constants(model: onnx.ModelProto) -> Iterator[Any]:
    for _, tensor in all_tensors(model):
        yield from onnx.numpy_helper.to_array(tensor).ravel().tolist()
    for attribute in (a for node in all_nodes(model) for a in node.attribute):
        yield from (*attribute.ints, *attribute.floats, *map(bytes.decode, attribute.strings))
