"""Numbers that ordinary rows lack: missing, zero, negative and far away."""

from collections.abc import Callable, Sequence

import numpy as np

from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.boundaries import missing_at_splits
from onnx_parity.inputs.probes.context import MOST_ROWS, ProbeContext, joined, sampled

_ROWS_WANTED = (
    48  # few columns get several rows each, since a tree shows a fault on some paths only
)
_ROWS_PER_MARKER = 4
_UNKNOWN_SIZE = 1000.0  # of a column that has only zeros: amounts are often far beyond 1


def _largest(context: ProbeContext, index: int) -> float:
    sizes = np.abs(context.columns[index].astype(float))
    return float(np.max(sizes, initial=0.0, where=np.isfinite(sizes))) or _UNKNOWN_SIZE


def _alone_and_together(
    context: ProbeContext, name: str, indices: list[int], values: Callable[[int], Sequence[float]]
) -> Columns | None:
    """Put each column's `values` into that column alone, and into every column at once."""
    rng = context.rng(name)
    if not indices:
        return None
    by_column = {index: values(index) for index in indices}
    together = [
        dict(zip(indices, row, strict=True)) for row in zip(*by_column.values(), strict=True)
    ]
    alone = [{index: value} for index in indices for value in by_column[index]]
    alone *= -(-_ROWS_WANTED // len(alone))
    kept = [alone[n] for n in sampled(rng, len(alone), MOST_ROWS - len(together))]
    return context.with_values(rng, kept + together)


@probe("missing-values")
def missing_values(context: ProbeContext) -> Columns | None:
    nans = _alone_and_together(
        context, "missing-values", context.can_hold_nan, lambda index: [np.nan]
    )
    marked = [{index: marker} for index, marker in context.missing_markers]
    own = context.with_values(context.rng("missing-markers"), marked * _ROWS_PER_MARKER)
    gaps = [{n: blank} for n, own in context.blanks.items() for blank in own if blank != ""]
    text = context.with_values(context.rng("missing-text"), gaps * _ROWS_PER_MARKER)
    return joined([nans, own, missing_at_splits(context), text])


@probe("zeros")
def zeros(context: ProbeContext) -> Columns | None:
    return _alone_and_together(context, "zeros", context.indices("fiu"), lambda index: [0])


@probe("negatives")
def negatives(context: ProbeContext) -> Columns | None:
    def values(index: int) -> list[float]:
        largest = _largest(context, index)
        return [-1, -0.3 * largest, -1.1 * largest]

    return _alone_and_together(context, "negatives", context.indices("fi"), values)


@probe("far-values")
def far_values(context: ProbeContext) -> Columns | None:
    def values(index: int) -> list[float]:
        largest = _largest(context, index)
        return [factor * largest for factor in (10, -10, 100, -100, 1000, -1000)]

    return _alone_and_together(context, "far-values", context.indices("fiu"), values)
