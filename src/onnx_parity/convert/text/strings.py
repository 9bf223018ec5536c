"""Splits and joins tensors of strings. Rows of unequal length are filled up with `PAD`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import onnx

from onnx_parity.graph.builder import Graph
from onnx_parity.graph.values import BOOL, INT, TEXT, Value

PAD = "< >"  # neither a character nor a word
# Joins neighbouring columns in pairs, until one is left.
_JOINING = """
    <ir_version: 10, opset_import: ["": 21]>
    joining (string[N, C] pieces) => (string[N] whole)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {2000000000},
     int64[1] minus = {-1}, bool yes = {1}, string[1, 1] nothing = {""}> {
        rows = Shape<end = 1>(pieces)
        size = Concat<axis = 0>(rows, one)
        blank = Expand(nothing, size)
        last = Loop("", yes, pieces) <body = halving (int64 step, bool going, string[N, ?] parts)
                                                => (bool more, string[N, ?] pairs) {
            even = Concat<axis = 1>(parts, blank)
            left = Slice(parts, zero, end, one, two)
            right = Slice(even, one, end, one, two)
            pairs = StringConcat(left, right)
            count = Shape<start = 1>(pairs)
            several = Greater(count, one)
            more = Squeeze(several)
        }>
        whole = Reshape(last, minus)
    }
"""
# `redone` fills in the branches.
_CHOOSING = """
    <ir_version: 10, opset_import: ["": 21]>
    choosing (bool needed, string[N] texts, bool[N] are_rare) => (string[?] chosen) {
        chosen = If(needed) <
            then_branch = slow () => (string[?] mixed) {},
            else_branch = fast () => (string[?] usual) {}>
    }
"""
_Answer_co = TypeVar("_Answer_co", covariant=True)


@dataclass(frozen=True)
class Partial(Generic[_Answer_co]):
    """An answer that is exact except in the rows `beyond`, on which the file must stop."""

    value: _Answer_co
    beyond: Value
    reason: str


def matches(texts: Value, pattern: str) -> Value:
    return texts.op("RegexFullMatch", dtype=BOOL, pattern=pattern)


def split(texts: Value, pattern: str, *, may_be_empty: bool = False, pad: str = PAD) -> Value:
    """Add an axis with an RE2 pattern's longest matches, and a `pad` unless it `may_be_empty`.

    No standard operator does this. `Tokenizer` is built into onnxruntime.
    """
    found = texts.op(
        "com.microsoft.Tokenizer", tokenexp=pattern, mark=0, mincharnum=1, pad_value=pad
    )
    if may_be_empty:
        return found
    shape = texts.op("Shape", dtype=INT)
    column = texts.constant(pad).op("Expand", shape.op("Concat", shape.constant([1]), axis=0))
    return found.op("Concat", column, axis=-1)


def characters(texts: Value) -> Value:
    return split(texts, "(?s:.)")


def without(tokens: Value, dropped: Value) -> Value:
    """Drop tokens, and move the rest of each row together."""
    return moved_back(tokens.replaced(dropped, PAD), dropped.cast(INT))


def moved_back(tokens: Value, flags: Value) -> Value:
    """Move the tokens whose flag is 1 to the end of their row."""
    _, order = flags.top(tokens.op("Shape", dtype=INT, start=1), largest=False)
    return tokens.op("GatherElements", order, axis=1)


def concatenated(pieces: Value) -> Value:
    """Join the strings of each row."""
    [name] = pieces.graph.inline(onnx.parser.parse_model(_JOINING), [pieces.name])
    return Value(pieces.graph, name, pieces.dtype, 1)


def redone(
    texts: Value, rare: str, usual: Callable[[Value], Value], change: Callable[[Value], Value]
) -> Value:
    """Return `change(texts)` for the texts with a character of the class `rare`, and else `usual`.

    The nodes of `change` run only on a batch that needs them.
    """
    model, inner = onnx.parser.parse_model(_CHOOSING), Graph()
    given, flags = Value(inner, "texts", TEXT, 1), Value(inner, "are_rare", BOOL, 1)
    mixed = usual(given).replaced(flags, change(given.replaced(flags.op("Not"), "")))
    for name, result in (("then_branch", mixed), ("else_branch", usual(given))):
        branch = onnx.helper.get_node_attr_value(model.graph.node[0], name)
        branch.output[0].name = result.name
        inner.write([result.name], branch)
    are_rare = matches(texts, f"(?s:.)*{rare}(?s:.)*")
    needed = are_rare.cast(INT).op("ReduceSum", keepdims=0).cast(BOOL)
    [name] = texts.graph.inline(model, [needed.name, texts.name, are_rare.name])
    return Value(texts.graph, name, TEXT, 1)
