"""Holds the pieces of all texts in one flat tensor, so that a long text does not widen the rest."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.text.characters import Ranges, as_class
from onnx_parity.convert.text.strings import matches
from onnx_parity.graph.reading import all_nodes
from onnx_parity.graph.values import BOOL, INT, TEXT, Value

ANY = "(?s:.)"
# `Tokenizer` fills up each row to the longest, so it gets a few rows at a time. It takes no empty
# batch, hence one more text. Each `SequenceInsert` copies the list, hence at most 512 blocks.
# The body has its own `true`: a GPU node there cannot read a constant that `Loop` keeps on the CPU.
_CUTTING = """
    <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    cutting (string[N] texts) => (string[?] pieces)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1}, int64[1] fewest = {8},
     int64[1] most = {512}, bool yes = {1}, string[1] nothing = {""}> {
        all = Concat<axis = 0>(texts, nothing)
        count = Shape(texts)
        share = Div(count, most)
        size = Add(share, fewest)
        full = Div(count, size)
        blocks = Add(full, one)
        trips = Squeeze(blocks)
        none = SequenceEmpty<dtype = 8>()
        list = Loop(trips, yes, none) <body = block (int64 step, bool going, seq(string[?]) before)
                                                 => (bool more, seq(string[?]) after) {
            start = Mul(step, size)
            stop = Add(start, size)
            some = Slice(all, start, stop)
            tokens = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "">(some)
            height = Shape(some)
            shape = Concat<axis = 0>(height, one)
            ends = Expand(nothing, shape)
            true = Constant<value = bool {1}>()
            always = Expand(true, shape)
            ended = Concat<axis = 1>(tokens, ends)
            blank = Equal(ended, nothing)
            filled = Not(blank)
            front = Slice(filled, zero, minus, one)
            wanted = Concat<axis = 1>(front, always)
            flat = Reshape(wanted, minus)
            kept = Compress(ended, flat)
            after = SequenceInsert(before, kept)
            more = Identity(going)
        }>
        together = ConcatFromSequence<axis = 0>(list)
        pieces = Slice(together, zero, minus)
    }
"""
# Joins neighbours in pairs. A rank is a piece's place in its group. The last piece is empty.
_JOINING = """
    <ir_version: 10, opset_import: ["": 21]>
    joining (string[N] pieces, int64[N] ranks) => (string[?] whole)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] minus = {-1},
     bool yes = {1}> {
        last, zeros = Loop("", yes, pieces, ranks) <body = halving (
            int64 step, bool going, string[?] parts, int64[?] places
        ) => (bool more, string[?] pairs, int64[?] halves) {
            odd = BitwiseAnd(places, one)
            even = Equal(odd, zero)
            found = NonZero(even)
            lefts = Reshape(found, minus)
            beside = Add(lefts, one)
            longer = Concat<axis = 0>(odd, zero)
            paired = GatherElements(longer, beside)
            counted = Add(beside, one)
            chosen = Mul(counted, paired)
            rights = Sub(chosen, one)
            left = Gather(parts, lefts)
            right = Gather(parts, rights)
            pairs = StringConcat(left, right)
            kept = GatherElements(places, lefts)
            halves = Div(kept, two)
            highest = ReduceMax<keepdims = 0>(halves)
            more = Cast<to = 9>(highest)
        }>
        whole = Slice(last, zero, minus)
    }
