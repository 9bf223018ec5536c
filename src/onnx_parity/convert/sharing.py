"""Follows a step that writes into the rows it was given, which the steps beside it then get."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.frame import Frame
from onnx_parity.core.errors import RefusedError


@functools.cache
def columns_are_views() -> bool:
    """Tell whether a write to `table["a"]` reaches the table, as it does before pandas 3."""
    return int(pd.__version__.partition(".")[0]) < 3 and pd.options.mode.copy_on_write is not True


def latest(x: Frame) -> Frame:
    """Return the rows as they are after all writes so far."""
    writes = x.writes[x.seen :]
    for write in writes:
        if write.target is not x.identity:
            raise RefusedError(
                f"{write.writer} writes into rows that share their memory with another step's.",
                "Let it work on a copy, with `.copy()` or `copy=True`.",
            )
    return writes[-1].result() if writes else x


def linked(made: Frame, x: Frame, given: Any) -> Frame:
    """Return `made`, whose sample came from `given`, sharing its writes with `x` if it must."""
    if made.sample is given:
        made.identity = x.identity
    if made.sample is given or _may_share_memory(made.sample, given):
        made.writes, made.seen = x.writes, len(x.writes)
    return made


def _may_share_memory(first: Any, second: Any) -> bool:
    if not (columns_are_views() or isinstance(first, np.ndarray) or isinstance(second, np.ndarray)):
        return False
    one, other = ({id(own): own for own in map(_owner, _arrays(rows))} for rows in (first, second))
    return not one.keys().isdisjoint(other)


def _owner(array: Any) -> Any:
    """Return the array whose memory a view shows."""
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


def _arrays(rows: Any) -> list[Any]:
    if isinstance(rows, pd.DataFrame):
        return [column.values for _, column in rows.items() if isinstance(column.dtype, np.dtype)]
    return [np.asarray(rows)] if isinstance(rows, np.ndarray | pd.Series) else []
