"""Changes the letters of strings as Python does, on whichever machine the file runs."""

import functools
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.text.characters import (
    Ranges,
    as_class,
    complement,
    every_character,
    merged,
    ranges_of,
)
from onnx_parity.convert.text.strings import PAD, concatenated, matches, redone, split
from onnx_parity.graph.values import INT, TEXT, Value

SIGMA, FINAL_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER FINAL SIGMA}"


@dataclass(frozen=True)
class Casing:
    special: Ranges  # which a C library may lower otherwise than Python
    lower: Mapping[str, str]  # for those of them that change
    cased: str  # two classes of RE2, which decide whether a sigma ends a word
    ignored: str


@functools.cache
def casing_rules() -> Casing:
    # A newer C library may know an unassigned code point as a capital. NUL may end its strings.
    known = [c for c in every_character()[1:] if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    odd = [c for c in known if (c.isupper() or c.istitle()) and not _has_old_lower_case(c)]
    ends_word = {c for c in known if f"A{c}{SIGMA}".lower()[-1] == FINAL_SIGMA}
    cased = {c for c in ends_word if f"{c}{SIGMA}".lower()[-1] == FINAL_SIGMA}
    return Casing(
        merged([*complement(ranges_of(known)), *ranges_of(odd)]),
        {c: c.lower() for c in odd if c.lower() != c},
        as_class(ranges_of(cased)),
        as_class(ranges_of(ends_word - cased)),
    )


def _has_old_lower_case(capital: str) -> bool:
    """Tell whether it has one small letter wherever it stands, and has had since Unicode 3.2."""
    small = capital.lower()
    is_old = all(unicodedata.ucd_3_2_0.category(c) in ("Lu", "Ll") for c in capital + small)
    return is_old and len(small) == 1 and capital not in (small, SIGMA) and capital <= "\uffff"


def lowered(texts: Value) -> Value:
    """As `str.lower`. Only strings with a special letter take the slow way."""
    casing = casing_rules()
    plain = as_class(complement(casing.special))

    def exactly(rare: Value) -> Value:
        pieces = _pieces(rare, plain)
        runs = _lowered_by_libc(pieces.reshaped(-1)).op("Reshape", pieces.op("Shape", dtype=INT))
        small = _changed(pieces, casing.lower, pieces).replaced(matches(pieces, f"{plain}*"), runs)
        # What is ignored is plain, so a piece of nothing else lies next to one that decides.
        before = _shifted(pieces, 2).op("StringConcat", _shifted(pieces, 1))
        after = _shifted(pieces, -1).op("StringConcat", _shifted(pieces, -2))
        follows = matches(before, f"(?s:.)*{casing.cased}{casing.ignored}*")
        goes_on = matches(after, f"{casing.ignored}*{casing.cased}(?s:.)*")
        is_final = pieces.equals(SIGMA).op("And", follows).op("And", goes_on.op("Not"))
        return concatenated(small.replaced(is_final, FINAL_SIGMA))

    return redone(texts, as_class(casing.special), _lowered_by_libc, exactly)


def translated(texts: Value, changes: Mapping[str, str], *, keeps_others: bool) -> Value:
    """As `str.translate`, for characters beyond ASCII. Those not in `changes` stay, or vanish."""
    kept = complement(ranges_of(changes)) if keeps_others else ((0, 0x80),)
    plain = as_class(kept)

    def exactly(rare: Value) -> Value:
        pieces = _pieces(rare, plain)
        others = pieces.replaced(matches(pieces, f"{plain}*").op("Not"), "")
        return concatenated(_changed(pieces, changes, others))

    return redone(texts, as_class(complement(kept)), lambda own: own.op("Identity"), exactly)


def _lowered_by_libc(texts: Value) -> Value:
    return texts.op(
        "StringNormalizer", case_change_action="LOWER", locale="C.UTF-8", is_case_sensitive=1
    )


def _pieces(texts: Value, plain: str) -> Value:
    """Split into runs of plain characters and single other ones, filled up with empty strings."""
    return split(texts, f"{plain}+|(?s:.)", pad="")


def _changed(pieces: Value, changes: Mapping[str, str], others: Value) -> Value:
    new = mapped(pieces, list(changes), np.array(list(changes.values()), TEXT), PAD)
    return new.replaced(new.equals(PAD), others)


def _shifted(pieces: Value, by: int) -> Value:
    """Move each row to the right. Its last piece is empty, and stands for what is beyond it."""
    count = pieces.op("Shape", dtype=INT, start=1).op("Squeeze")
    places = count.constant(0).op("Range", count, count.constant(1)) - by
    return pieces.op("Gather", places.op("Clip", count.constant(-1), count - 1), axis=1)
