"""Gives RE2 the part of a pattern's work that it can do, since it is faster than our automata."""

from typing import Any

from onnx_parity.convert.text.characters import Ranges, as_class, complement, merged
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
from onnx_parity.convert.text.patterns import compiler, members, parser
from onnx_parity.convert.text.programs import (
    MATCH,
    ONE_CHARACTER,
    REPEATS,
    Anchor,
    Program,
    anchor_of,
)
from onnx_parity.convert.text.streams import ANY

# RE2 refuses a repeat beyond 1,000, and from some fifteen classes like \w on it is slow and
# logs an error for each text. That class has some 750 ranges, in 12,000 characters.
_MOST_READS, _MOST_RANGES, _LONGEST = 900, 5000, 80_000
_ENDINGS = {Anchor.END: "", Anchor.LAST_LINE_END: r"\n?"}


def holding_a_match(items: Any, flags: int, program: Program) -> tuple[str, bool]:
    """Return an RE2 pattern for all texts with a match, and whether it is for no others."""
    if not _fits(program):
        return f"{ANY}*", False
    branches = items[0][1][1] if len(items) == 1 and items[0][0] is parser.BRANCH else [items]
    forms, is_exact = [], True
    for branch in branches:
        inner, before, after = list(branch), f"{ANY}*", f"{ANY}*"
        while inner and _anchor(inner[0], flags) is Anchor.START:
            inner, before = inner[1:], ""
        while inner and (anchor := _anchor(inner[-1], flags)) in _ENDINGS:
            inner, after = inner[:-1], after and _ENDINGS[anchor]
        forms.append(before + written(_relaxed(inner, flags)) + after)
        is_exact = is_exact and not Program(inner, flags).conditions
    return "|".join(forms), is_exact


def cutting_at_matches(items: Any, flags: int, program: Program) -> tuple[str, str] | None:
    """Return RE2 patterns that cut a text so that each match is a piece, and that tell those."""
    if program.conditions or not _fits(program) or (first := _first_characters(program)) is None:
        return None
    expression = _relaxed(items, flags)
    try:
        search = written_for_search(expression)
    except TooComplexError:
        return None
    if len(search) > _LONGEST:
        return None
    return f"{search}|{as_class(complement(first))}+|{ANY}", written(expression)


def _fits(program: Program) -> bool:
    reads = program.copies
    return len(reads) <= _MOST_READS and sum(map(len, reads)) <= _MOST_RANGES


def _anchor(item: Any, flags: int) -> Anchor | None:
    return anchor_of(item[1], flags) if item[0] is parser.AT else None


def _first_characters(program: Program) -> Ranges | None:
    """Return the characters that can begin a match, or None if a match can be empty."""
    seen, waiting = set(), [program.start]
    while waiting:
        if (place := waiting.pop()) not in seen:
            seen.add(place)
            waiting += () if place in program.reads else program.following[place]
    if MATCH in seen:
        return None
    return merged(pair for place in seen for pair in program.reads.get(place, ()))


def _relaxed(items: Any, flags: int) -> Chain:
    """Return the expression in which every condition holds."""
    parts: list[Expression] = []
    for kind, value in items:
        if kind in ONE_CHARACTER:
            parts.append(OneOf(members(kind, value, flags)))
        elif kind in (parser.GROUPREF, parser.FAILURE):
            parts.append(OneOf(complement(()) if kind is parser.GROUPREF else ()))
        elif kind is parser.BRANCH:
            parts.append(Choice(tuple(_relaxed(branch, flags) for branch in value[1])))
        elif kind is parser.SUBPATTERN:
            parts.append(_relaxed(value[3], compiler._combine_flags(flags, *value[1:3])))
        elif kind in REPEATS and value[1]:
            most = None if value[1] == parser.MAXREPEAT else value[1]
            is_greedy = kind is parser.MAX_REPEAT
            parts.append(Repeat(_relaxed(value[2], flags), value[0], most, is_greedy))
    return Chain(tuple(parts))
