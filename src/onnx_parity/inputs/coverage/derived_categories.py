"""The rows that reach categories which an earlier step makes, such as a scaler or an encoder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.coverage.saturation import Item, Saturation
from onnx_parity.inputs.coverage.tally import Rows
from onnx_parity.inputs.probes.context import ProbeContext, learnt
from onnx_parity.inputs.probes.inversion import Goals, Inverter, write
from onnx_parity.inputs.structure import Categories

ROWS_PER_CATEGORY = 2

Category = tuple[int, Any]  # a feature of the encoder, and one of its values


class DerivedCategories:
    """Of one encoder. A category counts only if the steps in front bring a row to it."""

    def __init__(self, context: ProbeContext, encoder: Categories, saturation: Saturation) -> None:
        self._saturation = saturation
        self._context, self._view = context.reaching(encoder.view), encoder.view
        seen = context.seen_by(encoder.view)
        self._seen = seen if self._context is context else self._context.seen_by(encoder.view)
        self.categories = [
            (feature, value)
            for feature, values in enumerate(map(learnt, encoder.by_feature))
            if values and (seen is None or context.source_of(seen[:, feature]) is None)
            for value in values
        ]
        self._examples: dict[Category, tuple[Columns, int]] = {}  # a row that reaches each
        self._left = Counter(dict.fromkeys(self.categories, ROWS_PER_CATEGORY))
        self._rng = context.rng("derived categories")

    def rows(self) -> Iterator[Rows]:
        if self._seen is None or not self.categories:
            return
        for columns in self._trials(self._seen):
            if useful := self._useful(columns):
                kept, reached = take(columns, list(useful)), list(useful.values())
                self._examples |= {own: (kept, n) for n, some in enumerate(reached) for own in some}
                yield self._verifying(reached, kept)
            if not +self._left:
                break
        items = [(self, own) for own in self._examples]
        size = self._context.batch_rows(len(self.categories))
        yield from self._saturation.retries(items, self._place, self._retried, size)

    def _verifying(self, reached: list[list[Category]], columns: Columns) -> Rows:
        items = [[(self, own) for own in some] for some in reached]
        return self._saturation.verifying(columns, items)

    def _place(self, items: Sequence[Item], columns: Columns) -> None:
        """Which columns lead to a category is not known, so only the floats are left free."""
        indices = self._context.indices("ObiuMm")
        for row, (_, category) in enumerate(items):
            example, at = self._examples[category]
            for index in indices:
                columns[index][row] = example[index][at]

    def _retried(self, items: Sequence[Item], columns: Columns) -> Rows:
        seen = self._context.seen_by(self._view, columns)
        reached = [
            [own] if seen is not None and seen[row, own[0]] == own[1] else []
            for row, (_, own) in enumerate(items)
        ]
        return self._verifying(reached, columns)

    def _useful(self, columns: Columns) -> dict[int, list[Category]]:
        """Return the rows that reach a category which still needs one, with those categories."""
        found: dict[int, list[Category]] = {}
        if (seen := self._context.seen_by(self._view, columns)) is None:
            return found
        for feature in dict.fromkeys(feature for feature, _ in +self._left):
            for row, value in enumerate(seen[:, feature].tolist()):
                if self._left[feature, value] > 0:
                    self._left[feature, value] -= 1
                    found.setdefault(row, []).append((feature, value))
        return found

    def _trials(self, seen: Array) -> Iterator[Columns]:
        """Yield the user's rows, then earlier encoders' categories, then guesses at the rest."""
        context = self._context
        size = context.batch_rows(seen.shape[1])
        yield context.columns
        changes = [{n: value} for n, values in context.categories.items() for value in values]
        for start in range(0, len(changes), size):
            yield context.changed_rows(self._rng, changes[start : start + size] * ROWS_PER_CATEGORY)
        for index in context.indices("O"):  # a step that tidies text keeps what is tidy
            texts = [{index: value} for _, value in (+self._left).elements() if type(value) is str]
            for start in range(0, len(texts), size):
                yield context.changed_rows(self._rng, texts[start : start + size])
        if seen.dtype.kind != "O" and context.indices("fiu"):
            inverter = Inverter(context, self._view, seen)
            left = [own for own in (+self._left).elements() if inverter.drivers[own[0]] >= 0]
            for start in range(0, len(left), size):
                yield from self._inverted(inverter, left[start : start + size])

    def _inverted(self, inverter: Inverter, wanted: list[Category]) -> Iterator[Columns]:
        """Many inputs can give one category. A round one in their middle is the likeliest."""
        context, rows = self._context, np.arange(len(wanted))
        features, values = np.array([f for f, _ in wanted]), np.array([v for _, v in wanted], float)
        columns = take(context.columns, self._rng.integers(context.rows, size=len(wanted)))
        drivers, ends = inverter.drivers[features], []
        for goals in (np.nextafter(values, -np.inf), values):
            inverter.solve(columns, Goals(rows, features, goals))
            ends.append(np.array([columns[n][row] for row, n in enumerate(drivers)], float))
        middle = np.mean(ends, axis=0)
        rounded = [[float(f"{value:.{digits}g}") for value in middle] for digits in (6, 12)]
        # The end of a wide range, such as a bin, is a threshold. Those have probes of their own.
        is_point = np.isclose(ends[0], ends[1], rtol=1e-6) | np.isin(drivers, context.indices("iu"))
        for guesses in (*rounded, middle, np.where(is_point, ends[1], middle)):
            write(columns, rows, drivers, np.array(guesses))
            yield take(columns, rows)
