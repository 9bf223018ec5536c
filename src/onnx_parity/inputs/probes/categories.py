"""Categories: those that the model knows, those that it does not, and the empty one."""

from typing import Any

import numpy as np

from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.context import NoRowsError, ProbeContext
from onnx_parity.inputs.probes.text import text_columns

_ROWS_EACH = 4


def _categories(context: ProbeContext) -> dict[int, list[Any]]:
    """Any column of strings that is not text counts, even where no encoder was found for it."""
    found = {
        index: sorted({value for value in context.columns[index] if isinstance(value, str)})
        for index in context.indices("O")
        if index not in text_columns(context)
    }
    return found | context.categories


@probe("known-categories")
def known_categories(context: ProbeContext) -> Columns | None:
    if context.structure.categories and not context.categories:
        raise NoRowsError("no input was found that reaches a category")
    changes = [{index: value} for index, values in context.categories.items() for value in values]
    return context.with_values(context.rng("known-categories"), changes * 2)


@probe("unseen-categories")
def unseen_categories(context: ProbeContext) -> Columns | None:
    changes = []
    for index, known in _categories(context).items():
        kind = context.columns[index].dtype.kind
        unseen: list[Any] = []
        if kind == "O":
            first = str(known[0]) if known else "x"
            unseen = ["never seen", "größe 大", first.swapcase(), f"{first} ", first[:-1] or "?"]
        elif known and kind != "b":
            unseen = [max(known) + 1, max(known) + 100, min(known) - 1]
            unseen += [float(np.median(known)) + 0.25] if kind == "f" else []
            # A file that rounds to float32 takes these for the known ones.
            large = [value for value in known if abs(value) >= 2**24]
            unseen += [value + step for value in large for step in (-1, 1)]
        changes += [{index: value} for value in unseen if value not in known]
    return context.with_values(context.rng("unseen-categories"), changes * _ROWS_EACH)


@probe("empty-categories")
def empty_categories(context: ProbeContext) -> Columns | None:
    indices = [index for index in _categories(context) if index in context.indices("O")]
    changes = [{index: ""} for index in indices] + [dict.fromkeys(indices, "")] * bool(indices)
    return context.with_values(context.rng("empty-categories"), changes * _ROWS_EACH)
