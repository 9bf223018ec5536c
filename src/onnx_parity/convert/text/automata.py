"""Two automata that together find Python's matches, without going back.

The first reads a text backwards, and so knows at each position which ways through the pattern can
still succeed. The second goes forwards, and takes the first of those ways, as Python would at last.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from onnx_parity.convert.text.first_match import partition
from onnx_parity.convert.text.patterns import NoFormError
from onnx_parity.convert.text.programs import MATCH, TOO_COMPLEX, Program

_MOST_CONDITIONS = 8
_MOST_STATES = 10_000
_MOST_WORK = 2_000_000  # a few seconds
_NONE = frozenset[int]()


class _Way(NamedTuple):
    place: int  # which reads the next character, or is the end of the match
    opened: frozenset[int]


class _Outlook(NamedTuple):
    """The first way that succeeds from each place, at one position of a text."""

    ways: tuple[tuple[int, _Way], ...]
    longer: _Way | None  # from the start, if the match may not be empty


class Step(NamedTuple):
    """What happens at one position. A match opens group 0, so a set is empty if there is none."""

    going_on: frozenset[int] = _NONE  # the groups opened by a match that began earlier
    empty: frozenset[int] = _NONE  # by an empty match
    new: frozenset[int] = _NONE  # by a match that begins with this character
    within: frozenset[int] = _NONE  # the groups that hold this character


@dataclass(frozen=True)
class Automaton:
    symbols: int  # how many there are
    outputs: dict[int, int]  # by `state * symbols + symbol`, and else 0; the first state is 0
    states: list[int]  # the state after each output


class Automata:
    """A symbol is a character's class, followed by a bit for each of the program's conditions."""

    def __init__(self, program: Program) -> None:
        if len(program.conditions) > _MOST_CONDITIONS:
            raise NoFormError("too many anchors and look-arounds")
        self._program, self._work = program, 0
        sets = tuple(dict.fromkeys(program.reads.values()))
        groups = partition(sets)
        self.classes = list(groups.values())
        numbers = {ranges: number for number, ranges in enumerate(sets)}
        own = {place: numbers[ranges] for place, ranges in program.reads.items()}
        self._readers = [_NONE, *(frozenset(p for p in own if own[p] in g) for g in groups)]
        self._sources = defaultdict[int, list[int]](list)
        for place in program.reads:
            self._sources[program.following[place][0]].append(place)
        self._outlooks: dict[_Outlook, int] = {}
        self._ways = [self._ways_to(bits) for bits in range(1 << len(program.conditions))]
        self.backward = self._backward()
        self.can_match = [program.start in dict(outlook.ways) for outlook in self._outlooks]

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK or len(self._outlooks) > _MOST_STATES:
            raise NoFormError(TOO_COMPLEX)

    def _ways_to(self, bits: int) -> dict[int, list[tuple[int, int, _Way]]]:
        """For each place that reads or ends: where a way to it begins, its rank there, the way."""
        program, found = self._program, defaultdict(list)
        for entry in [program.start, *self._sources]:
            seen, waiting = set(), [_Way(entry, _NONE)]
            while waiting:
                place, opened = way = waiting.pop()
                test = program.tests.get(place)
                if place in seen or (test and bool(bits >> test[0] & 1) != test[1]):
                    continue
                seen.add(place)
                if place == MATCH or place in program.reads:
                    found[place].append((entry, len(seen), way))
                    continue
                opened |= {program.opens[place]} if place in program.opens else _NONE
                waiting += [_Way(then, opened) for then in reversed(program.following[place])]
            self._spend(len(seen))
        return found

    def _outlook(self, readers: frozenset[int], bits: int) -> int:
        options = sorted(way for p in (MATCH, *readers) for way in self._ways[bits].get(p, ()))
        self._spend(len(options))
        firsts = {entry: way for entry, _, way in reversed(options)}
        start = self._program.start
        longer = (way for entry, _, way in options if entry == start and way.place != MATCH)
        outlook = _Outlook(tuple(firsts.items()), next(longer, None))
        return self._outlooks.setdefault(outlook, len(self._outlooks))

    def _backward(self) -> Automaton:
        """A state is the set of places at which reading the previous character leads to a match."""
        states, numbers, rows, after = [_NONE], {_NONE: 0}, [], list[int]()
        known: dict[frozenset[int], list[int]] = {}
        for state in states:
            row = []
            for readers in (state & readers for readers in self._readers):
                if readers not in known:
                    known[readers] = [self._outlook(readers, b) for b in range(len(self._ways))]
                row += known[readers]
            rows.append(row)
            self._spend(len(row))
            for outlook in list(self._outlooks)[len(after) :]:
                target = frozenset(p for e, _ in outlook.ways for p in self._sources.get(e, ()))
                after.append(numbers.setdefault(target, len(states)))
                if after[-1] == len(states):
                    states.append(target)
        return Automaton(len(rows[0]), dict(enumerate(itertools.chain(*rows))), after)

    def forward(self) -> tuple[Automaton, list[Step]]:
        """Its symbols are the outputs of `backward`. State 0 is outside any match."""
        program = self._program
        rows = {entry: row for row, entry in enumerate(self._sources, 1)}
        symbols, table = len(self._outlooks), {}
        outputs: dict[tuple[Step, int], int] = {}

        def output(step: Step, way: _Way | None) -> int:
            state = rows[program.following[way.place][0]] if way else 0
            step = step._replace(within=program.within[way.place]) if way else step
            return outputs.setdefault((step, state), len(outputs))

        output(Step(), None)
        for symbol, (ways, longer) in enumerate(self._outlooks):
            first = dict(ways).get(program.start)
            empty = first.opened if first and first.place == MATCH else _NONE
            fresh = Step(empty=empty, new=longer.opened if longer else _NONE)
            table[symbol] = output(fresh, longer)
            for entry, way in ways:
                if entry != program.start:
                    step, then = (fresh, longer) if way.place == MATCH else (Step(), way)
                    cell = rows[entry] * symbols + symbol
                    table[cell] = output(step._replace(going_on=way.opened), then)
        return Automaton(symbols, table, [state for _, state in outputs]), [s for s, _ in outputs]
