"""The methods of Python's `str`, on flat tensors of strings.

With `arrow`, the call is that of `Series.str` on a column that pyarrow holds.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from onnx_parity.convert.text import cases
from onnx_parity.convert.text.arrow import asked, holds_any, passing_in_arrow, stripped_in_arrow
from onnx_parity.convert.text.characters import (
    as_class,
    as_literal,
    complement,
    every_character,
    passing,
    ranges_of,
)
from onnx_parity.convert.text.matching import Matcher
from onnx_parity.convert.text.patterns import NoFormError
from onnx_parity.convert.text.regexes import all_matches, split_by, with_replacements
from onnx_parity.convert.text.streams import ANY, between, chosen, cut, swapped, taken
from onnx_parity.convert.text.strings import Partial, matches
from onnx_parity.convert.text.strings import split as tokenized
from onnx_parity.convert.text.words import Words, as_column, item, laid_out, only, shaped_like
from onnx_parity.graph.values import INT, TEXT, Value

_Form = Literal["NFC", "NFD", "NFKC", "NFKD"]
_ASCII = r"[\x00-\x7f]"
_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_RUN = 16  # characters that `length` counts at once
_WIDEST = 1000


def length(texts: Value, *, arrow: bool = False) -> Value:
    stream = cut(texts, f"{ANY}{{{_RUN}}}|{ANY}")
    is_run = matches(stream.pieces, f"{ANY}{{{_RUN}}}")
    return stream.totals(is_run.cast(INT) * (_RUN - 1) + 1) - 1


def contains(texts: Value, sub: str, *, arrow: bool = False) -> Value:
    return matches(texts, f"{ANY}*{as_literal(sub)}{ANY}*")


def sliced(texts: Value, start: int | None, stop: int | None, *, arrow: bool = False) -> Value:
    stream = cut(texts)
    from_end = stream.places - taken(stream.ends - stream.starts, stream.rows)
    kept = stream.is_end.op("Not")
    if start is not None:
        kept = kept.op("And", (from_end if start < 0 else stream.places) >= start)
    if stop is not None:
        kept = kept.op("And", (from_end if stop < 0 else stream.places) < stop)
    return stream.rejoined(stream.pieces, kept)


def letters_of(texts: Value, *, arrow: bool = False) -> Words:
    return _pieces(texts, ANY)


def ascii_only(
    texts: Value, form: _Form | None = None, *, arrow: bool = False
) -> Value | Partial[Value]:
    """As `unicodedata.normalize(form, text).encode("ascii", "ignore").decode()`."""
    stream = cut(texts, f"{_ASCII}+|{ANY}" if form else f"{_ASCII}+")
    if form is None:
        return stream.rejoined(stream.pieces)
    pieces = swapped(stream.pieces, _ascii_forms(form))
    answer = stream.rejoined(pieces, matches(pieces, f"{_ASCII}+"))
    if form in ("NFC", "NFKC"):
        reason = "a text has a combining mark, which may join the letter before it"
        return Partial(answer, holds_any(texts, passing(_begins_with_mark)), reason)
    if arrow and form == "NFKD":
        # Newer tables have the outlined letters and digits of Unicode 16.
        outlined = "".join(map(chr, [0xA7F1, *range(0x1CCD6, 0x1CCFA)]))
        unknown = ranges_of(c for c in outlined if unicodedata.category(c) == "Cn")
        reason = "a text has a character that is newer than Python's tables"
        return Partial(answer, holds_any(texts, unknown), reason)
    return answer


@functools.cache
def _ascii_forms(form: _Form) -> dict[str, str]:
    changed = (c for c in every_character() if not unicodedata.is_normalized(form, c))
    pairs = ((c, unicodedata.normalize(form, c).encode("ascii", "ignore")) for c in changed)
    return {character: letters.decode() for character, letters in pairs if letters}


def _begins_with_mark(character: str) -> bool:
    return unicodedata.combining(unicodedata.normalize("NFKD", character)[0]) > 0


def _pieces(texts: Value, pattern: str) -> Words:
    stream = cut(texts, pattern)
    kept = stream.is_end.op("Not")
    pieces, rows, columns = (chosen(v, kept) for v in (stream.pieces, stream.rows, stream.places))
    return laid_out(pieces, rows, columns, stream.ends - stream.starts)


def _mirrored(texts: Value) -> Value:
    stream = cut(texts)
    return stream.rejoined(taken(stream.pieces, taken(stream.ends, stream.rows) - stream.places))


def _each(words: Words, change: Callable[[Value], Value]) -> Words:
    return Words(shaped_like(change(words.items.reshaped(-1)), words.items), words.present)


def _literal(text: str) -> re.Pattern[str]:
    return re.compile(re.escape(text))


def _stripped(form: str, texts: Value, chars: str | None = None, *, arrow: bool = False) -> Value:
    if chars is None:
        dropped = stripped_in_arrow() if arrow else passing(str.isspace)
    else:
        dropped = ranges_of(chars)
    # The longest match is all that is left. `Tokenizer` takes no empty batch.
    pattern = form.format(kept=as_class(complement(dropped)), any=ANY)
    found = tokenized(texts.op("Concat", texts.constant([""]), axis=0), pattern, pad="")
    return between(between(found, 0, 1, axis=1).reshaped(-1), 0, -1)


_strip = functools.partial(_stripped, "{kept}(?:{any}*{kept})?")
_lstrip = functools.partial(_stripped, "{kept}{any}*")
_rstrip = functools.partial(_stripped, "{any}*{kept}")


def _has_affix(
    form: str,
    texts: Value,
    affix: str | tuple[str, ...],
    start: int | None = None,
    end: int | None = None,
    *,
    arrow: bool = False,
) -> Value:
    affixes = [affix] if isinstance(affix, str) else affix
    if start is not None or end is not None:
        if not all(affixes):
            raise NoFormError("an empty text to look for between two positions")
        texts = sliced(texts, start, end)
    return matches(
        texts, form.format("|".join(map(as_literal, affixes)) if affixes else as_class(()))
    )


def _removeprefix(texts: Value, prefix: str, *, arrow: bool = False) -> Value:
    return with_replacements(texts, re.compile(rf"\A{re.escape(prefix)}"), [])


def _removesuffix(texts: Value, suffix: str, *, arrow: bool = False) -> Value:
    if arrow and not suffix and asked(["a"], "removesuffix", "") != ["a"]:
        raise NoFormError("an empty suffix, for which this pandas removes the whole text")
    return with_replacements(texts, re.compile(rf"{re.escape(suffix)}\Z"), [])


def _replace(texts: Value, old: str, new: str, count: int = -1, *, arrow: bool = False) -> Value:
    if arrow and not old:
        raise NoFormError("an empty text to replace, which pyarrow cannot do")
    return with_replacements(texts, _literal(old), [new], max(count, 0)) if count else texts


def _whole_text_only(start: int | None, end: int | None) -> None:
    if start or end is not None:
        raise NoFormError("a start or an end for the search")


def _count(
    texts: Value, sub: str, start: int | None = None, end: int | None = None, *, arrow: bool = False
) -> Value:
    """`Series.str.count` takes a pattern, and so is `match_count`."""
    _whole_text_only(start, end)
    return Matcher(_literal(sub)).matches(texts).counts


def _find(
    texts: Value, sub: str, start: int | None = None, end: int | None = None, *, arrow: bool = False
) -> Value | Partial[Value]:
    _whole_text_only(start, end)
    before, _ = item(split_by(texts, _literal(sub), 1), 0)
    answer = length(before).replaced(contains(texts, sub).op("Not"), -1)
    if arrow and asked(["\xe9a"], "find", "a") != [1]:
        beyond = matches(before, f"{_ASCII}*").op("Not").op("And", answer > 0)
        return Partial(answer, beyond, "this pandas counts bytes in a text that is not ASCII")
    return answer


def _rfind(
    texts: Value, sub: str, start: int | None = None, end: int | None = None, *, arrow: bool = False
) -> Value:
    _whole_text_only(start, end)
    stream = cut(texts, rf"\A{ANY}*{as_literal(sub)}")
    return (length(stream.rejoined(stream.pieces)) - len(sub)).clipped(low=-1)


def _split(
    texts: Value, sep: str | None = None, maxsplit: int = -1, *, arrow: bool = False
) -> Words:
    if sep == "":
        raise NoFormError("an empty separator")
    if sep is None and maxsplit < 0:
        return _pieces(texts, f"{as_class(complement(passing(str.isspace)))}+")
    limit = max(maxsplit, 0) if maxsplit else -1
    if sep is not None:
        return split_by(texts, _literal(sep), limit)
    words = split_by(_lstrip(texts), re.compile(r"\s+"), limit)
    return only(words, words.items.equals("").op("Not"))


def _rsplit(
    texts: Value, sep: str | None = None, maxsplit: int = -1, *, arrow: bool = False
) -> Words:
    if maxsplit < 0 and (sep is None or len(sep) == 1):
        return _split(texts, sep)
    words = _each(_split(_mirrored(texts), sep and sep[::-1], maxsplit), _mirrored)
    return Words(*(between(v, -1, np.iinfo(INT).min, -1, 1) for v in (words.items, words.present)))


def _partition(index: int, texts: Value, sep: str, *, arrow: bool = False) -> Words:
    """`index` is 0 to cut at the first separator, and -1 at the last."""
    words = (_rsplit if index else _split)(texts, sep, 1)
    (near, _), (far, is_cut) = item(words, index), item(words, -2 if index else 1)
    parts = [near, is_cut.cast(INT).look_up(["", sep], TEXT), far]
    first, *rest = map(as_column, parts[::-1] if index else parts)
    items = first.op("Concat", *rest, axis=1)
    return Words(
        items, items.constant(values=True, dtype=bool).op("Expand", items.op("Shape", dtype=INT))
    )


def _splitlines(texts: Value, keepends: bool = False, *, arrow: bool = False) -> Words:
    end, other = f"[{_LINE_BREAKS}]", f"[^{_LINE_BREAKS}]"
    lines = all_matches(texts, re.compile(f"{other}*(?:\r\n|{end})|{other}+"))
    return lines if keepends else _each(lines, lambda items: _rstrip(items, _LINE_BREAKS))


def _filling(texts: Value, width: int, fillchar: str) -> Value:
    if width > _WIDEST:
        raise NoFormError(f"a width beyond {_WIDEST}")
    lacking = (width - length(texts)).clipped(low=0)
    return lacking.look_up([fillchar * n for n in range(max(width, 0) + 1)], TEXT)


def _ljust(texts: Value, width: int, fillchar: str = " ", *, arrow: bool = False) -> Value:
    return texts.op("StringConcat", _filling(texts, width, fillchar))


def _rjust(texts: Value, width: int, fillchar: str = " ", *, arrow: bool = False) -> Value:
    return _filling(texts, width, fillchar).op("StringConcat", texts)


def _zfill(texts: Value, width: int, *, arrow: bool = False) -> Value:
    is_signed = matches(texts, rf"[-+]{ANY}*")
    sign = sliced(texts.replaced(is_signed.op("Not"), ""), 0, 1)
    rest = texts.replaced(is_signed, sliced(texts, 1, None))
    return sign.op("StringConcat", _filling(texts, width, "0")).op("StringConcat", rest)


def _translate(
    texts: Value, table: Mapping[Any, int | str | None], *, arrow: bool = False
) -> Value:
    if type(table) is not dict:
        raise NoFormError("a table that is not a plain dictionary")
    changes = {
        chr(code): chr(new) if isinstance(new, int) else new or ""
        for code, new in table.items()
        if code in range(0xD800) or code in range(0xE000, 0x110000)
    }
    return cases.with_changes(texts, dict(sorted(changes.items())))


def _consists_of(method: str, texts: Value, *, arrow: bool = False) -> Value:
    ranges = passing_in_arrow(method) if arrow else passing(getattr(str, method))
    return matches(texts, f"{as_class(ranges)}+")


def _isascii(texts: Value, *, arrow: bool = False) -> Value:
    return matches(texts, f"{_ASCII}*")


METHODS: dict[str, Callable[..., Value | Words | Partial[Value]]] = {
    "lower": cases.lower,
    "upper": cases.upper,
    "casefold": cases.casefold,
    "title": cases.title,
    "capitalize": cases.capitalize,
    "swapcase": cases.swapcase,
    "strip": _strip,
    "lstrip": _lstrip,
    "rstrip": _rstrip,
    "startswith": functools.partial(_has_affix, f"(?:{{}}){ANY}*"),
    "endswith": functools.partial(_has_affix, f"{ANY}*(?:{{}})"),
    "removeprefix": _removeprefix,
    "removesuffix": _removesuffix,
    "replace": _replace,
    "count": _count,
    "find": _find,
    "rfind": _rfind,
    "split": _split,
    "rsplit": _rsplit,
    "partition": functools.partial(_partition, 0),
    "rpartition": functools.partial(_partition, -1),
    "splitlines": _splitlines,
    "zfill": _zfill,
    "ljust": _ljust,
    "rjust": _rjust,
    "translate": _translate,
    "islower": cases.islower,
    "isupper": cases.isupper,
    "istitle": cases.istitle,
    "isascii": _isascii,
    **{
        name: functools.partial(_consists_of, name)
        for name in ("isdigit", "isnumeric", "isdecimal", "isalpha", "isalnum", "isspace")
    },
}
