"""A list of strings for each row, and what Python does with such lists."""

from dataclasses import dataclass

from onnx_parity.convert.text.streams import chosen, grouped, indices, numbered, size, taken, up_to
from onnx_parity.graph.values import BOOL, INT, Value


@dataclass(frozen=True)
class Words:
    items: Value  # [M, T] with T >= 1, and "" where absent
    present: Value  # [M, T]; absent items may lie anywhere


def laid_out(pieces: Value, rows: Value, columns: Value, counts: Value) -> Words:
    """Return lists of `counts` items, each joined from the pieces of its row and column."""
    width = counts.op("Concat", counts.constant([1]), axis=0).op("ReduceMax")
    items = grouped(pieces, rows * width + columns, size(counts) * width)
    present = up_to(width) < as_column(counts)
    return Words(shaped_like(items, present), present)


def as_column(values: Value) -> Value:
    return values.op("Unsqueeze", values.constant([1], INT))


def shaped_like(values: Value, other: Value) -> Value:
    return values.op("Reshape", other.op("Shape", dtype=INT), allowzero=1)


def only(words: Words, kept: Value) -> Words:
    present = words.present.op("And", kept)
    return Words(words.items.replaced(present.op("Not"), ""), present)


def count(words: Words) -> Value:
    return _row_sums(words.present)


def item(words: Words, index: int) -> tuple[Value, Value]:
    """Return each list's item, or "" if it has none there, and whether it has one."""
    is_it = words.present.op("And", _places(words, index).equals(index))
    exists = _row_sums(is_it).cast(BOOL)
    column = as_column(_row_sums(is_it.cast(INT) * up_to(_width(words))))
    found = words.items.op("GatherElements", column, axis=1).reshaped(-1)
    return found.replaced(exists.op("Not"), ""), exists


def part(words: Words, start: int | None, stop: int | None) -> Words:
    """As `words[start:stop]`."""
    kept = words.present
    if start is not None:
        kept = kept.op("And", _places(words, start) >= start)
    if stop is not None:
        kept = kept.op("And", _places(words, stop) < stop)
    return only(words, kept)


def joined_by(words: Words, separator: str) -> Value:
    """As `separator.join(words)`."""
    places = indices(words.present.reshaped(-1))
    items = taken(words.items.reshaped(-1), places)
    if separator:
        is_later = taken(_places(words, 0).reshaped(-1), places) > 0
        items = is_later.cast(INT).look_up(["", separator], items.dtype).op("StringConcat", items)
    return grouped(items, places / _width(words), size(words.items))


def distinct(words: Words) -> Words:
    """Keep the first of equal items."""
    present = words.present.reshaped(-1)
    places = chosen(numbered(present), present)
    # `Unique` takes no empty tensor, so a last item stands for itself, beyond all rows.
    places = places.op("Concat", size(present), axis=0)
    items = words.items.reshaped(-1).op("Concat", words.items.constant([""]), axis=0)
    _, codes = _unique(taken(items, places))
    firsts, _ = _unique(places / _width(words) * size(places) + codes)
    marks = places.constant([0]).op("Expand", size(items))
    kept = taken(places, firsts)
    marks = marks.op("ScatterElements", kept, kept.constant([1]).op("Expand", size(kept)))
    return only(words, shaped_like(taken(marks, numbered(present)).cast(BOOL), words.present))


def _unique(values: Value) -> tuple[Value, Value]:
    """Return where each distinct value first stands, and a number for each value."""
    _, firsts, codes = values.graph.node("Unique", [values.name], {"sorted": 0}, outputs=3)
    return Value(values.graph, firsts, INT, 1), Value(values.graph, codes, INT, 1)


def _width(words: Words) -> Value:
    return words.present.op("Shape", dtype=INT, start=1)


def _row_sums(amounts: Value) -> Value:
    return amounts.cast(INT).op("ReduceSum", amounts.constant([1], INT), keepdims=0, width=1)


def _places(words: Words, index: int) -> Value:
    """Return each item's index in its list, which is negative if `index` is."""
    ones, axis = words.present.cast(INT), words.present.constant(1, INT)
    return -ones.op("CumSum", axis, reverse=1) if index < 0 else ones.op("CumSum", axis) - 1
