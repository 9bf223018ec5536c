"""Python's regular expressions, on flat tensors of strings.

With `arrow`, the call is that of `Series.str` on a column that pyarrow holds. pandas leaves
`findall`, `split` and `extract` to Python there too.
"""

import functools
import re

from onnx_parity.convert.text.arrow_regexes import as_in_arrow, refuse_other_replacement
from onnx_parity.convert.text.matching import Matcher
from onnx_parity.convert.text.patterns import NoFormError, parser
from onnx_parity.convert.text.streams import appended, chosen, grouped, size, taken
from onnx_parity.convert.text.strings import Partial
from onnx_parity.convert.text.words import Words, laid_out
from onnx_parity.graph.values import TEXT, Value


def found(
    texts: Value, pattern: re.Pattern[str], how: str = "search", *, arrow: bool = False
) -> Value | Partial[Value]:
    """Tell whether `pattern.search`, `match` or `fullmatch` succeeds."""
    answer = Matcher(pattern, how).has_match(texts)
    method = "contains" if how == "search" else how
    return as_in_arrow(answer, texts, pattern, method) if arrow else answer


def substituted(
    texts: Value, pattern: re.Pattern[str], replacement: str, count: int = 0, *, arrow: bool = False
) -> Value | Partial[Value]:
    """As `pattern.sub`."""
    if not arrow:
        return with_replacements(texts, pattern, _template(pattern, replacement), count)
    refuse_other_replacement(pattern, replacement, count)
    answer = with_replacements(texts, pattern, _template(pattern, replacement), count)
    return as_in_arrow(answer, texts, pattern, "replace")


def with_replacements(
    texts: Value, pattern: re.Pattern[str], template: list[str | int], count: int = 0
) -> Value:
    """Replace matches with a row of literal texts and numbers of groups."""
    matcher, groups = Matcher(pattern), [part for part in template if isinstance(part, int)]
    is_spared = matcher.candidates(texts).op("Not")
    matches = matcher.matches(texts.replaced(is_spared, ""), groups).at_most(count)
    stream, is_outside = matches.stream, matches.within[0].op("Not")
    if not any(part != "" for part in template):
        return stream.rejoined(stream.pieces, is_outside).replaced(is_spared, texts)
    if groups:
        held = {group: matches.text(group) for group in dict.fromkeys(groups)}
        parts = (held[p] if isinstance(p, int) else texts.constant([p]) for p in template)
        new = functools.reduce(lambda left, right: left.op("StringConcat", right), parts)
        inserted = grouped(new, matches.places, size(stream.pieces))
    else:
        literal = "".join(map(str, template))
        inserted = matches.begun.look_up(["", literal, literal * 2], TEXT)
    pieces = inserted.op("StringConcat", stream.pieces.replaced(matches.within[0], ""))
    return stream.rejoined(pieces).replaced(is_spared, texts)


def all_matches(texts: Value, pattern: re.Pattern[str], *, arrow: bool = False) -> Words:
    """As `pattern.findall`."""
    if pattern.groups > 1:
        raise NoFormError("several groups, which make each match a tuple")
    matches = Matcher(pattern).matches(texts, [pattern.groups])
    stream, held = matches.stream, matches.within[pattern.groups]
    columns = chosen(matches.so_far_in_text, held) - 1
    return laid_out(chosen(stream.pieces, held), chosen(stream.rows, held), columns, matches.counts)


def match_count(
    texts: Value, pattern: re.Pattern[str], *, arrow: bool = False
) -> Value | Partial[Value]:
    """As `len(pattern.findall(text))`."""
    answer = Matcher(pattern).matches(texts).counts
    return as_in_arrow(answer, texts, pattern, "count") if arrow else answer


def split_by(
    texts: Value, pattern: re.Pattern[str], maxsplit: int = 0, *, arrow: bool = False
) -> Words:
    """As `pattern.split`."""
    if pattern.groups:
        raise NoFormError("a capturing group in a separator")
    matches = Matcher(pattern).matches(texts).at_most(maxsplit)
    stream, kept = matches.stream, matches.within[0].op("Not")
    pieces, rows = chosen(stream.pieces, kept), chosen(stream.rows, kept)
    return laid_out(pieces, rows, chosen(matches.so_far_in_text, kept), matches.counts + 1)


def extracted(
    texts: Value,
    pattern: re.Pattern[str],
    group: int | str,
    how: str = "search",
    *,
    arrow: bool = False,
) -> tuple[Value, Value]:
    """Return a group's text in the first match, or "" if it took no part, and whether it did."""
    number = pattern.groupindex.get(group, -1) if isinstance(group, str) else group
    if not 0 <= number <= pattern.groups:
        raise NoFormError(f"no group {group!r}")
    matches = Matcher(pattern, how).matches(texts, [number])
    took_part = matches.counts > 0
    first = matches.firsts.replaced(took_part.op("Not"), -1)
    if number:
        took_part = taken(appended(matches.took_part(number), last=False), first)
    return taken(appended(matches.text(number), ""), first), took_part


def _template(pattern: re.Pattern[str], replacement: str) -> list[str | int]:
    parsed = parser.parse_template(replacement, pattern)
    if isinstance(parsed, tuple):  # until Python 3.11
        groups, literals = parsed
        parsed = [dict(groups).get(index, literal) for index, literal in enumerate(literals)]
    return [part for part in parsed if part != ""]
