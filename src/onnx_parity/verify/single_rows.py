"""The check `batch`: users' code must answer a row alone as it does among other rows."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves, flatten, output_of
from onnx_parity.core.comparator.tolerance import FLOAT32_BOUND
from onnx_parity.core.errors import RowsRefusedError, UsageError, asking_a_model, describe
from onnx_parity.core.results.check import Check
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.inputs.columns import Columns, is_missing, take
from onnx_parity.verify.comparison import Comparison

_SOME_ROWS = 8
_MOST_EXAMINED = 4  # rows that differ. If rounding explains so many, it explains the rest.
_NUDGES = (1e-12, 1e-12, 1e-9, 1e-9, 1e-6, 1e-6)  # each in both directions
_BY_BATCH = "The model answers one request otherwise than a batch, so no file can match both."
_LEARN_IT = (
    "Make each row's answer depend on that row alone. Learn means, ranks, counts and the columns "
    "of `get_dummies` in `fit` or in training, and only look them up when answering."
)
_SKIP_IT = "If such rows never reach the model, pass `--skip-probe {}`."
_NOT_ALONE = "The model answers some rows in a batch, and refuses them alone."
_BY_CALL = "The model gives another answer when it is asked again, so no file can match it."
_PASS_IT_IN = (
    "Take the clock, random numbers and any state that changes out of the code. "
    "Pass what it needs, such as today's date, in a column."
)
ByRow = dict[str, Array]  # for each output, a line of values for each row


class SingleRows:
    def __init__(self, comparison: Comparison, runner: SourceRunner) -> None:
        self._comparison, self._runner = comparison, runner
        self.failure: Check | None = None
        self._warning: Check | None = None

    def check(self) -> Check:
        return self.failure or self._warning or self._comparison.link.whole("pass", "", "batch")

    def examine(self, batch: Batch, again: Leaves, count: int, rng: np.random.Generator) -> None:
        """Ask about `count` rows alone, and about half of all in another order.

        `again` is the model's second answer to the whole batch.
        """
        result, columns = self._runner.result_for(batch), batch.columns
        if self.failure or result is None or columns is None:
            return
        whole, every = _by_row(self.leaves(result.raw), batch.rows), np.arange(batch.rows)
        where = "your rows" if batch.name == "data" else f"the probe {batch.name}"
        if found := self._difference(columns, whole, every, _by_row(again, batch.rows)):
            text = f"In {where}, {found} the second time."
            self.failure = self._failed(_BY_CALL, text, _PASS_IT_IN)
            return
        alone = [np.array([row]) for row in unusual_rows(columns, count, rng)]
        half = rng.permutation(batch.rows)[: batch.rows // 2 + 1]
        refusals = []
        for rows in (*alone, half) if batch.rows > 1 else ():
            try:
                part = self._answer(take(columns, rows))
            except RowsRefusedError as error:
                refusals += [f"row {rows[0]}: {describe(error, 160)}"] if len(rows) == 1 else []
                continue
            if found := self._difference(columns, whole, rows, part):
                how = "alone" if len(rows) == 1 else "among other rows"
                self.failure = self._failed(_BY_BATCH, f"In {where}, {found} {how}.", _LEARN_IT)
                if batch.name != "data":
                    self.failure = self.failure.advised(_SKIP_IT.format(batch.name))
                return
        if refusals and batch.name == "data":  # a probe's rows that it refuses are left out
            text = (
                f"It refused {len(refusals)} of {len(alone)} rows that were tried alone, such as "
                f"{refusals[0].rstrip('.')}."
            )
            if 2 * len(refusals) > len(alone):
                self.failure = self._failed(_BY_BATCH, text, _LEARN_IT)
            else:
                self._warning = replace(self._failed(_NOT_ALONE, text, _LEARN_IT), status="warn")

    def leaves(self, answers: dict[str, object]) -> Leaves:
        return flatten(self._runner.outputs(answers))

    def _failed(self, finding: str, example: str, fix: str) -> Check:
        link = self._comparison.link
        return link.whole("fail", f"{finding} {example}", "batch", shareable=finding).advised(fix)

    def _answer(self, columns: Columns) -> ByRow:
        rows = self._runner.feeder.table.build(columns)
        with asking_a_model():  # an answer of another shape may not fit the file's outputs
            return _by_row(self.leaves(self._runner.ask(rows)), len(columns[0]))

    def _difference(self, columns: Columns, whole: ByRow, rows: Array, part: ByRow) -> str | None:
        """Describe the first difference that rounding does not explain."""
        for name in (*whole, *part):
            ours, theirs = (own[name].shape[1] if name in own else 0 for own in (whole, part))
            if ours != theirs and (name in whole or len(rows) > 1):
                return (
                    f"row {rows[0]} has other columns: {ours} in `{output_of(name)}` at first, "
                    f"and {theirs}"
                )
        masks = {name: self._differs(whole[name][rows], part[name]) for name in whole}
        differing = np.flatnonzero(np.any([own.any(axis=1) for own in masks.values()], axis=0))
        for at in differing[:_MOST_EXAMINED]:
            wanted = {name: own[rows[[at]]] for name, own in whole.items()}
            names = [name for name, own in masks.items() if own[at].any()]
            got = {name: part[name][[at]] for name in whole}
            if not self._is_rounding(take(columns, rows[[at]]), wanted, got, names):
                place = masks[names[0]][at].argmax()
                first, second = (own[names[0]][0].tolist()[place] for own in (wanted, got))
                return (
                    f"`{output_of(names[0])}` of row {rows[at]} is {first!r:.80} at first, "
                    f"and {second!r:.80}"
                )
        return None

    def _differs(self, first: Array, second: Array) -> Array:
        """Libraries sum in another order for another size of batch, and some do it in float32."""
        if "f" not in (first.dtype.kind, second.dtype.kind) or object in (
            first.dtype,
            second.dtype,
        ):
            a, b = first.astype(object), second.astype(object)
            for own in (a, b):
                own[is_missing(own.ravel()).reshape(own.shape)] = None
            return np.asarray(a != b)
        first, second = first.astype(float), second.astype(float)
        leaf = compare({"": first}, {"": second}, self._comparison.tolerance).leaves[""]
        sizes = np.max(np.abs(first), axis=0, initial=0, where=np.isfinite(first))
        return np.asarray(leaf.bad & ~(leaf.error <= FLOAT32_BOUND * sizes))

    def _is_rounding(self, row: Columns, wanted: ByRow, got: ByRow, names: list[str]) -> bool:
        """It is if the row's scores or neighbours tie, or if its last digits decide the answer."""
        methods = self._comparison.methods
        if all(methods.get(name) == "predict" for name in names):
            for name, scores in wanted.items():
                if methods.get(output_of(name)) in ("predict_proba", "decision_function"):
                    best = np.sort(scores[0] if scores.shape[1] > 1 else np.r_[scores[0], 0])[-2:]
                    if best[1] - best[0] <= FLOAT32_BOUND * max(1, abs(best[1])):
                        return True
        if self._runner.source.tied_rows(self._runner.feeder.table.build(row)):
            return True
        left = [wanted, got]
        for near in self._near(row):
            left = [own for own in left if not self._agrees(own, near, names)]
            if not left:
                return True
        return False

    def _agrees(self, one: ByRow, other: ByRow, names: list[str]) -> bool:
        return all(
            name in other
            and one[name].shape == other[name].shape
            and not self._differs(one[name], other[name]).any()
            for name in names
        )

    def _near(self, row: Columns) -> Iterator[ByRow]:
        """Yield the answers to a row alone, as it is and with its floats moved a little."""
        for number, (size, way) in enumerate([(0, 0), *itertools.product(_NUDGES, (1, -1))]):
            signs = np.random.default_rng((number + 1) // 2).choice([-way, way], len(row))
            moved = [
                own * own.dtype.type(1 + sign * size) if own.dtype.kind == "f" else own
                for own, sign in zip(row, signs, strict=True)
            ]
            try:
                yield self._answer(moved)
            except RowsRefusedError:
                continue


def require_batches(runner: SourceRunner) -> None:
    """Raise a `UsageError` if the code takes only one row, or gives one answer for many rows."""
    table = runner.feeder.table

    def size(rows: Array) -> int | None:
        try:
            with asking_a_model():
                answers = runner.ask(table.build(take(table.columns, rows)))
                return sum(leaf.size for leaf in flatten(runner.outputs(answers)).values())
        except RowsRefusedError:
            return None

    some = np.arange(_SOME_ROWS) % len(table)
    if (one := size(some[:1])) and size(some) in (one, None) and size(some * 0) in (one, None):
        raise UsageError(
            f"{runner.source.name} answers one row at a time, and a file answers every row of a "
            "batch. Give a function that does so too, such as "
            "`lambda rows: [handler(rows.iloc[[n]]) for n in range(len(rows))]`."
        )


def _by_row(leaves: Leaves, rows: int) -> ByRow:
    """Leave out what has no line for each row, such as the keys of a ZipMap."""
    found = {}
    for name, leaf in leaves.items():
        if rows == 1 or name.endswith("{keys}"):
            found[name] = leaf.reshape(1, leaf.size)
        elif rows in leaf.shape[:2]:  # multi-output models put the targets first
            by_row = np.moveaxis(leaf, leaf.shape.index(rows), 0)
            found[name] = by_row.reshape(rows, leaf.size // rows)
    return {name: own for name, own in found.items() if not name.endswith("{keys}")}


def unusual_rows(columns: Columns, count: int, rng: np.random.Generator) -> list[int]:
    """Return the first row, then rows with a gap, an extreme or a rare value, then any."""
    gaps, extremes = [], []
    for column in (columns[n] for n in rng.permutation(len(columns))[:100]):
        missing = is_missing(column)
        gaps += rng.permutation(np.flatnonzero(missing))[:1].tolist()
        if not len(present := np.flatnonzero(~missing)):
            continue
        if column.dtype == object:
            texts = np.array([str(cell)[:40] for cell in column[present]])
            _, firsts, counts = np.unique(texts, return_index=True, return_counts=True)
            extremes.append(present[firsts[counts.argmin()]])
        else:
            extremes += [present[column[present].argmax()], present[column[present].argmin()]]
    anywhere = rng.permutation(len(columns[0]))[:count]
    order = [0, *gaps[: count // 2], *extremes[: count // 2], *anywhere]
    return list(dict.fromkeys(map(int, order)))[:count]
