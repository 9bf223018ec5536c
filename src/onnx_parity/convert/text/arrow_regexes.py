"""Finds the patterns and texts on which pandas, by way of Arrow's RE2, may answer unlike Python."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from onnx_parity.convert.text.arrow import asked, disputed_letters, holds_any
from onnx_parity.convert.text.characters import Ranges, complement, matched_by, merged, ranges_of
from onnx_parity.convert.text.matching import Matcher
from onnx_parity.convert.text.patterns import NoFormError, parser
from onnx_parity.convert.text.programs import REPEATS
from onnx_parity.convert.text.strings import Partial
from onnx_parity.graph.values import Value

_REASON = "a text has a part that pyarrow's regular expressions may read otherwise than Python's"
_UNLIKE = "which pyarrow reads otherwise than Python"
_OTHER_IS = "\u0130\u0131"  # only Python takes these for an i
_ODD_CASES = "\u017f\u212a\u0390\u1fd3\u03b0\u1fe3\ufb05\ufb06"
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)


def as_in_arrow(
    answer: Value, texts: Value, pattern: re.Pattern[str], method: str
) -> Value | Partial[Value]:
    """Limit Python's answer to the texts for which `Series.str.METHOD` gives it too."""
    parsed = parser.parse(pattern.pattern, pattern.flags)
    names = set(_names(parsed))
    if _is_left_to_python(pattern, names, method):
        return answer
    _refuse_other_meanings(pattern, names, method)
    if method in ("replace", "count") and parsed.getwidth()[0] == 0:
        raise NoFormError(f"a match that can be empty, {_UNLIKE}")
    disputed = merged(_disputed(pattern, names, method))
    doubts = [holds_any(texts, disputed)] if disputed else []
    if method == "count" and names & {"AT_BEGINNING", "AT_BEGINNING_STRING", "AT_BOUNDARY"}:
        # After each match, Arrow takes the rest for a new text.
        doubts.append(Matcher(pattern).has_adjoining_matches(texts))
    if not doubts:
        return answer
    return Partial(answer, functools.reduce(lambda a, b: a.op("Or", b), doubts), _REASON)


def refuse_other_replacement(pattern: re.Pattern[str], replacement: str, count: int) -> None:
    names = set(_names(parser.parse(pattern.pattern, pattern.flags)))
    if _is_left_to_python(pattern, names, "replace"):
        return
    if any(re.fullmatch(r"0\d?|\d\d", code) for code in re.findall(r"\\(\d\d|.)", replacement)):
        raise NoFormError(f"a number in its replacement, {_UNLIKE}")
    if count and "AT" in names:
        raise NoFormError(f"an anchor and a limit on replacements, {_UNLIKE}")


def _names(items: Any) -> Iterator[str]:
    """Yield the parser's names for all that a pattern has."""
    for kind, value in items:
        yield str(kind)
        if kind in (parser.AT, parser.CATEGORY):
            yield str(value).replace("NOT_", "")
        elif kind is parser.IN:
            yield from _names(value)
        elif kind is parser.BRANCH:
            yield from (name for branch in value[1] for name in _names(branch))
        elif kind in (*REPEATS, parser.SUBPATTERN):
            yield from _names(value[-1])


@functools.cache
def _agrees(method: str, pattern: str, text: str) -> bool:
    """Tell whether this pandas answers as Python does, where RE2 would not."""
    if method == "replace":
        return asked([text], method, pattern, "", regex=True) == [re.sub(pattern, "", text)]
    own = {"contains": re.search, "match": re.match, "fullmatch": re.fullmatch}
    expected = bool(own.get(method, re.search)(pattern, text))
    return asked([text], method, pattern) == [expected]


def _inline_flags(pattern: re.Pattern[str]) -> str:
    return "".join(re.findall(r"\(\?([a-z]+)[-:)]", pattern.pattern))


def _is_left_to_python(pattern: re.Pattern[str], names: set[str], method: str) -> bool:
    if names & {"ASSERT", "ASSERT_NOT", "GROUPREF", "FAILURE"}:  # RE2 would raise
        return True
    if method == "replace" and pattern.flags != re.UNICODE and not _inline_flags(pattern):
        return True
    return "CATEGORY_SPACE" in names and _agrees(method, r"\s", "\v")


def _refuse_other_meanings(pattern: re.Pattern[str], names: set[str], method: str) -> None:
    source = pattern.pattern
    outline = _ESCAPE_OR_CLASS.sub("_", source)
    if re.search(r"\{,\d*\}|\{(?:\d+,)?0\d", outline) or re.search(r"\[:\^?[a-z]+:\]", source):
        raise NoFormError(f"a repeat such as {{,n}} or a class such as [:alpha:], {_UNLIKE}")
    if "AT_NON_BOUNDARY" in names:
        raise NoFormError(rf"a \B, {_UNLIKE}")
    if method not in ("match", "fullmatch"):
        return
    # pandas adds anchors to the pattern's text, and not always with brackets.
    if pattern.flags & (re.VERBOSE | re.ASCII | re.DOTALL) and not _agrees("match", "a|b", "cb"):
        raise NoFormError("flags, which this pandas may not pass on to pyarrow")
    while (shorter := re.sub(r"\([^()]*\)", "_", outline)) != outline:
        outline = shorter
    branches = outline.split("|")
    if len(branches) > 1 and not all(b.startswith("^") and b.endswith("$") for b in branches):
        is_anchored = method == "fullmatch" and outline.startswith("^") and outline.endswith("$")
        if is_anchored or not _agrees(method, "a|b", "cb"):
            raise NoFormError("alternatives outside brackets, which pandas anchors only in part")


def _disputed(pattern: re.Pattern[str], names: set[str], method: str) -> Iterator[tuple[int, int]]:
    if names & {"CATEGORY_WORD", "AT_BOUNDARY"} and not _agrees(method, r"\w", "\xe9"):
        yield from _beyond_ascii(r"\w")
    if "CATEGORY_DIGIT" in names and not _agrees(method, r"\d", "\u0663"):
        yield from _beyond_ascii(r"\d")
    if "CATEGORY_SPACE" in names:
        yield from matched_by(re.compile(r"[^\S\t\n\f\r ]+"))
    is_by_line = pattern.flags & re.MULTILINE or "m" in _inline_flags(pattern)
    is_anchored_by_pandas = method in ("match", "fullmatch")
    if (is_by_line and is_anchored_by_pandas) or (
        "AT_END" in names and not _agrees("contains", "a$", "a\n")
    ):
        yield from ranges_of("\n")
    if pattern.flags & re.IGNORECASE or "i" in _inline_flags(pattern):
        yield from ranges_of(_OTHER_IS + _ODD_CASES)
        if not pattern.pattern.isascii():
            yield from _disputed_by_case(pattern.pattern)


def _beyond_ascii(category: str) -> Ranges:
    return complement(merged([(0, 0x80), *complement(matched_by(re.compile(f"{category}+")))]))


def _disputed_by_case(source: str) -> Ranges:
    if any(letter in source for letter in _OTHER_IS):
        return ranges_of("iI")
    newer = disputed_letters("lower") + disputed_letters("upper")
    return tuple((start, end) for start, end in newer if start >= 0x2000)
