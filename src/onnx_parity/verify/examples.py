"""Asks a model and its file about made-up rows, for the examples and the rules of `--serving`."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from onnx_parity.core.comparator.diff import compare, distance
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.check import EXAMPLES, Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.session import Feeds
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.inputs.columns import Columns, is_numeric, is_time, put, take
from onnx_parity.inputs.made_up import constants_in, made_up
from onnx_parity.inputs.serving import Input
from onnx_parity.verify.export import Export
from onnx_parity.verify.merging import merged

# What becomes of a value. With `undefined` the model refuses it, and the file gives some answer.
Rule = Literal["answered", "stops", "undefined", "impossible"]
_DRAWN, _ORDINARY, _FEW = 24, 8, 3  # rows
_MOST_COLUMNS = 24  # that get examples of their own
_UNKNOWN, _NOT_ASCII = "never seen", "Größe 大 café"
_NO_ROWS = (
    "No made-up row was found that the model answers, so there are no examples. Leave --serving "
    "out, and write the file with -o."
)


@dataclass(frozen=True)
class Example:
    name: str
    feeds: Feeds
    expected: Leaves = field(default_factory=dict)  # the model's, in the types of the file
    bounds: Leaves = field(default_factory=dict)  # for each float, by how much it may differ
    stop: str | None = None  # why the file stops instead


class Examples:
    def __init__(self, export: Export) -> None:
        self._export, self._context, self._parts = export, export.context, itertools.count()
        self._checks: list[Check] = []
        self._inputs = {n: own for own in export.runner.feeder.inputs for n in own.columns}
        self._names = export.runner.feeder.table.names or export.titles
        self.found: list[Example] = []
        # These three are by column. Where a model holds only hashes, the names are the user's.
        known = self._context.structure
        hashed = {own.view for own in known.hashed_categories}
        known = replace(known, categories=[c for c in known.categories if c.view not in hashed])
        self.categories = self._context.categories_in(known)
        self.missing: dict[int, Rule] = {}
        self.unknown: dict[int, Rule] = {}

    def check(self) -> Check:
        """Make the examples, and return what comparing the two sides on them has found."""
        link = self._export.comparison.link
        if rows := self._ordinary_rows(False) or self._ordinary_rows(True):
            for number in range(len(rows[0])):
                self._try(f"ordinary row {number + 1}", take(rows, [number]))
            self._try("the ordinary rows in one batch", rows)
            self._edges(take(rows, [0]))
        if not any(c.fails for c in self._checks) and not any(e.expected for e in self.found):
            return link.check(EXAMPLES, "missing", _NO_ROWS, shareable=_NO_ROWS)
        return merged(self._checks)

    def _batch(self, columns: Columns) -> Batch | None:
        try:
            return self._export.probe_batch(EXAMPLES, columns, next(self._parts))
        except UsageError:  # an input's type cannot hold the value
            return None

    def _is_answered(self, columns: Columns) -> bool:
        if (batch := self._batch(columns)) is None:
            return False
        sides = (self._export.file, self._export.runner)
        results = (side.run(batch, f"example {batch.part} {side.label}") for side in sides)
        return not any(isinstance(result, Failure) for result in results)

    def _ordinary_rows(self, keeps_common_words: bool) -> Columns | None:
        """Code may need such words, as it does a unit or the name of a month."""
        context, constants = self._context, constants_in(self._export.file.model)
        rng, real = context.rng(EXAMPLES), context.columns
        terms, every = context.vocabularies, self._export.runner.feeder.table.columns
        make = functools.partial(made_up, keeps_common_words=keeps_common_words)
        drawn = [
            make(
                every[n] if own.dtype == object else own,
                _DRAWN,
                rng,
                constants,
                self._fitting(n),
                terms.get(n, ()),
            )
            for n, own in enumerate(real)
        ]
        if len(kept := self._answered(drawn)) < _FEW:
            # Each column then keeps those of its values that are answered in a real row.
            for n in self._inputs:
                trial = [own if k == n else real[k][[0] * _DRAWN] for k, own in enumerate(drawn)]
                drawn[n] = np.resize(drawn[n][self._answered(trial) or slice(None)], _DRAWN)
            kept = self._answered(drawn)
        return take(drawn, kept) if kept else None

    def _fitting(self, index: int) -> list[Any]:
        is_text = self._context.columns[index].dtype == object
        return [v for v in self.categories.get(index, ()) if is_text or not isinstance(v, str)]

    def _answered(self, rows: Columns) -> list[int]:
        answered = (n for n in range(len(rows[0])) if self._is_answered(take(rows, [n])))
        return list(itertools.islice(answered, _ORDINARY))

    def _edges(self, row: Columns) -> None:
        plain, shown = self._batch(row), set(list(self._inputs)[:_MOST_COLUMNS])
        assert plain is not None
        for n, fed in self._inputs.items():
            name, gap = self._names[n] if self._names else f"column {n}", self._gap(n, fed)
            if not gap:
                self.missing[n] = "impossible"
            elif n in shown or fed.dtype.kind != "f":
                self.missing[n] = self._try(f"{name} is missing", _with(row, gap), n in shown)
            else:
                self.missing[n] = self._of_a_wide_table(n, fed, plain)
            for unknown in self._unknown(n, fed):
                changed = _with(row, {n: unknown})
                self.unknown[n] = self._try(f"{name} is unknown", changed, n in shown)
        numbers = [n for n, own in enumerate(row) if own.dtype.kind in "fi"]
        numbers = [n for n in numbers if n in self._inputs and n not in self.categories]
        texts = [n for n, own in self._inputs.items() if own.dtype == object]
        open_to_gaps = [n for n, rule in self.missing.items() if rule == "answered"]
        changes = {
            "all that may be missing is": {
                n: self._gap(n, self._inputs[n])[n] for n in open_to_gaps
            },
            "the numbers are zero": dict.fromkeys(numbers, 0),
            "the numbers are negative": {n: -abs(row[n][0]) - 1 for n in numbers},
            "the numbers are large": {n: _large(row[n]) for n in numbers},
            "the texts are not ASCII": dict.fromkeys(texts, _NOT_ASCII),
            "the texts are in capitals": {n: str(row[n][0]).upper() for n in texts},
        }
        for name, change in changes.items():
            if change:
                self._try(name, _with(row, change))

    def _gap(self, index: int, fed: Input) -> dict[int, Any]:
        """Return the change that leaves a column's value out, if its input can say that."""
        if is_time(column := self._context.columns[index]):
            return {index: np.array("NaT", column.dtype)}
        if fed.dtype == object:
            return {index: (self._context.blanks.get(index) or [np.nan])[0]}
        return {index: np.nan} if fed.dtype.kind == "f" else {}

    def _unknown(self, index: int, fed: Input) -> Iterator[Any]:
        if fed.dtype == object:
            yield _UNKNOWN
        elif (known := self._fitting(index)) and fed.dtype != bool:
            yield max(known) + 1

    def _of_a_wide_table(self, index: int, fed: Input, plain: Batch) -> Rule:
        """The probes have compared such rows, and asking the model for each column takes long."""
        tensor = plain.feeds[fed.name].copy()
        tensor.flat[fed.columns.index(index)] = np.nan
        batch = Batch(EXAMPLES, 1, plain.feeds | {fed.name: tensor})
        if isinstance(self._export.file.run(batch, f"example gap {index}"), Failure):
            return "stops"
        return "answered" if index in self._context.open_to_nan else "undefined"

    def _try(self, name: str, columns: Columns, is_shown: bool = True) -> Rule:
        if (batch := self._batch(columns)) is None:
            return "impossible"
        comparison = self._export.comparison
        is_refused = isinstance(comparison.run_reference(batch), Failure)
        ours = self._export.file.run(batch, f"example {batch.part}")
        if isinstance(ours, Failure) and ours.type == "error":
            stop = reason_for_stop(ours.reason) or (is_refused and "the model refuses this too")
            if stop:
                self.found += [Example(name, batch.feeds, stop=stop)] * is_shown
                return "stops"
        if is_refused:
            return "undefined"
        self._checks.append(check := comparison.check(batch))
        if check.status in ("pass", "skipped") and is_shown:
            self.found += self._answered_example(name, batch)
        return "answered"

    def _answered_example(self, name: str, batch: Batch) -> list[Example]:
        """A client compares each element, so one that only a `quantile` excuses is no example."""
        comparison = self._export.comparison
        theirs, ours = comparison.outputs(batch)
        assert not isinstance(theirs, Failure) and not isinstance(ours, Failure)
        expected, bounds = {}, {}
        for output, leaf in compare(theirs, ours, comparison.tolerance).leaves.items():
            expected[output] = leaf.expected.astype(leaf.actual.dtype)
            if kind_of(leaf.actual) == "float":
                bounds[output] = np.broadcast_to(leaf.bound, leaf.actual.shape)
                if (distance(expected[output], leaf.actual) > bounds[output]).any():
                    return []
        return [Example(name, batch.feeds, expected, bounds)]


def _with(row: Columns, change: dict[int, Any]) -> Columns:
    changed = take(row, [0])
    for index, value in change.items():
        if is_numeric(changed[index]) and isinstance(value, str):
            changed[index] = changed[index].astype(object)
        put(changed, index, 0, value)
    return changed


def _large(column: Array) -> Any:
    large = 100 * (abs(column[0].item()) + 1)
    return min(large, np.iinfo(column.dtype).max) if column.dtype.kind == "i" else large
