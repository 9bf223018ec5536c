"""The methods of text and of lists of words, on cells."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from onnx_parity.convert.parsing.numbers import Parsed
from onnx_parity.convert.text import methods, regexes, words
from onnx_parity.convert.text.patterns import NoFormError
from onnx_parity.convert.text.strings import Partial
from onnx_parity.convert.text.words import Words, shaped_like
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Items,
    Kind,
    chosen,
    constant,
    count_of,
    flag,
    spread,
    text_of,
    whole,
)
from onnx_parity.graph.values import BOOL, TEXT, Value

_MANY = 2  # the width of values along a list, whose true width only a run knows


def text_cell(text: Value) -> Cell:
    return Cell.of(Kind.TEXT, text)


def _flat(cell: Cell) -> tuple[Value, Callable[[Value], Value]]:
    """Return the texts on one axis, and a function that gives an answer their shape."""
    text = current().for_each_row(text_of(cell))
    return text.reshaped(-1), lambda answer: replace(shaped_like(answer, text), width=text.width)


def on_text(cell: Cell, function: Callable[..., Any], *arguments: Any, **options: Any) -> Cell:
    """Apply a function of `convert/text`. The result means nothing where the cell is no text."""
    trace, (flat, shaped) = current(), _flat(cell)
    try:
        found = function(flat, *arguments, **options)
    except NoFormError as error:
        trace.refuse_use(f"with {error}")
    if isinstance(found, Words):
        if text_of(cell).width > 1:
            trace.refuse_use("inside a loop over words or letters")
        return list_cell(found)
    if isinstance(found, tuple):
        return chosen(shaped(found[1]), text_cell(shaped(found[0])), constant(None))
    value = shaped(found.value if isinstance(found, Partial) else found)
    if isinstance(found, Partial):
        value = trace.limited(value, both(cell.when(Kind.TEXT), shaped(found.beyond)), found.reason)
    if value.dtype == TEXT:
        return text_cell(value)
    return flag(value) if value.dtype == BOOL else whole(value)


def parsed(cell: Cell, read: Callable[[Value], Parsed], what: str) -> tuple[Value, Mask]:
    """Return what a function of `convert/parsing` reads, and where the cell is invalid text."""
    (flat, shaped), is_text = _flat(cell), cell.when(Kind.TEXT)
    found = read(flat)
    beyond, reason = shaped(found.beyond), f"a text is {what} in a form that the file cannot read"
    value = current().limited(shaped(found.value), both(is_text, beyond), reason)
    current().limit(both(is_text, beyond, negated(shaped(found.is_valid))), reason)
    return value, both(is_text, negated(shaped(found.is_valid)))


def require_text(cell: Cell, error: Exception | None = None) -> None:
    trace = current()
    error = error or TypeError(f"`{trace.operation}` gets a value that is not text")
    trace.raise_on(negated(cell.when(Kind.TEXT)), error)


def concatenated(*cells: Cell) -> Cell:
    text, *rest = map(text_of, cells)
    for other in rest:
        text = text.op("StringConcat", other)
    return text_cell(text)


def list_cell(found: Words) -> Cell:
    items, present = (replace(value, width=_MANY) for value in (found.items, found.present))
    return Cell.of(Kind.LIST, Items(text_cell(items), present))


def words_of(cell: Cell) -> Words:
    items = cell.value(Kind.LIST)
    if set(items.cell.cases) != {Kind.TEXT}:
        current().refuse_use("on a list of other things than text")
    texts = spread(items.cell.value(Kind.TEXT), items.present)
    return Words(texts.replaced(items.present.op("Not"), ""), items.present)


def _by_kind(cell: Cell, of_text: Callable[[], Cell], of_list: Callable[[], Cell]) -> Cell:
    if not cell.has(Kind.LIST):
        return of_text()
    return chosen(cell.when(Kind.LIST), of_list(), of_text()) if cell.has(Kind.TEXT) else of_list()


def length(cell: Cell) -> Cell:
    return _by_kind(
        cell,
        lambda: on_text(cell, methods.length),
        lambda: whole(count_of(cell.value(Kind.LIST).present)),
    )


def joined(cell: Cell, separator: str) -> Cell:
    letters = _by_kind(cell, lambda: on_text(cell, methods.letters_of), lambda: cell)
    return text_cell(words.joined_by(words_of(letters), separator).reshaped(-1, 1))


def part(cell: Cell, key: slice) -> Cell:
    """As `value[start:stop]`."""
    if key.step not in (None, 1) or any(
        type(end) not in (int, type(None)) for end in (key.start, key.stop)
    ):
        current().refuse_use("with a step, or with ends that vary")
    return _by_kind(
        cell,
        lambda: on_text(cell, methods.sliced, key.start, key.stop),
        lambda: list_cell(words.part(words_of(cell), key.start, key.stop)),
    )


def item(cell: Cell, index: int) -> Cell:
    """As `value[index]`, with None where it is too short."""

    def letter() -> Cell:
        found = part(cell, slice(index, index + 1 or None))
        return chosen(text_of(found).equals(""), constant(None), found)

    def word() -> Cell:
        text, exists = (value.reshaped(-1, 1) for value in words.item(words_of(cell), index))
        return chosen(exists, text_cell(text), constant(None))

    return _by_kind(cell, letter, word)


def substituted(
    cell: Cell, pattern: re.Pattern[str], new: Any, count: int = 0, *, arrow: bool = False
) -> Cell:
    if not isinstance(new, str):
        current().refuse_use("with a replacement that is not a fixed text")
    return on_text(cell, regexes.substituted, pattern, new, count, arrow=arrow)
