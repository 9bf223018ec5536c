"""The ways to give a data file's columns to a model, and the choice of one that it accepts."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.errors import UsageError
from onnx_parity.core.listing import listed
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.code.outputs import named_results
from onnx_parity.frameworks.rows import main_answer
from onnx_parity.frameworks.sklearn.dictionaries import from_table
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.inputs.readers import retyping
from onnx_parity.inputs.readers.layout import Column, ReadOptions, is_inferred, is_seldom_a_feature

_ROWS_TRIED = 200
_MOST_SETS_OF_DATES = 64
_CONTAINERS = {"Series": "a Series", "list": "a list", "array": "an array"}
_CONTAINERS |= {"records": "dictionaries"}


@dataclass(frozen=True)
class RowForm:
    """One way to give a file's columns to a model. The defaults are those of `read_csv`."""

    source: Framework
    columns: Sequence[Column]  # none, if the model does not say which it takes
    options: ReadOptions
    dates: Sequence[int] = ()
    numbers: Sequence[int] = ()
    left_out: Sequence[int] = ()
    container: str = "DataFrame"
    advice: list[str] = field(default_factory=list)

    def name(self, index: int) -> Any:
        names = self.options.columns or self.options.titles
        return names[index] if names else index

    def of(self, batch: Sequence[Any]) -> Any:
        if self.columns and self.container == "records":
            names = [column.name for column in self.columns]
            return _without_gaps(self.source, pd.DataFrame(dict(zip(names, batch, strict=True))))
        if self.columns:
            rows = self.source.as_rows(self.columns, batch)
            if self.source.replaces_spaces and isinstance(rows, pd.DataFrame):
                titles = self.options.titles
                return rows.rename(columns={title.replace(" ", "_"): title for title in titles})
            return rows
        kept = {self.name(n): own for n, own in enumerate(batch) if n not in self.left_out}
        frame = pd.DataFrame(kept)
        if self.container == "records":
            return _without_gaps(self.source, frame)
        if self.container in ("Series", "list"):
            return frame.iloc[:, 0] if self.container == "Series" else frame.iloc[:, 0].tolist()
        return frame.to_numpy() if self.container == "array" else frame

    def as_accepted(self, batch: Sequence[Any], prefers_list: bool) -> "RowForm":
        """Return the first way in which the model gives an answer for each row."""
        if not is_inferred(self.columns):
            return self
        few = [column[:_ROWS_TRIED] for column in batch]
        ways = (
            replace(layout, dates=dates, numbers=numbers)
            for layout in self._layouts(len(batch), prefers_list)
            for dates, numbers in layout._types(batch)
        )
        if accepted := next((way for way in ways if way._problem(few) is None), None):
            return accepted
        if not has_own_code(self.source.model):
            return self
        names = listed([str(self.name(n)) for n in range(len(batch))])
        given = f"The code was given the columns {names}, in the types of pandas.read_csv."
        advice = [given if self.columns else f"{given} --columns chooses some."]
        *_, (dates, numbers) = self._types(batch)
        retyped = replace(self, dates=dates, numbers=numbers)
        if (problem := retyped._problem(few)) not in (None, self._problem(few)):
            advice.append(f"It was also given them {retyped._changes()}. {problem}")
        return replace(self, advice=advice)

    def _layouts(self, width: int, prefers_list: bool) -> Iterator["RowForm"]:
        if self.columns:
            yield self
            return
        labels = [n for n in range(width) if is_seldom_a_feature(self.name(n))]
        can_leave_out = 0 < len(labels) < width and not self.options.columns
        for container in (*["list"] * prefers_list, "DataFrame", *_CONTAINERS):
            for left_out in ([], labels) if can_leave_out else ([],):
                if container in ("DataFrame", "array", "records") or width - len(left_out) == 1:
                    yield replace(self, container=container, left_out=left_out)

    def _types(self, batch: Sequence[Any]) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        """Yield the columns to read as dates and as numbers, the fewest first."""
        kinds = [column.kind for column in self.columns] or ["inferred"] * len(batch)
        own = [n for n, kind in enumerate(kinds) if kind == "inferred"]
        own = [n for n in own if n not in (*self.left_out, *self.dates)]
        dates = [n for n in own if retyping.holds_dates(batch[n])]
        numbers = [n for n in own if n not in dates and retyping.holds_numbers(batch[n])]
        sets = (s for size in range(len(dates)) for s in itertools.combinations(dates, size))
        chosen = [*itertools.islice(sets, _MOST_SETS_OF_DATES), dates]
        for as_numbers in ([], numbers) if numbers else ([],):
            yield from (([*self.dates, *as_dates], as_numbers) for as_dates in chosen)

    def on_trial(self, few: Sequence[Any]) -> Any:
        """As `of`, with stand-ins for dates and numbers that cannot be read."""
        batch = [retyping.some_dates(c) if n in self.dates else c for n, c in enumerate(few)]
        for n in self.numbers:
            batch[n] = retyping.some_numbers(few[n], self.options.decimal)
        return self.of(batch)

    def _problem(self, few: Sequence[Any]) -> str | None:
        """Say why the model gives no answer for each row, if so."""
        try:
            answer = main_answer(self.source, self.on_trial(few))
        except UsageError as error:
            return str(error)
        # Code for a list of texts takes a DataFrame for the list of its columns' names.
        lengths = {_length(part) for part in named_results(answer).values()}
        is_by_column = lengths == {len(few) - len(self.left_out)} != {len(few[0])}
        return "It answers for each column, and not for each row." if is_by_column else None

    def notes(self) -> list[str]:
        changes = self._changes()
        return self.advice or ([f"The code takes the rows {changes}."] if changes else [])

    def _changes(self) -> str:
        def names(indices: Sequence[int]) -> str:
            return listed([str(self.name(n)) for n in indices])

        changes = [f"with {names(self.dates)} as dates"] if self.dates else []
        changes += [f"with {names(self.numbers)} as numbers"] if self.numbers else []
        changes += [f"without {names(self.left_out)}"] if self.left_out else []
        changes += [f"as {_CONTAINERS[self.container]}"] if self.container in _CONTAINERS else []
        return ", ".join(changes)


def _length(values: Any) -> int | None:
    shape = getattr(values, "shape", (len(values),) if isinstance(values, list) else ())
    return shape[0] if shape else None


def _without_gaps(source: Framework, table: pd.DataFrame) -> list[Any]:
    """Return dictionaries. A table has one kind of gap, where they have NaN and an absent key."""
    some = table[table.isna().any(axis=1)][:_ROWS_TRIED]
    trials = (some.to_dict("records"), from_table(source.model, some)) if len(some) else ()
    if len({answer_as_bytes(source, own) for own in trials} - {None}) > 1:
        raise UsageError(
            "The rows have gaps, and the model answers NaN otherwise than an absent key. Give "
            "them as JSON Lines, which has null for the one and leaves the other out."
        )
    return from_table(source.model, table)
