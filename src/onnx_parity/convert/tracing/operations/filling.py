"""Makes arrays that are filled with one value, such as `np.zeros(len(rows))`."""

import functools
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.conversions import (
    NO_ROWS,
    as_array,
    cast_slots,
)
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    slots_of,
    source_of,
)
from onnx_parity.convert.tracing.objects.registry import function
from onnx_parity.convert.tracing.operations.arrays import shape_of
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import Cell, Kind


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    counts = [n for n, size in enumerate(sizes) if isinstance(size, StandIn)]
    if len(counts) > 1 or not all(hasattr(sizes[n], "mask") for n in counts):
        current().refuse_batch("makes an array whose size depends on the batch in another way")
    item = as_array(fill_value)
    item = item.like(item.slots if dtype is None else _typed(item, dtype))
    slots = np.broadcast_to(
        item.slots, [1 if n in counts else size for n, size in enumerate(sizes)]
    )
    if not counts:
        return Array(slots.copy(), None, NO_ROWS)
    return Array(slots.copy(), counts[0], NO_ROWS.where(sizes[counts[0]].mask))


def _typed(item: Array, dtype: Any) -> Any:
    wanted = np.empty(1, dtype).dtype
    return cast_slots(item.slots, wanted)


function(np.full)(_full)


def _filled(value: Any, shape: Any, dtype: Any = float) -> Array:
    kind = np.dtype(dtype).kind
    return _full(shape, "" if kind == "U" else value if kind == "O" else value or 0, dtype)


@function(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Array:
    array = as_array(a)
    if dtype is None and any(source_of(own).widened for own in array.slots.flat):
        zero = _full(shape_of(array), fill_value, array.dtype)
        return zero.like(
            slots_of(
                (Cell(c.all_cases, c.dtype, widened=c.has(Kind.INT)) for c in zero.cells()),
                zero.slots.shape,
            )
        )
    return _full(shape_of(array), fill_value, array.dtype if dtype is None else dtype)


for _make, _like, _value in (
    (np.zeros, np.zeros_like, 0),
    (np.ones, np.ones_like, 1),
    (np.empty, np.empty_like, None),
):
    function(_make)(functools.partial(_filled, _value))
    function(_like)(
        functools.partial(lambda value, a, dtype=None: _full_like(a, value or 0, dtype), _value)
    )