"""


@dataclass(frozen=True, eq=False)
class Stream:
    """The pieces of each text in turn. An empty piece ends each text, and no other is empty."""

    texts: Value
    pieces: Value

    @functools.cached_property
    def is_end(self) -> Value:
        return self.pieces.equals("")

    @functools.cached_property
    def rows(self) -> Value:
        return running_sum(self.is_end, exclusive=1)

    @functools.cached_property
    def ends(self) -> Value:
        """For each text, the index of its empty piece."""
        return indices(self.is_end)

    @functools.cached_property
    def starts(self) -> Value:
        return shifted(self.ends + 1, 0)

    @functools.cached_property
    def places(self) -> Value:
        """For each piece, how many of its text come before it."""
        return numbered(self.pieces) - taken(self.starts, self.rows)

    def totals(self, amounts: Value) -> Value:
        """Add up a number for each piece, by text."""
        so_far = taken(running_sum(amounts), self.ends)
        return so_far - shifted(so_far, 0)

    def rejoined(self, pieces: Value, kept: Value | None = None) -> Value:
        """Return the texts that other pieces make, or only the `kept` ones of them."""
        if kept is None:
            return _joined_by_rank(pieces, self.places)
        return grouped(chosen(pieces, kept), chosen(self.rows, kept), size(self.texts))


def cut(texts: Value, pattern: str = ANY) -> Stream:
    """Cut texts into the longest matches of an RE2 pattern, by default into characters."""
    model = onnx.parser.parse_model(_CUTTING)
    [tokenizer] = (node for node in all_nodes(model) if node.op_type == "Tokenizer")
    tokenizer.attribute.append(onnx.helper.make_attribute("tokenexp", pattern))
    [name] = texts.graph.inline(model, [texts.name])
    return Stream(texts, Value(texts.graph, name, TEXT, 1))


def grouped(pieces: Value, owners: Value, count: Value) -> Value:
    """Return `count` strings, each joined from the pieces that it owns. The owners ascend."""
    is_first = owners > shifted(owners, -1)
    firsts = indices(is_first)
    ranks = numbered(owners) - taken(firsts, running_sum(is_first) - 1)
    blank = pieces.constant([""]).op("Expand", count)
    return blank.op("ScatterElements", taken(owners, firsts), _joined_by_rank(pieces, ranks))


def _joined_by_rank(pieces: Value, ranks: Value) -> Value:
    inputs = [appended(pieces, "").name, appended(ranks, 0).name]
    [name] = pieces.graph.inline(onnx.parser.parse_model(_JOINING), inputs)
    return Value(pieces.graph, name, TEXT, 1)


def on_distinct(texts: Value, compute: Callable[[Value], Value]) -> Value:
    """Return `compute(texts)` in the shape of the texts. It gets each text once, on one axis."""
    every = appended(texts.reshaped(-1), "")  # `Unique` takes no empty tensor
    names, _, codes = texts.graph.node("Unique", [every.name], {"sorted": 0}, outputs=3)
    found = compute(Value(texts.graph, names, TEXT, 1))
    found = taken(found, between(Value(texts.graph, codes, INT, 1), 0, -1))
    return found.op("Reshape", texts.op("Shape", dtype=INT), allowzero=1, width=texts.width)


def classes_of(characters: Value, classes: Sequence[Ranges]) -> Value:
    """Return each character's class, counted from 1, or 0 if none of the disjoint ones has it."""
    known = {"": 0} | dict.fromkeys(map(chr, range(0x80)), 0)
    for number, ranges in enumerate(classes, 1):
        known |= {chr(c): number for start, end in ranges for c in range(start, min(end, 0x80))}
    wide = [(n, ranges) for n, ranges in enumerate(classes, 1) if ranges and ranges[-1][1] > 0x80]
    found = mapped(characters, list(known), np.array(list(known.values()), INT), -bool(wide))
    if not wide:
        return found
    places = indices(found < 0)
    rare = taken(characters, places)
    numbers = (matches(rare, as_class(ranges)).cast(INT) * n for n, ranges in wide)
    return found.op("ScatterElements", places, functools.reduce(Value.__add__, numbers))


def is_one_of(characters: Value, ranges: Ranges) -> Value:
    return classes_of(characters, [ranges]).cast(BOOL)


def swapped(pieces: Value, changes: Mapping[str, str]) -> Value:
    """Replace the pieces that are keys of `changes`."""
    numbers = mapped(pieces, list(changes), np.arange(1, len(changes) + 1), 0)
    return pieces.replaced(numbers > 0, numbers.look_up(["", *changes.values()], TEXT))


def size(values: Value) -> Value:
    return values.op("Shape", dtype=INT, width=1, end=1)


def up_to(count: Value) -> Value:
    return count.constant(0).op("Range", count.op("Squeeze"), count.constant(1))


def numbered(values: Value) -> Value:
    return up_to(size(values))


def indices(mask: Value) -> Value:
    return mask.op("NonZero", dtype=INT).reshaped(-1)


def taken(values: Value, places: Value) -> Value:
    return values.op("Gather", places, width=1)


def chosen(values: Value, mask: Value) -> Value:
    return values.op("Compress", mask, width=1)


def running_sum(amounts: Value, **attributes: Any) -> Value:
    return amounts.cast(INT).op("CumSum", amounts.constant(0, INT), **attributes)


def appended(values: Value, last: Any) -> Value:
    return values.op("Concat", values.constant([last]), axis=0, width=1)


def between(values: Value, start: int, stop: int, step: int = 1, axis: int = 0) -> Value:
    return values.op("Slice", *(values.constant([n], INT) for n in (start, stop, axis, step)))


def shifted(values: Value, filling: Any, by: int = 1) -> Value:
    """Move values to higher indices, or to lower ones if `by` is negative."""
    new = values.constant([filling] * abs(by))
    if by > 0:
        return between(new.op("Concat", values, axis=0, width=1), 0, -by)
    return between(values.op("Concat", new, axis=0, width=1), -by, np.iinfo(INT).max)
