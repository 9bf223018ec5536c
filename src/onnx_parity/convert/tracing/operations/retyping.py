"""`astype` and `to_numeric`."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.conversions import cast_slots
from onnx_parity.convert.tracing.objects.grids import Array
from onnx_parity.convert.tracing.objects.registry import function, method
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.arithmetic import unlabelled
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts


@method("DataFrame", "astype")
def _table_astype(target: Table, dtype: Any, copy: bool = True) -> Any:
    if not isinstance(dtype, dict | pd.Series):
        return target.each(lambda column: _astype(column, dtype))
    for name in (name for name in dict(dtype) if not target.has(name)):
        raise KeyError(name)
    return target.each(lambda own: _astype(own, dtype[own.name]) if own.name in dtype else own)


@method("Series row value", "astype")
def _astype(target: Any, dtype: Any, copy: bool = True) -> Any:
    return elementwise(lambda cell: casts.astype(cell, dtype), target)


@method("array sparse", "astype")
def array_astype(target: Array, dtype: Any, copy: bool = True) -> Any:
    if not copy and target.dtype == dtype:
        return target
    if target.owner == "sparse" and target.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        current().refuse_use(
            "from floats to integers in a sparse matrix", "Call `toarray()` first."
        )
    with current().within(target.rows.mask, is_scalar=False):
        wanted = str if np.dtype(dtype) == np.dtype(str) else dtype
        return target.like(cast_slots(target.slots, wanted, casts.astype))


for _type in (np.float32, np.float64, np.int32, np.int64, np.bool_):
    function(_type)(functools.partial(lambda dtype, x: _astype(unlabelled(x), dtype), _type))


@function(pd.to_numeric)
def _to_numeric(arg: Any, errors: str = "raise", downcast: Any = None) -> Any:
    if downcast is not None:
        current().refuse_batch("lets `downcast` choose a type", "Use `astype`.")
    if errors not in ("raise", "coerce"):
        current().refuse_batch(f"uses `to_numeric` with errors={errors!r}", 'Pass "coerce".')
    return elementwise(lambda cell: casts.to_numeric(cell, coerces=errors == "coerce"), arg)
