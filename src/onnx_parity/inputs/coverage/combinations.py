"""The rows that verify the entries of a model's tables for combinations of categories."""

import functools
from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, put, take
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.hashed_categories import Combination, HashedCategories
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.probes.inversion import Goals, Inverter
from onnx_parity.inputs.structure import then

_MOST_ROWS = 300_000
_MOST_TRIALS = 200_000_000  # in taking the keys of one table apart
_BATCH_ROWS = 5000
_NO_HASH = 2**32


class CombinationCoverage:
    """A table of one column and no condition is left to the rows for each category."""

    def __init__(self, context: ProbeContext, model: HashedCategories) -> None:
        self._context, self._model = context.reaching(model.view), model
        self._view, self._rng = then(model.view, model.plain), context.rng("combinations")
        self._names = context.hashed_names.get(model, {})
        tables = (own for own in model.combinations if len(own.weights) > 1)
        # A row for a large table also serves the smaller ones that are a part of it.
        self._is_open = {
            own: np.ones(len(own.keys) + 1, bool)
            for own in sorted(tables, key=lambda own: -len(own.keys))
        }

    def add_to(self, tally: Tally) -> None:
        for own, is_open in self._is_open.items():
            columns = sorted({*own.columns, *(part.column for part in own.conditions)})
            name = f"entry {{}} of a table for the features {', '.join(map(str, columns))}"
            tally.add(len(own.keys), np.flatnonzero(is_open[:-1]), name)

    def rows(self) -> Iterator[Rows]:
        if (seen := self._context.seen_by(self._view)) is None:
            return
        inverter, room = Inverter(self._context, self._view, seen), _MOST_ROWS
        sources = self._sources()
        hashes = {n: np.array(list(own), int) for n, own in self._names.items()}
        for table, is_open in self._is_open.items():
            most = min(room, _MOST_TRIALS // max(table.trials(hashes), 1))
            if not len(keys := self._rng.permutation(table.keys[is_open[:-1]])[:most]):
                continue
            parts = table.parts_of(keys, hashes)
            room -= len(parts)
            for start in range(0, len(parts), _BATCH_ROWS):
                columns = self._with_parts(table, parts[start:][:_BATCH_ROWS], sources, inverter)
                if (plain := self._context.seen_by(self._view, columns)) is not None:
                    yield Rows(columns, functools.partial(self._mark, plain))

    def _mark(self, plain: Array, agreeing: Array) -> None:
        plain = np.asfortranarray(plain[agreeing])
        plain = plain[self._context.reaches(plain)]
        for table, is_open in self._is_open.items():
            if is_open[:-1].any():
                is_open[table.places(plain)] = False

    def _sources(self) -> dict[int, int]:
        """Return the column of the rows that each feature of categories is, where it is one."""
        seen = self._context.seen_by(self._model.view)
        found = (
            {} if seen is None else {n: self._context.source_of(seen[:, n]) for n in self._names}
        )
        return {n: index for n, index in found.items() if index is not None}

    def _with_parts(
        self, table: Combination, parts: Array, sources: dict[int, int], inverter: Inverter
    ) -> Columns:
        columns = take(
            self._context.columns, self._rng.integers(self._context.rows, size=len(parts))
        )

        def write_names(feature: int, hashes: Array) -> None:
            names = self._names.get(feature, {})
            if feature in sources and len(rows := np.flatnonzero(np.isin(hashes, list(names)))):
                written = [names[own] for own in hashes[rows].tolist()]
                put(columns, sources[feature], rows, np.array(written, object))

        for feature, hashes in zip(table.columns, parts.T, strict=False):
            write_names(feature, hashes)
        outcomes = parts[:, len(table.columns) :] != 0
        for feature in dict.fromkeys(own.column for own in table.conditions):
            places = [n for n, own in enumerate(table.conditions) if own.column == feature]
            conditions, holds = [table.conditions[n] for n in places], outcomes[:, places]
            if conditions[0].hash is not None:
                flagged = [own.hash or 0 for own in conditions]
                if feature in sources:
                    others = self._without(columns[sources[feature]], flagged)
                    columns[sources[feature]] = np.resize(others, len(parts))
                write_names(feature, np.where(holds.any(axis=1), holds @ flagged, _NO_HASH))
            elif inverter.drivers[feature] >= 0:
                goals = _between(np.array([own.border for own in conditions]), holds, self._rng)
                inverter.solve(
                    columns, Goals(np.arange(len(parts)), np.full(len(parts), feature), goals)
                )
        return columns

    def _without(self, column: Array, hashes: list[int]) -> Array:
        """Return categories of a column's type that have none of these hashes."""
        values = np.array(["never seen"] if column.dtype == object else range(100), column.dtype)
        return np.asarray(values[~np.isin(self._model.hashes_of(values), hashes)])


def _between(borders: Array, are_above: Array, rng: np.random.Generator) -> Array:
    """Return for each row a number that lies above some borders, and not above the others."""
    reach = np.abs(borders).max() + 2
    low = np.where(are_above, borders, borders.min() - reach).max(axis=1)
    high = np.where(are_above, borders.max() + reach, borders).min(axis=1)
    whole = np.floor(low + (high - low) * rng.uniform(0.5, 1, len(low)))  # for columns of integers
    return np.asarray(np.where(whole > low, whole, (low + high) / 2))
