"""Translates a Python `token_pattern` for RE2, which onnxruntime uses."""

import functools
import importlib
import re
from dataclasses import dataclass
from typing import Any

from onnx_parity.convert.text.characters import Ranges, matched_by, merged
from onnx_parity.convert.text.first_match import (
    Chain,
    Choice,
    Expression,
    OneOf,
    Repeat,
    TooComplexError,
    written,
    written_for_search,
)
from onnx_parity.core.errors import RefusedError

# The standard library has no public parser.
parser: Any = importlib.import_module("re._parser")
compiler: Any = importlib.import_module("re._compiler")
_BOUNDARY = (parser.AT, parser.AT_BOUNDARY)
_NAMES = {
    "ASSERT": "a look-around",
    "ASSERT_NOT": "a look-around",
    "AT": r"an anchor, or a \b that is not around a whole word",
    "GROUPREF": "a back-reference",
}


class NoFormError(Exception):
    """There are no exact nodes for these arguments. The message reads after "it has"."""


@dataclass(frozen=True)
class Tokens:
    pattern: str
    only: str | None  # keep the tokens that match this as a whole
    may_be_empty: bool  # in Python: onnxruntime leaves those out
    may_hold_spaces: bool


def translated(pattern: str) -> Tokens:
    try:
        return _tokens(parser.parse(pattern))
    except (NoFormError, TooComplexError) as error:
        raise RefusedError(
            f"Its token_pattern {pattern} has no exact form in onnxruntime's regular expressions: "
            f"it has {str(error) or 'too many alternatives or repeats'}.",
            r"Write it with classes, repeats and (?:...), use \b only around words, and fit again.",
        ) from None


def _tokens(parsed: Any) -> Tokens:
    items, flags, starts, ends = list(parsed), parsed.state.flags, False, False
    while items:  # take off the boundaries, and the groups that hold all the rest
        if items[0] == _BOUNDARY:
            items, starts = items[1:], True
        elif items[-1] == _BOUNDARY:
            items, ends = items[:-1], True
        elif len(items) == 1 and items[0][0] is parser.SUBPATTERN and not any(items[0][1][1:3]):
            items = list(items[0][1][-1])
        else:
            break
    expression, may_be_empty = _chain(items, flags), parsed.getwidth()[0] == 0
    word = OneOf(matched_by(re.compile(r"\w+", flags & re.ASCII)))
    read = _characters(expression)
    has_space = any(start <= ord(" ") < end for start, end in read)
    if not (starts or ends) or _takes_whole_words(expression, word):
        return Tokens(written_for_search(expression), None, may_be_empty, has_space)
    if starts and ends and merged(read + word.ranges) == word.ranges:
        return Tokens(written(Repeat(word, 1, None)), written(expression), may_be_empty, False)
    raise NoFormError(_NAMES["AT"])


def _takes_whole_words(chain: Chain, word: OneOf) -> bool:
    """A greedy run of `\\w` starts and ends at word boundaries by itself."""
    *front, last = chain.parts or (None,)
    is_run = isinstance(last, Repeat) and last == Repeat(word, last.least, None)
    return is_run and all(part == word for part in front)


def _characters(expression: Expression) -> Ranges:
    if isinstance(expression, OneOf):
        return expression.ranges
    if isinstance(expression, Repeat):
        return _characters(expression.part)
    return merged(pair for part in expression.parts for pair in _characters(part))


def _chain(items: Any, flags: int) -> Chain:
    return Chain(tuple(_item(kind, value, flags) for kind, value in items))


def _item(kind: Any, value: Any, flags: int) -> Expression:
    name = str(kind)
    if name in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
        return OneOf(members(kind, value, flags))
    if name == "BRANCH":
        return Choice(tuple(_chain(branch, flags) for branch in value[1]))
    if name == "SUBPATTERN":
        group, added, removed, inner = value
        if group:
            raise NoFormError("a capturing group around a part of the token")
        return _chain(inner, compiler._combine_flags(flags, added, removed))
    if name in ("MAX_REPEAT", "MIN_REPEAT"):
        least, most, inner = value
        if most > 1 and inner.getwidth()[0] == 0:
            raise NoFormError("a repeat of something that can be empty")
        chain = _chain(inner, flags)
        part = chain.parts[0] if len(chain.parts) == 1 else chain
        limit = None if most == parser.MAXREPEAT else most
        return Repeat(part, least, limit, is_greedy=name == "MAX_REPEAT")
    raise NoFormError(_NAMES.get(name, "an atomic, possessive or conditional part"))


def members(kind: Any, value: Any, flags: int) -> Ranges:
    """Return the characters that one item of a parsed pattern matches."""
    if kind is parser.LITERAL and not flags & re.IGNORECASE:
        return ((value, value + 1),)
    return _asked_members(kind, tuple(value) if kind is parser.IN else value, flags)


@functools.lru_cache(1024)
def _asked_members(kind: Any, value: Any, flags: int) -> Ranges:
    state = parser.State()
    state.flags = flags
    repeat = (1, parser.MAXREPEAT, parser.SubPattern(state, [(kind, value)]))
    return matched_by(compiler.compile(parser.SubPattern(state, [(parser.MAX_REPEAT, repeat)])))
