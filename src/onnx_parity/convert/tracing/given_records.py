"""Stand-ins for rows that come as a list of dictionaries, from which any key may be absent."""

import itertools
from collections.abc import Sequence
from typing import Any

from onnx_parity.convert.absent_keys import MOST_OPTIONAL
from onnx_parity.convert.frame import Frame
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.batches import Listed, RowCount
from onnx_parity.convert.tracing.objects.grids import Rows
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.scalars import scalar
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import Cell, as_python
from onnx_parity.graph.stops import add_stop
from onnx_parity.graph.values import DOUBLE, TEXT
from onnx_parity.inputs.records import ABSENT


class UnopenedRecords(StandIn):
    """It can only be handed to a vectorizer, and then any key may be absent."""

    owner, real_type = "dictionaries", list

    def __init__(self, frame: Frame, rows: Rows) -> None:
        self.frame, self.rows = frame, rows.unlabelled()

    def truth(self) -> Mask:
        return RowCount(self.rows).truth()


def opened_records(x: Frame, cells: Sequence[Cell], rows: Rows) -> Listed:
    """A few keys may be absent. For the others the file stops."""
    trace, absent = current(), dict[Any, Mask]()
    optional = [key for key in x.sample.fields if key in x.conversion.optional_keys]
    if len(optional) > MOST_OPTIONAL:
        what = f"reads dictionaries from which more than {MOST_OPTIONAL} keys can be absent"
        trace.refuse(what, "Fill in the keys before the model, or let it take a DataFrame.")
    for key, block in zip(x.sample.fields, x.blocks, strict=True):
        is_gap = block.equals("") if block.dtype == TEXT else block.cast(DOUBLE).is_nan()
        if block.blanks == (ABSENT,) and key in optional:
            absent[key] = is_gap
        elif block.blanks == (ABSENT,):
            add_stop(is_gap, f"the key {key} is absent, which it never was in the rows")
            x.conversion.warnings.add(
                "The file stops where a key is absent that all your rows have."
            )
    values = {
        key: scalar(as_python(cell)) for key, cell in zip(x.sample.fields, cells, strict=True)
    }
    forms = []
    for flags in itertools.product((False, True), repeat=len(absent)):
        lacking = set(itertools.compress(absent, flags))
        mask = both(*(own if key in lacking else negated(own) for key, own in absent.items()))
        forms.append((mask, {key: own for key, own in values.items() if key not in lacking}))
    return Listed(merged([*forms[:-1], (True, forms[-1][1])]), rows)
