"""Makes rows that follow given paths of a tree, through the steps in front of it."""

import functools
import itertools
from collections import defaultdict
from typing import Literal

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, put, take
from onnx_parity.inputs.coverage.paths import Intervals, Paths
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.probes.inversion import Goals, Inverter, stepped, write
from onnx_parity.inputs.structure import View

# What a row does at the last step of its path: anything, lie next to the threshold, or be missing.
# With "gaps" it is missing wherever that keeps it on its path.
Aim = Literal["inside", "edge", "nan", "gaps"]
_MOST_CELLS = 50_000_000  # in the table of what each category of a column becomes
_MOST_MIXED_COLUMNS = 1000
_LEAST_VALUES = 8  # in a column whose 0/1 features are taken for bins
_MOST_REPEATS = 12  # of a word in a document


class Reacher:
    """Each feature of a view is driven by a column: a number, a category, or a word of a text."""

    def __init__(self, context: ProbeContext, view: View, seen: Array) -> None:
        self._context, self._view, self._width = context, view, seen.shape[1]
        self.inverter = Inverter(context, view, seen)
        self._categories = dict(self._category_tables())
        self._words, self._has_bins = self._word_features(), False
        self.drivers = self.inverter.drivers.copy()  # of the features that a number drives
        for _, features, _ in self._categories.values():
            self.drivers[features] = -1

    def _seen(self, columns: Columns) -> Array | None:
        seen = self._context.seen_by(self._view, columns)
        return None if seen is None else seen.astype(np.float64, copy=False)

    def _seen_with(self, index: int, values: list[object]) -> Array | None:
        """Return the features of one row, with each of `values` in one column."""
        columns = take(self._context.columns, np.zeros(len(values), int))
        put(columns, index, slice(None), np.array(values, object))
        return self._seen(columns)

    def _category_tables(self) -> list[tuple[int, tuple[Array, Array, Array]]]:
        """For each categorical column: its values, the features that it drives, and theirs."""
        tables = []
        for index, known in self._context.categories.items():
            unseen = (
                "never seen" if self._context.columns[index].dtype == object else max(known) + 1
            )
            for values in (
                ([*known, unseen], known) if len(known) * self._width < _MOST_CELLS else ()
            ):
                if (seen := self._seen_with(index, values)) is not None:
                    kept = self._context.reaches(seen)
                    values, seen = list(itertools.compress(values, kept)), seen[kept]
                    if not values:
                        break
                    features = np.flatnonzero(
                        ((seen != seen[0]) & ~(np.isnan(seen) & np.isnan(seen[0]))).any(axis=0)
                    )
                    tables.append((index, (np.array(values, object), features, seen[:, features])))
                    break
        return tables

    def learn_bins(self) -> None:
        """Treat numbers that are cut into bins, or flagged as missing, like categories."""
        context = self._context
        if self._has_bins or self.inverter.is_direct:
            return
        self._has_bins = True
        for index in (index for index in context.indices("fi") if index not in self._categories):
            column = context.columns[index]
            real = np.unique(column[column == column])
            if len(real) < _LEAST_VALUES:
                continue
            span = np.linspace(2.0 * real[0] - real[-1], 2.0 * real[-1] - real[0], 300).astype(
                column.dtype
            )
            values = [*real, *span, *([np.nan] if index in context.open_to_nan else [])]
            if (seen := self._seen_with(index, values)) is None:
                continue
            kept = ~np.isnan(seen).any(axis=1)
            flags = np.flatnonzero(
                np.isin(seen[kept], (0, 1)).all(axis=0) & (seen[kept] != seen[kept][:1]).any(axis=0)
            )
            if len(flags):
                self._categories[index] = (
                    np.array(values, object)[kept],
                    flags,
                    seen[kept][:, flags],
                )
                self.drivers[flags] = -1

    @functools.cached_property
    def _counts_words(self) -> bool:
        """Whether a word's feature is the number of times that it occurs."""
        for feature, (index, term) in itertools.islice(self._words.items(), 1):
            seen = self._seen_with(index, [term, f"{term} {term}"])
            return seen is not None and seen[:, feature].tolist() == [1, 2]
        return False

    def _word_features(self) -> dict[int, tuple[int, str]]:
        """For each feature that a term drives, the column and the shortest such term."""
        found: dict[int, tuple[int, str]] = {}
        size = self._context.batch_rows(self._width)
        for index, terms in self._context.vocabularies.items():
            terms = sorted(terms, key=len)
            for start in range(0, len(terms), size):
                part = terms[start : start + size]
                if (seen := self._seen_with(index, ["", *part])) is not None:
                    for row, feature in zip(*np.nonzero(seen[1:] > seen[0]), strict=True):
                        found.setdefault(int(feature), (index, part[row]))
        return found

    @functools.cached_property
    def takes_nan(self) -> Array:
        """Which features are missing when the number that drives them is."""
        indices = np.intersect1d(self._context.open_to_nan, self.inverter.drivers).astype(int)
        columns = take(self._context.columns, [0])
        write(columns, np.zeros(len(indices), int), indices, np.full(len(indices), np.nan))
        seen = self._seen(columns) if len(indices) else None
        return np.zeros(self._width, bool) if seen is None else np.isnan(seen[0])

    def columns_behind(self, feature: int) -> list[tuple[int, bool]]:
        """Return the columns that may drive a feature, and whether each holds words."""
        if feature in self._words:
            return [(self._words[feature][0], True)]
        found = [n for n, (_, features, _) in self._categories.items() if feature in features]
        found += [int(self.drivers[feature])] if self.drivers[feature] >= 0 else []
        return [(index, False) for index in found or self._context.indices("O")]

    def rows(
        self, paths: Paths, aim: Aim, rng: np.random.Generator, with_nan: bool
    ) -> tuple[Columns, Array]:
        """Return a row for each path, and whether it really follows it."""
        columns = take(self._context.columns, rng.integers(self._context.rows, size=paths.count))
        intervals = paths.intervals()
        missing = (intervals.low >= intervals.high) & with_nan
        missing[intervals.of_step[paths.is_last]] |= aim == "nan"
        missing |= intervals.nan_fits & (aim == "gaps")
        missing &= self.takes_nan[intervals.features]
        edges = np.flatnonzero(paths.is_last & np.isfinite(paths.cuts) & (aim == "edge"))
        for index in self._categories:
            self._choose_categories(columns, index, paths, aim, rng)
        self._write_documents(
            columns, intervals, intervals.of_step[edges[paths.go_left[edges]]], rng
        )
        self._move_numbers(columns, paths, intervals, missing, edges)
        follows = self._follows(columns, paths)
        if not follows.all() and self._inverse is not None:
            mixed = self._moved_together(columns, intervals)
            self._move_numbers(mixed, paths, intervals, missing, edges)
            better = ~self._all_steps(paths, follows) & self._all_steps(
                paths, self._follows(mixed, paths)
            )
            for column, other in zip(columns, mixed, strict=True):
                column[better] = other[better]
            follows = self._follows(columns, paths)
        if aim == "nan":
            follows &= ~paths.is_last | missing[intervals.of_step]
        elif aim == "edge" and not self._counts_words:  # no document lies next to a threshold
            follows &= ~paths.is_last | ~np.isin(paths.features, list(self._words))
        return columns, self._all_steps(paths, follows)

    def write_nearest_terms(self, columns: Columns, points: Array) -> None:
        """Write the categories and the words whose features are nearest to each row's point."""
        for index, (values, features, table) in self._categories.items():
            wanted, known = points[:, features], np.nan_to_num(table)
            costs = ~np.isnan(wanted) @ known.T**2 - 2 * np.nan_to_num(wanted) @ known.T
            is_wanted = ~np.isnan(wanted).all(axis=1)
            put(columns, index, is_wanted, values[costs[is_wanted].argmin(axis=1)])
        if self._words and self._width > 1:
            features = np.array(list(self._words))
            documents: dict[tuple[int, int], list[str]] = defaultdict(list)
            for row, place in zip(*np.nonzero(points[:, features] > 0), strict=True):
                index, term = self._words[features[place]]
                count = round(points[row, features[place]]) if self._counts_words else 1
                documents[index, row] += [term] * count
            for (index, row), words in documents.items():
                columns[index][row] = " ".join(words)

    def _follows(self, columns: Columns, paths: Paths) -> Array:
        if (seen := self._seen(columns)) is None:
            return np.zeros(len(paths.rows), bool)
        reaches = self._context.reaches(seen)[paths.rows]
        return np.asarray(paths.follow(seen[paths.rows, paths.features]) & reaches)

    @staticmethod
    def _all_steps(paths: Paths, follows: Array) -> Array:
        return np.asarray(np.bincount(paths.rows, ~follows, paths.count) == 0)

    def _choose_categories(
        self, columns: Columns, index: int, paths: Paths, aim: Aim, rng: np.random.Generator
    ) -> None:
        values, features, table = self._categories[index]
        steps = np.flatnonzero(np.isin(paths.features, features))
        steps = steps[np.argsort(paths.rows[steps], kind="stable")]
        rows, starts = np.unique(paths.rows[steps], return_index=True)
        ends = [*starts[1:], len(steps)]
        size = max(1, _MOST_CELLS // 10 * len(rows) // max(len(steps) * len(values), 1))
        for first in range(0, len(rows), size):
            chunk = slice(first, first + size)
            own = steps[starts[first] : ends[chunk][-1]]
            seen = table[:, np.searchsorted(features, paths.features[own])]
            away = np.nan_to_num(np.abs(seen - paths.cuts[own]), nan=1e30, posinf=1e30)
            is_edge = paths.is_last[own] & ~paths.has_set[own] & (aim == "edge")
            costs = np.where(paths.follow(seen, own), away * is_edge, np.inf)
            by_row = np.add.reduceat(costs, starts[chunk] - starts[first], axis=1)
            best = by_row == by_row.min(axis=0)
            chosen = np.argmax(best * rng.random(best.shape), axis=0)
            put(columns, index, rows[chunk], values[chosen])

    def _write_documents(
        self, columns: Columns, intervals: Intervals, at_top: Array, rng: np.random.Generator
    ) -> None:
        """Write the words that a path needs, and none that it forbids.

        `at_top` lists the intervals in which a count is to be as high as it may be.
        """
        documents: dict[tuple[int, int], list[str]] = defaultdict(list)
        counts = np.floor(np.fmax(intervals.low, -1)) + 1
        counts[at_top] = np.floor(intervals.high[at_top])
        if not self._counts_words:
            more = np.floor(
                np.fmax(intervals.low, 0) * rng.integers(_MOST_REPEATS, size=len(counts))
            )
            counts = np.where(intervals.low >= 0, 1 + more, 0)
        for at in np.flatnonzero(np.isin(intervals.features, list(self._words))):
            index, term = self._words[int(intervals.features[at])]
            documents[index, int(intervals.rows[at])] += [term] * int(np.clip(counts[at], 0, 1000))
        for (index, row), words in documents.items():
            columns[index][row] = " ".join(words)

    def _move_numbers(
        self, columns: Columns, paths: Paths, intervals: Intervals, missing: Array, edges: Array
    ) -> None:
        if (seen := self._seen(columns)) is None:
            return
        values, drivers = (
            seen[intervals.rows, intervals.features],
            self.drivers[intervals.features],
        )
        moves = ~((intervals.low < values) & (values <= intervals.high))
        goals = intervals.inside
        moves[intervals.of_step[edges]], goals[intervals.of_step[edges]] = True, paths.cuts[edges]
        for step in np.flatnonzero(paths.has_set & paths.go_left):
            if len(paths.sets[step]):  # codes that no encoder lists
                moves[intervals.of_step[step]], goals[intervals.of_step[step]] = (
                    True,
                    paths.sets[step][0],
                )
        moves &= (drivers >= 0) & ~missing
        if moves.any():
            self.inverter.solve(
                columns, Goals(intervals.rows[moves], intervals.features[moves], goals[moves])
            )
        nan_drivers = self.inverter.drivers[intervals.features[missing]]
        write(columns, intervals.rows[missing], nan_drivers, np.full(len(nan_drivers), np.nan))
        # A goal on a threshold ends on either side of it, and a step in front may flip the sign.
        for direction, count in ((1, 1), (-1, 2)):
            strays = np.bincount(intervals.of_step, ~self._follows(columns, paths), len(moves)) > 0
            for index in np.unique(drivers[strays & moves]):
                rows = intervals.rows[strays & moves & (drivers == index)]
                for _ in range(count):
                    columns[index][rows] = stepped(columns[index][rows], direction)

    @functools.cached_property
    def _inverse(self) -> Array | None:
        """How to move the float columns for a wanted move of the features, if steps mix them."""
        floats = self._context.indices("f")
        drivers = self.drivers[self.drivers >= 0]
        if (
            self.inverter.is_direct
            or not len(drivers)
            or not 1 < len(floats) <= _MOST_MIXED_COLUMNS
        ):
            return None
        columns = take(self._context.columns, np.zeros(len(floats) + 1, int))
        sizes = np.array([np.nanstd(self._context.columns[n]) or 1.0 for n in floats])
        for row, index in enumerate(floats):
            columns[index][row + 1] += sizes[row]
        if (seen := self._seen(columns)) is None:
            return None
        slopes = np.nan_to_num((seen[1:] - seen[0]) / sizes[:, None]) * (self.drivers >= 0)
        return np.linalg.pinv(slopes) if ((slopes != 0).sum(axis=0) > 1).any() else None

    def _moved_together(self, columns: Columns, intervals: Intervals) -> Columns:
        """Solve for all features at once, as a rotation such as PCA needs."""
        moved = [column.copy() for column in columns]
        if (seen := self._seen(columns)) is not None and self._inverse is not None:
            wanted = np.zeros_like(seen)
            wanted[intervals.rows, intervals.features] = (
                intervals.inside - seen[intervals.rows, intervals.features]
            )
            for index, shift in zip(
                self._context.indices("f"), (np.nan_to_num(wanted) @ self._inverse).T, strict=True
            ):
                moved[index] += shift.astype(moved[index].dtype)
        return moved
