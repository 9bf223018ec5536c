"""Cuts checked texts into the pieces that `Cast` can read."""

from onnx_parity.convert.text.strings import split
from onnx_parity.graph.values import INT, Value

SPACE = r"[ \t\n\v\f\r]"
# Where Python's `float` and `int` see a space in text that is not ASCII.
WIDE_SPACE = r"[ \t\n\v\f\r\x{85}\p{Z}]"


def any_case(word: str) -> str:
    """Return a pattern for an ASCII word. RE2's own flag would take some other letters too."""
    return "".join(f"[{c.lower()}{c.upper()}]" for c in word)


def both(first: Value, *others: Value) -> Value:
    return both(first.op("And", others[0]), *others[1:]) if others else first


def either(first: Value, *others: Value) -> Value:
    return either(first.op("Or", others[0]), *others[1:]) if others else first


def unless(mask: Value, exception: Value) -> Value:
    return mask.op("And", exception.op("Not"))


def only(texts: Value, kept: Value, other: str = "") -> Value:
    """Return the texts that are `kept`, and `other` in place of the rest."""
    return texts.replaced(kept.op("Not"), other)


def pieces(texts: Value, pattern: str, widest: str, pad: str) -> Value:
    """Return a row of matches for each text, with at least as many columns as `widest` has.

    That text joins the batch for a moment. It also gives an empty batch its second axis.
    """
    found = split(
        texts.op("Concat", texts.constant([widest]), axis=0), pattern, may_be_empty=True, pad=pad
    )
    return found.op("Slice", *(texts.constant([n], INT) for n in (0, -1, 0)))


def column(table: Value, index: int) -> Value:
    return table.op("Gather", table.constant(index, INT), axis=1, width=1)
