"""How much of A's answers B keeps: the share of the same labels, and the agreement of floats."""

import heapq
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import distance
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import widened

_WORST_ROWS, _ROWS_FOR_COLUMNS = 5, 30
_MOST_CLASSES = 32  # up to which the top class is reported of a table that may hold no scores


@dataclass
class _Sums:
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the expected values, around their mean
    errors: float = 0.0  # squared
    labels: int = 0
    same_labels: int = 0
    # For each column: the sums of its squares, its squared errors and its non-zeros.
    columns: Array | None = None
    rows: int = 0
    is_unit: bool = True  # all values lie between 0 and 1
    worst: list[tuple[float, int]] = field(default_factory=list)  # a row's mean loss, and -row

    def add_values(self, values: Array) -> None:
        if values.size:
            mean, total = float(values.mean()), self.count + values.size
            between = (mean - self.mean) ** 2 * self.count * values.size / total
            self.squares += float(np.square(values - mean).sum()) + between
            self.mean, self.count = self.mean + (mean - self.mean) * values.size / total, total

    def add_columns(self, values: Array, errors: Array) -> None:
        values = np.where(np.isfinite(values), values, 0)
        own = np.array([np.square(values).sum(0), errors.sum(0), np.count_nonzero(values, axis=0)])
        is_first = self.columns is None or self.columns.shape != own.shape
        self.columns = own if is_first else self.columns + own
        self.rows = len(values) + (0 if is_first else self.rows)
        self.is_unit &= bool(values.min() >= 0 and values.max() <= 1)

    def lost_columns(self) -> list[int]:
        """Return the small columns that are mostly error, which the large ones would hide."""
        if self.columns is None or self.rows < _ROWS_FOR_COLUMNS or self.is_unit:
            return []
        squares, errors, filled = self.columns
        is_small = (squares < squares.max() / 100) & (squares > squares.max() * 1e-14)
        is_lost = is_small & (errors > squares / 4) & (filled > self.rows / 2)
        if len(squares) > _MOST_CLASSES and is_lost.mean() <= 0.5:  # an embedding has idle ones
            return []
        return [int(column) for column in np.flatnonzero(is_lost)]


class Tally:
    """Adds up batches. `scores` names the outputs that hold a score for each class."""

    def __init__(self, scores: Collection[str] = ()) -> None:
        self._scores, self._rows = scores, 0
        self._sums: dict[str, _Sums] = {}
        self._unmeasured: set[str] = set()

    def add(self, expected: Leaves, actual: Leaves, rows: int) -> None:
        for name, want in expected.items():
            output, got = output_of(name), actual.get(name)
            if got is None or got.shape != want.shape:
                self._unmeasured.add(output)
            elif want.size and not name.endswith("{keys}"):
                sums = self._sums.setdefault(output, _Sums())
                lost = self._add_leaf(sums, want, got, output in self._scores)
                if lost.shape[:1] == (rows,):
                    by_row = lost.reshape(rows, -1).mean(axis=1)
                    worst = np.argsort(-by_row, kind="stable")[:_WORST_ROWS]
                    found = [(float(by_row[n]), -self._rows - int(n)) for n in worst if by_row[n]]
                    once = {row: size for size, row in sorted([*sums.worst, *found])}
                    sums.worst = heapq.nlargest(_WORST_ROWS, ((v, k) for k, v in once.items()))
        self._rows += rows

    @staticmethod
    def _add_leaf(sums: _Sums, want: Array, got: Array, is_scores: bool) -> Array:
        """Return what each element loses."""
        if not kind_of(want) == kind_of(got) == "float":
            lost = np.asarray(want != got)
            sums.labels += lost.size
            sums.same_labels += lost.size - int(lost.sum())
            return lost
        want, got = widened(want).real, widened(got).real
        with np.errstate(over="ignore"):
            lost = np.square(distance(want, got))
            sums.add_values(want[np.isfinite(want)])
        sums.errors += float(lost.sum())
        classes = want.shape[-1] if want.ndim > 1 else 1
        if classes > 1 and not is_scores:
            sums.add_columns(want.reshape(-1, classes), lost.reshape(-1, classes))
        if classes > 1 and (is_scores or (want.ndim == 2 and classes <= _MOST_CLASSES)):
            sums.labels += want.size // classes
            sums.same_labels += int((want.argmax(axis=-1) == got.argmax(axis=-1)).sum())
        return np.asarray(lost)

    def variances(self) -> dict[str, float]:
        return {name: own.squares / own.count for name, own in self._sums.items() if own.count}

    def figures(self) -> dict[str, dict[str, Any]]:
        """Return each output's figures, as docs/formats.md describes them under `loss`."""
        found = {name: self._of(name, sums) for name, sums in self._sums.items()}
        nothing = {"agreement": None, "same_labels": None, "kept": None}
        return found | {
            name: nothing | {"worst_rows": [], "lost_columns": []}
            for name in sorted(self._unmeasured)
        }

    def _of(self, name: str, sums: _Sums) -> dict[str, Any]:
        is_float = bool(sums.count or sums.errors)
        share = sums.same_labels / sums.labels if sums.labels else None

        def agreement(mean_error: float) -> float | None:
            if not mean_error:
                return 1.0
            lost = mean_error * sums.count / sums.squares if sums.squares else math.inf
            return 1 - lost if math.isfinite(lost) else None

        whole = agreement(sums.errors / max(sums.count, 1)) if is_float else None
        kept = whole if is_float else share
        if whole is not None and share is not None and name in self._scores:
            kept = min(whole, share)
        worst = [
            {"row": -row, "agreement": agreement(lost) if is_float else 1 - lost}
            for lost, row in sums.worst
        ]
        lost_columns = sums.lost_columns()
        if lost_columns and kept is not None:
            kept = min(kept, 0.0)
        figures = {"agreement": whole, "same_labels": share, "kept": kept}
        return figures | {"worst_rows": worst, "lost_columns": lost_columns}


def least_kept(outputs: dict[str, dict[str, Any]]) -> float | None:
    """Return the figure that a budget is compared with, or None if some output has none."""
    kept = [own["kept"] for own in outputs.values()]
    return None if None in kept else min(kept, default=None)
