"""The methods of `str` that change or test the case of letters."""

import functools
from collections.abc import Callable, Mapping

from onnx_parity.convert.text.arrow import asked, changes_in_arrow, disputed_letters, holds_any
from onnx_parity.convert.text.characters import (
    Ranges,
    as_class,
    complement,
    every_character,
    merged,
    passing,
    ranges_of,
)
from onnx_parity.convert.text.letters import FINAL_SIGMA, SIGMA, casing_rules, lowered
from onnx_parity.convert.text.streams import (
    ANY,
    Stream,
    appended,
    between,
    cut,
    indices,
    is_one_of,
    shifted,
    swapped,
    taken,
)
from onnx_parity.convert.text.strings import Partial, matches
from onnx_parity.graph.values import BOOL, INT, Value


def with_changes(texts: Value, changes: Mapping[str, str]) -> Value:
    """Replace single characters."""
    plain = as_class(complement(ranges_of(changes)))
    is_plain = matches(texts, f"{plain}*")
    stream = cut(texts.replaced(is_plain, ""), f"{plain}+|{ANY}")
    return stream.rejoined(swapped(stream.pieces, changes)).replaced(is_plain, texts)


def lower(texts: Value, *, arrow: bool = False) -> Value:
    if arrow:
        own = changes_in_arrow("lower")
        if any(c not in own for c in _changes(str.lower)):  # Arrow's tables are the older ones
            return with_changes(texts, own)
        texts = with_changes(texts, {c: s for c, s in own.items() if s != c.lower() or c == SIGMA})
    # `StringNormalizer` takes no empty batch.
    return between(lowered(appended(texts, "")), 0, -1)


def upper(texts: Value, *, arrow: bool = False) -> Value:
    return with_changes(texts, changes_in_arrow("upper") if arrow else _changes(str.upper))


def casefold(texts: Value, *, arrow: bool = False) -> Value:
    """pandas leaves this one to Python."""
    return with_changes(texts, _changes(str.casefold))


def swapcase(texts: Value, *, arrow: bool = False) -> Value:
    # pandas 2.2 leaves this one to Python, which alone knows the final sigma.
    if arrow and asked([f"A{SIGMA}"], "swapcase") != [f"a{FINAL_SIGMA}"]:
        return with_changes(texts, changes_in_arrow("swapcase"))
    stream = cut(texts)
    return stream.rejoined(_with_final_sigmas(stream, str.swapcase))


def title(texts: Value, *, arrow: bool = False) -> Value | Partial[Value]:
    stream = cut(texts)
    goes_on = shifted(is_one_of(stream.pieces, _cased()), filling=False)
    return _limited(_titled(stream, goes_on), texts, "title", arrow=arrow)


def capitalize(texts: Value, *, arrow: bool = False) -> Value | Partial[Value]:
    stream = cut(texts)
    return _limited(_titled(stream, stream.places > 0), texts, "capitalize", arrow=arrow)


def islower(texts: Value, *, arrow: bool = False) -> Value | Partial[Value]:
    return _limited(_has_only(texts, passing(str.islower)), texts, "islower", arrow=arrow)


def isupper(texts: Value, *, arrow: bool = False) -> Value | Partial[Value]:
    return _limited(_has_only(texts, passing(str.isupper)), texts, "isupper", arrow=arrow)


def istitle(texts: Value, *, arrow: bool = False) -> Value | Partial[Value]:
    word = f"{as_class(passing(str.istitle))}{as_class(passing(str.islower))}*"
    gap = as_class(complement(_cased()))
    answer = matches(texts, f"{gap}*{word}(?:{gap}+{word})*{gap}*")
    return _limited(answer, texts, "istitle", arrow=arrow)


@functools.cache
def _changes(method: Callable[[str], str]) -> dict[str, str]:
    letters = (c for start, end in _cased() for c in every_character()[start:end])
    return {letter: method(letter) for letter in letters if method(letter) != letter}


def _cased() -> Ranges:
    return merged(passing(str.islower) + passing(str.istitle))


def _has_only(texts: Value, case: Ranges) -> Value:
    allowed = as_class(merged(complement(_cased()) + case))
    return matches(texts, f"{allowed}*").op("And", holds_any(texts, case))


def _titled(stream: Stream, is_small: Value) -> Value:
    capitals = swapped(stream.pieces, _changes(str.title))
    return stream.rejoined(capitals.replaced(is_small, _with_final_sigmas(stream, str.lower)))


def _with_final_sigmas(stream: Stream, method: Callable[[str], str]) -> Value:
    """Change each character by a method that lowers capitals, and so looks around a sigma."""
    rules = casing_rules()
    places = indices(matches(stream.pieces, rules.ignored).op("Not"))
    is_cased = matches(taken(stream.pieces, places), rules.cased)
    goes_on = shifted(is_cased, filling=False, by=-1)
    ends_word = shifted(is_cased, filling=False).op("And", goes_on.op("Not")).cast(INT)
    marks = (stream.rows * 0).op("ScatterElements", places, ends_word).cast(BOOL)
    is_final = marks.op("And", stream.pieces.equals(SIGMA))
    return swapped(stream.pieces, _changes(method)).replaced(is_final, FINAL_SIGMA)


def _limited(answer: Value, texts: Value, method: str, *, arrow: bool) -> Value | Partial[Value]:
    if not (arrow and (disputed := disputed_letters(method))):
        return answer
    reason = f"a text has a letter that pyarrow's {method} treats otherwise than Python's"
    return Partial(answer, holds_any(texts, disputed), reason)
