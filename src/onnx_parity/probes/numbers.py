"""Numbers that ordinary rows lack: missing, zero, negative and far away."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnx_parity.oracles.table import Columns
from onnx_parity.probes.boundaries import missing_at_splits
from onnx_parity.probes.material import MOST_ROWS, Material, joined, sampled

_ROWS_WANTED = (
    48  # few columns get several rows each, since a tree shows a fault on some paths only
)
_ROWS_PER_MARKER = 4


def _largest(material: Material, index: int) -> float:
    sizes = np.abs(material.columns[index].astype(float))
    return float(np.max(sizes, initial=0.0, where=np.isfinite(sizes))) or 1.0


def _alone_and_together(
    material: Material, name: str, kinds: str, values: Callable[[int], Sequence[float]]
) -> Columns | None:
    """Put each column's `values` into that column alone, and into every column at once."""
    indices, rng = material.indices(kinds), material.rng(name)
    if not indices:
        return None
    by_column = {index: values(index) for index in indices}
    together = [
        dict(zip(indices, row, strict=True)) for row in zip(*by_column.values(), strict=True)
    ]
    alone = [{index: value} for index in indices for value in by_column[index]]
    alone *= -(-_ROWS_WANTED // len(alone))
    kept = [alone[n] for n in sampled(rng, len(alone), MOST_ROWS - len(together))]
    return material.with_values(rng, kept + together)


def missing_values(material: Material) -> Columns | None:
    nans = _alone_and_together(material, "missing-values", "f", lambda index: [np.nan])
    marked = [{index: marker} for index, marker in _markers(material)]
    own = material.with_values(material.rng("missing-markers"), marked * _ROWS_PER_MARKER)
    return joined([nans, own, missing_at_splits(material)])


def _markers(material: Material) -> Iterator[tuple[int, Any]]:
    """Yield the columns for which an imputer takes something else as missing, such as -999."""
    for part in material.parts:
        marker = getattr(part.estimator, "missing_values", None)
        if isinstance(marker, str | int | float | np.number) and marker == marker:
            seen = material.seen_by(part.view)
            for feature in () if seen is None else seen.T:
                if (index := material.source_of(feature)) is not None:
                    yield index, marker


def zeros(material: Material) -> Columns | None:
    return _alone_and_together(material, "zeros", "fiu", lambda index: [0])


def negatives(material: Material) -> Columns | None:
    def values(index: int) -> list[float]:
        return [-1, *(-share * _largest(material, index) for share in (0.3, 1.1))]

    return _alone_and_together(material, "negatives", "fi", values)


def far_values(material: Material) -> Columns | None:
    def values(index: int) -> list[float]:
        return [factor * _largest(material, index) for factor in (10, -10, 100, -100, 1000, -1000)]

    return _alone_and_together(material, "far-values", "fiu", values)
