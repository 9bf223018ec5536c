"""Writes a regular expression for RE2, so that its longest match is Python's first match.

Python tries alternatives and repeats in order, and takes the first that succeeds. onnxruntime takes
the longest. An automaton whose states are ordered lists of places in the expression does as Python
does, if it forgets all that comes after a match in the list. Its expression then has no order.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from onnx_parity.convert.text.characters import Ranges, as_class, merged

_MOST_STATES = 2000
_LONGEST = 400_000  # characters, or thirty times the class of \w


class TooComplexError(Exception):
    """RE2 could not hold the expression."""


@dataclass(frozen=True)
class OneOf:
    ranges: Ranges


@dataclass(frozen=True)
class Chain:
    parts: tuple["Expression", ...]


@dataclass(frozen=True)
class Choice:
    parts: tuple["Expression", ...]


@dataclass(frozen=True)
class Repeat:
    part: "Expression"  # it cannot be empty, unless `most` is 1
    least: int
    most: int | None
    is_greedy: bool = True


Expression = OneOf | Chain | Choice | Repeat
_State = tuple[int, ...]
_Moves = dict[int, dict[int, Ranges]]  # from a state, to a state, by these characters
_MATCH, _START, _END = 0, 0, -1


def written(expression: Expression) -> str:
    """Return RE2's form of an expression, for a test of whole strings."""
    if isinstance(expression, OneOf):
        return as_class(expression.ranges)
    if isinstance(expression, Repeat):
        most = "" if expression.most is None else expression.most
        return f"(?:{written(expression.part)}){{{expression.least},{most}}}"
    between = "|" if isinstance(expression, Choice) else ""
    return f"(?:{between.join(map(written, expression.parts))})"


def written_for_search(expression: Expression) -> str:
    """Return an expression whose longest matches are those of `re.findall` that are not empty."""
    places = _Places(expression)
    moves, accepting, is_cut = places.automaton()
    return _eliminated(*_minimal(moves, accepting)) if is_cut else written(expression)


class _Places:
    """Thompson's construction. A place reads a character, or leads to others by preference."""

    def __init__(self, expression: Expression) -> None:
        self._next: list[list[int]] = [[]]
        self._reads: dict[int, Ranges] = {}
        self._first = self._added(expression, _MATCH)

    def _place(self, *following: int) -> int:
        if len(self._next) > _MOST_STATES:
            raise TooComplexError
        self._next.append(list(following))
        return len(self._next) - 1

    def _added(self, expression: Expression, then: int) -> int:
        if isinstance(expression, OneOf):
            self._reads[place := self._place(then)] = expression.ranges
            return place
        if isinstance(expression, Choice):
            return self._place(*(self._added(part, then) for part in expression.parts))
        if isinstance(expression, Chain):
            return functools.reduce(lambda n, p: self._added(p, n), expression.parts[::-1], then)
        place, order = then, 1 if expression.is_greedy else -1
        if expression.most is None:
            place = self._place()
            self._next[place] += [self._added(expression.part, place), then][::order]
        for _ in range((expression.most or 0) - expression.least):
            place = self._place(*[self._added(expression.part, place), then][::order])
        return self._added(Chain((expression.part,) * expression.least), place)

    def _reached(self, places: Iterable[int]) -> _State:
        seen, waiting = dict[int, None](), list(places)[::-1]
        while waiting:
            if (place := waiting.pop()) not in seen:
                seen[place] = None
                waiting += () if place in self._reads else self._next[place][::-1]
        return tuple(place for place in seen if place in self._reads or place == _MATCH)

    def automaton(self) -> tuple[_Moves, set[int], bool]:
        """Return the moves, the accepting states, and whether any place was forgotten."""
        states = [tuple(place for place in self._reached([self._first]) if place != _MATCH)]
        numbers, is_cut = {states[0]: _START}, False
        moves: _Moves = {}
        for number, state in enumerate(states):
            if number > _MOST_STATES:
                raise TooComplexError
            own = moves.setdefault(number, {})
            reading = [place for place in state if place != _MATCH]
            for takers, ranges in partition(tuple(self._reads[p] for p in reading)).items():
                target = self._reached(self._next[reading[n]][0] for n in takers)
                if _MATCH in target[:-1]:
                    target, is_cut = target[: target.index(_MATCH) + 1], True
                if (to := numbers.setdefault(target, len(states))) == len(states):
                    states.append(target)
                own[to] = merged(own.get(to, ()) + ranges)
        return moves, {n for n, state in enumerate(states) if _MATCH in state}, is_cut


@functools.lru_cache(256)
def partition(sets: tuple[Ranges, ...]) -> dict[tuple[int, ...], Ranges]:
    """Group the characters by the indices of the sets that hold them."""
    toggles, inside = defaultdict[int, set[int]](set), set[int]()
    for index, ranges in enumerate(sets):
        for edge in itertools.chain(*ranges):
            toggles[edge] ^= {index}
    groups = defaultdict(list)
    for start, end in itertools.pairwise(sorted(toggles)):
        if inside := inside ^ toggles[start]:
            groups[tuple(sorted(inside))].append((start, end))
    return {takers: tuple(ranges) for takers, ranges in groups.items()}


def _minimal(moves: _Moves, accepting: set[int]) -> tuple[_Moves, set[int]]:
    """Join the states that no text tells apart. Each group goes by its first state."""
    groups = dict.fromkeys(moves, _START)
    while True:
        joined: _Moves = {state: {} for state in moves}
        for state, own in joined.items():
            for to, ranges in moves[state].items():
                own[groups[to]] = merged(own.get(groups[to], ()) + ranges)
        firsts: dict[object, int] = {}
        finer = {
            state: firsts.setdefault((state in accepting, frozenset(own.items())), state)
            for state, own in joined.items()
        }
        if finer == groups:
            return {state: joined[state] for state in firsts.values()}, accepting & {
                *finer.values()
            }
        groups = finer


def _eliminated(moves: _Moves, accepting: set[int]) -> str:
    """Turn an automaton into an expression, by removing its states, the cheapest first."""
    entry = _END - 1
    edges = {(a, b): as_class(ranges) for a, own in moves.items() for b, ranges in own.items()}
    edges |= {(entry, _START): ""} | {(state, _END): "" for state in sorted(accepting)}

    def around(state: int) -> tuple[dict[int, str], dict[int, str]]:
        into = {a: text for (a, b), text in edges.items() if b == state != a}
        return into, {b: text for (a, b), text in edges.items() if a == state != b}

    def growth(state: int) -> int:
        into, out = around(state)
        loop = len(edges.get((state, state), ""))
        paths = sum(len(a) + loop + len(b) for a in into.values() for b in out.values())
        return paths - loop - sum(map(len, [*into.values(), *out.values()]))

    left = sorted(moves)
    while left:
        left.remove(state := min(left, key=growth))
        into, out = around(state)
        loop = f"(?:{edges[state, state]})*" if (state, state) in edges else ""
        edges = {pair: text for pair, text in edges.items() if state not in pair}
        for (a, before), (b, after) in itertools.product(into.items(), out.items()):
            path = before + loop + after
            edges[a, b] = f"(?:{edges[a, b]}|{path})" if (a, b) in edges else path
            if len(edges[a, b]) > _LONGEST:
                raise TooComplexError
    return edges.get((entry, _END), as_class(()))
