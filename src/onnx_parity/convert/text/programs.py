"""Reads a Python pattern into places that read a character, test a condition, or lead on."""

import enum
import re
from dataclasses import dataclass
from typing import Any

from onnx_parity.convert.text.characters import Ranges, complement
from onnx_parity.convert.text.patterns import NoFormError, compiler, members, parser

MATCH = 0
TOO_COMPLEX = "too many alternatives or repeats"
ONE_CHARACTER = (parser.LITERAL, parser.NOT_LITERAL, parser.IN, parser.ANY)
REPEATS = (parser.MAX_REPEAT, parser.MIN_REPEAT)
_MOST_PLACES = 20_000


class Anchor(enum.Enum):
    START = enum.auto()
    END = enum.auto()
    LINE_START = enum.auto()
    LINE_END = enum.auto()
    LAST_LINE_END = enum.auto()
    BOUNDARY = enum.auto()
    ASCII_BOUNDARY = enum.auto()
    EMPTY_TEXT = enum.auto()
    SAME_AGAIN = enum.auto()  # the next character is the previous one


@dataclass(frozen=True)
class Look:
    """Holds where `program` matches from `back` characters earlier."""

    program: "Program"
    back: int


def anchor_of(code: Any, flags: int) -> Anchor:
    by_line = flags & re.MULTILINE
    return {
        parser.AT_BEGINNING: Anchor.LINE_START if by_line else Anchor.START,
        parser.AT_BEGINNING_STRING: Anchor.START,
        parser.AT_END: Anchor.LINE_END if by_line else Anchor.LAST_LINE_END,
        parser.AT_END_STRING: Anchor.END,
    }.get(code, Anchor.ASCII_BOUNDARY if flags & re.ASCII else Anchor.BOUNDARY)


class Program:
    """Thompson's construction, with each place's followers in Python's order of trying them."""

    def __init__(self, items: Any, flags: int) -> None:
        self.following: list[list[int]] = [[]]
        self.reads: dict[int, Ranges] = {}
        self.within: dict[int, frozenset[int]] = {}  # the groups around a place that reads
        self.opens: dict[int, int] = {}
        self.tests: dict[int, tuple[int, bool]] = {}  # a condition's index, and the wanted outcome
        self.conditions: list[Anchor | Look] = []
        self.repeated: set[int] = set()  # groups that one match may pass more than once
        self.copies: list[Ranges] = []  # what is read, with each repeat written out
        self._shared: dict[tuple[Ranges, frozenset[int], int], int] = {}
        self._looks: dict[int, Look] = {}
        self._open = [0]
        self.start = self._place(self._chain(items, flags, MATCH))
        self.opens[self.start] = 0

    def drop_conditions(self) -> None:
        self.tests, self.conditions = {}, []

    def _place(self, *following: int) -> int:
        if len(self.following) > _MOST_PLACES:
            raise NoFormError(TOO_COMPLEX)
        self.following.append(list(following))
        return len(self.following) - 1

    def _reading(self, ranges: Ranges, then: int) -> int:
        """Alternatives that end alike share their places, which keeps lists of words small."""
        self.copies.append(ranges)
        key = ranges, frozenset(self._open), then
        if key not in self._shared:
            self._shared[key] = place = self._place(then)
            self.reads[place], self.within[place] = key[:2]
        return self._shared[key]

    def _testing(self, condition: Anchor | Look, then: int, *, wanted: bool = True) -> int:
        if condition not in self.conditions:
            self.conditions.append(condition)
        self.tests[place := self._place(then)] = self.conditions.index(condition), wanted
        return place

    def _chain(self, items: Any, flags: int, then: int, last: int | None = None) -> int:
        """`last` is the group, if any, that holds just the character before these items."""
        steps = []
        for kind, value in items:
            steps.append((kind, value, last))
            inner = list(value[-1]) if kind in (*REPEATS, parser.SUBPATTERN) else [(kind, value)]
            if kind is parser.SUBPATTERN and value[0] and value[-1].getwidth() == (1, 1):
                last = value[0]
            elif inner != [(parser.GROUPREF, last)]:
                last = None
        for kind, value, before in reversed(steps):
            then = self._item(kind, value, flags, then, before)
        return then

    def _item(self, kind: Any, value: Any, flags: int, then: int, last: int | None) -> int:
        if kind in ONE_CHARACTER:
            return self._reading(members(kind, value, flags), then)
        if kind is parser.BRANCH:
            return self._place(*(self._chain(branch, flags, then) for branch in value[1]))
        if kind is parser.SUBPATTERN:
            return self._group(value, flags, then)
        if kind in REPEATS:
            return self._repeat(kind, value, flags, then, last)
        if kind is parser.GROUPREF:
            if value != last or flags & re.IGNORECASE:
                raise NoFormError("a back-reference")
            return self._testing(Anchor.SAME_AGAIN, self._reading(complement(()), then))
        return self._assertion(kind, value, flags, then)

    def _assertion(self, kind: Any, value: Any, flags: int, then: int) -> int:
        if kind is parser.AT:
            is_negated = value is parser.AT_NON_BOUNDARY
            if is_negated and not re.match(r"\B", ""):  # until Python 3.14
                then = self._testing(Anchor.EMPTY_TEXT, then, wanted=False)
            return self._testing(anchor_of(value, flags), then, wanted=not is_negated)
        if kind in (parser.ASSERT, parser.ASSERT_NOT):
            direction, inner = value
            if id(inner) not in self._looks:  # a repeat comes here once for each of its copies
                back = inner.getwidth()[0] if direction < 0 else 0
                self._looks[id(inner)] = Look(Program(inner, flags), back)
            return self._testing(self._looks[id(inner)], then, wanted=kind is parser.ASSERT)
        if kind is parser.FAILURE:
            return self._place()
        raise NoFormError("an atomic, possessive or conditional part")

    def _group(self, value: Any, flags: int, then: int) -> int:
        number, added, removed, inner = value
        self._open.append(number or 0)
        place = self._chain(inner, compiler._combine_flags(flags, added, removed), then)
        self._open.pop()
        if number:
            self.opens[place := self._place(place)] = number
        return place

    def _repeat(self, kind: Any, value: Any, flags: int, then: int, last: int | None) -> int:
        least, most, inner = value
        if most > 1 and inner.getwidth()[0] == 0:
            raise NoFormError("a repeat of something that can be empty")
        last = last if list(inner) == [(parser.GROUPREF, last)] else None
        place, first_new = then, len(self.following)
        order = 1 if kind is parser.MAX_REPEAT else -1
        if most == parser.MAXREPEAT:
            place = self._place()
            self.following[place] += [self._chain(inner, flags, place, last), then][::order]
        else:
            for _ in range(most - least):
                place = self._place(*[self._chain(inner, flags, place, last), then][::order])
        for _ in range(least):
            place = self._chain(inner, flags, place, last)
        if most > 1:
            self.repeated |= {group for at, group in self.opens.items() if at >= first_new}
        return place
