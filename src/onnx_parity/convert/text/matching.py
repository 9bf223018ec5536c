"""Finds the matches of a Python pattern in texts, as `re.finditer` does."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from onnx_parity.convert.text.patterns import NoFormError, parser
from onnx_parity.convert.text.programs import Program
from onnx_parity.convert.text.scanning import can_match, steps_of
from onnx_parity.convert.text.shortcuts import cutting_at_matches, holding_a_match
from onnx_parity.convert.text.streams import (
    Stream,
    chosen,
    cut,
    grouped,
    indices,
    running_sum,
    shifted,
    size,
    taken,
)
from onnx_parity.convert.text.strings import matches
from onnx_parity.convert.text.words import as_column
from onnx_parity.graph.values import BOOL, INT, Value


@dataclass(frozen=True, eq=False)
class Matches:
    """The matches in a stream, numbered through all of its texts."""

    stream: Stream
    begun: Value  # how many begin at each piece: an empty one and a longer one may both
    within: Mapping[int, Value]  # for each group, the pieces that it holds
    # For each group, the pieces at which it opens: in an earlier match, an empty one, a new one.
    opened: Mapping[int, tuple[Value, Value, Value]]

    @functools.cached_property
    def so_far(self) -> Value:
        return running_sum(self.begun)

    @functools.cached_property
    def counts(self) -> Value:
        return self.stream.totals(self.begun)

    @functools.cached_property
    def firsts(self) -> Value:
        """For each text, the number of its first match."""
        return shifted(taken(self.so_far, self.stream.ends), 0)

    @functools.cached_property
    def so_far_in_text(self) -> Value:
        return self.so_far - taken(self.firsts, self.stream.rows)

    @functools.cached_property
    def places(self) -> Value:
        """For each match, the piece at which it begins."""
        return indices((as_column(self.begun) > [0, 1]).reshaped(-1)) / 2

    def text(self, group: int) -> Value:
        held = self.within[group]
        pieces, numbers = chosen(self.stream.pieces, held), chosen(self.so_far, held) - 1
        return grouped(pieces, numbers, size(self.places))

    def took_part(self, group: int) -> Value:
        """Tell for each match whether it passed through a group other than 0."""
        before = self.so_far - self.begun
        owners = zip((before - 1, before, self.so_far - 1), self.opened[group], strict=True)
        first, *rest = (chosen(numbers, is_opened) for numbers, is_opened in owners)
        numbers = first.op("Concat", *rest, axis=0)
        zeros = numbers.constant([0]).op("Expand", size(self.places))
        return zeros.op("ScatterElements", numbers, numbers + 1).cast(BOOL)

    def at_most(self, count: int) -> "Matches":
        """Keep the first matches of each text. As in `re`, 0 keeps all and less keeps none."""
        if not count:
            return self
        excess = (self.so_far_in_text - count).clipped(low=0)
        within = {group: held.op("And", excess < 1) for group, held in self.within.items()}
        return replace(self, begun=(self.begun - excess).clipped(low=0), within=within, opened={})


class Matcher:
    def __init__(self, pattern: re.Pattern[str], how: str = "search") -> None:
        if not isinstance(pattern.pattern, str):
            raise NoFormError("a pattern of bytes")
        parsed = parser.parse(pattern.pattern, pattern.flags & ~re.DEBUG)
        start, end = (parser.AT, parser.AT_BEGINNING_STRING), (parser.AT, parser.AT_END_STRING)
        items = list(parsed)
        self._items = {
            "search": items,
            "match": [start, *items],
            "fullmatch": [start, *items, end],
        }[how]
        self._flags = parsed.state.flags
        self._program = Program(self._items, self._flags)

    def candidates(self, texts: Value) -> Value:
        """Tell quickly which texts may have a match."""
        return matches(texts, holding_a_match(self._items, self._flags, self._program)[0])

    def has_match(self, texts: Value) -> Value:
        form, is_exact = holding_a_match(self._items, self._flags, self._program)
        may_match = matches(texts, form)
        if is_exact:
            return may_match
        stream = cut(texts.replaced(may_match.op("Not"), ""))
        return may_match.op("And", stream.totals(can_match(stream, self._program)) > 0)

    def has_adjoining_matches(self, texts: Value) -> Value:
        """Tell whether a match is followed by what would be one without the anchors."""
        program = Program(self._items, self._flags)
        program.drop_conditions()
        matches = self.matches(texts)
        held, stream = matches.within[0], matches.stream
        is_over = shifted(held, filling=False).op("And", held.op("Not").op("Or", matches.begun > 0))
        return stream.totals(is_over.op("And", can_match(stream, program))) > 0

    def matches(self, texts: Value, groups: Collection[int] = ()) -> Matches:
        """`groups` are those that the caller will ask about, besides the whole match."""
        program, inner = self._program, sorted(set(groups) - {0})
        if program.repeated.intersection(inner):
            raise NoFormError("a group inside a repeat")
        if not set(inner) <= set(program.opens.values()):
            raise NoFormError("a group inside a look-around")
        if not inner and (forms := cutting_at_matches(self._items, self._flags, program)):
            stream = cut(texts, forms[0])
            is_match = matches(stream.pieces, forms[1])
            return Matches(stream, is_match.cast(INT), {0: is_match}, {})
        stream = cut(texts)
        numbers, steps = steps_of(stream, program)

        def has(group: int, field: str) -> Value:
            return numbers.look_up([group in getattr(step, field) for step in steps], BOOL)

        return Matches(
            stream,
            numbers.look_up([bool(step.empty) + bool(step.new) for step in steps], INT),
            {group: has(group, "within") for group in (0, *inner)},
            {g: (has(g, "going_on"), has(g, "empty"), has(g, "new")) for g in inner},
        )
