"""Rows for models of neighbours, and just beside where a linear classifier's label changes."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.inputs.columns import Columns, stacked, take
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.context import NoRowsError, ProbeContext, joined
from onnx_parity.inputs.structure import View

_MIXED_ROWS = 200
_PATHS, _ROUNDS, _SECTIONS = 50, 7, 8
# Shares of the way between two rows. The last is well beyond float32's rounding, and well within
# float16's.
_BESIDE = (1e-3, 1e-4, 2e-5)


def beside_swaps(context: ProbeContext) -> Iterator[Columns]:
    for nearest in context.structure.neighbours if context.indices("f") else ():
        with contextlib.suppress(RowsRefusedError):  # a step refuses what lies between two rows
            yield from _beside_changes(context, nearest, _BESIDE[-1:])


@probe("fitted-tables")
def recombined(context: ProbeContext) -> Columns | None:
    """The real rows may be stored ones, so mix their cells and words into new rows."""
    if not context.structure.neighbours:
        return None
    rng = context.rng("recombined")
    columns = [column[rng.integers(context.rows, size=_MIXED_ROWS)] for column in context.columns]
    for index in context.vocabularies:
        documents = [text.split() for text in context.columns[index] if isinstance(text, str)]
        if words := [word for document in documents for word in document]:
            lengths = rng.choice(list(map(len, documents)), _MIXED_ROWS)
            columns[index][:] = [" ".join(rng.choice(words, length)) for length in lengths]
    return columns


@probe("decision-boundaries")
def decision_boundaries(context: ProbeContext) -> Columns | None:
    """A linear classifier's label has weights of its own, which its scores may not show."""
    if not context.structure.linear_labels or not context.indices("f"):
        return None
    for reach in (1, 10, 100):  # beyond the second row, if every real row has one class
        found: list[Columns] = []
        for labels in context.structure.linear_labels:
            with contextlib.suppress(RowsRefusedError):
                found += _beside_changes(context, labels, _BESIDE, reach)
        if found:
            return joined(found)
    raise NoRowsError("changing only a row's numbers never changed its label")


def _without_nan(choices: Array) -> Array:
    """A row that users' code keeps from the model has NaN, which must equal itself."""
    return choices if (choices == choices).all() else choices.astype(str)


def _beside_changes(
    context: ProbeContext, choice: View, distances: Sequence[float], reach: float = 1
) -> Iterator[Columns]:
    """Bisect lines between pairs of rows for a point at which `choice` changes."""
    starts, ends = context.rng("swaps").integers(context.rows, size=(2, _PATHS))

    def at(shares: Array) -> Columns:
        rows = take(context.columns, np.resize(starts, shares.size))
        for index in context.indices("f"):
            way = np.resize(context.columns[index][ends], shares.size) - rows[index]
            rows[index] += reach * shares.ravel() * way
        return rows

    def chosen(shares: Array) -> Array:
        rows = context.build(at(shares))
        with asking_a_model():
            found = choice(rows)
        return _without_nan(as_array(found)).reshape(*shares.shape, -1)

    low, high = np.zeros(_PATHS), np.ones(_PATHS)
    first = chosen(low)
    changing = (chosen(high) != first).any(axis=1)
    for _ in range(_ROUNDS if changing.any() else 0):
        points = np.linspace(low, high, _SECTIONS + 1)
        has_changed = np.vstack(
            [(chosen(points[1:-1]) != first).any(axis=2), np.ones(_PATHS, bool)]
        )
        section = has_changed.argmax(axis=0)
        low, high = np.take_along_axis(points, np.stack([section, section + 1]), axis=0)
    # Rows that start on a tie would show only that tie.
    if (kept := changing & (low > min(distances))).any():
        yield stacked([take(at(low + sign * d), kept) for d in distances for sign in (-1, 1)])
