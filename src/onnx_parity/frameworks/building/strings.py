"""Splits and joins tensors of strings. Rows of unequal length are filled up with `PAD`."""

import onnx

from onnx_parity.core.building.values import INT, Value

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


def split(texts: Value, pattern: str, *, may_be_empty: bool = False) -> Value:
    """Add an axis that has the matches of an RE2 pattern, and a `PAD` unless it `may_be_empty`.

    No standard operator does this. `Tokenizer` is built into onnxruntime.
    """
    found = texts.op(
        "com.microsoft.Tokenizer", tokenexp=pattern, mark=0, mincharnum=1, pad_value=PAD
    )
    if may_be_empty:
        return found
    shape = texts.op("Shape", dtype=INT)
    column = texts.constant(PAD).op("Expand", shape.op("Concat", shape.constant([1]), axis=0))
    return found.op("Concat", column, axis=-1)


def characters(texts: Value) -> Value:
    return split(texts, "(?s:.)")


def without(tokens: Value, dropped: Value) -> Value:
    """Drop tokens, and move the rest of each row together."""
    _, order = dropped.cast(INT).top(tokens.op("Shape", dtype=INT, start=1), largest=False)
    return tokens.replaced(dropped, PAD).op("GatherElements", order, axis=1)


def concatenated(pieces: Value) -> Value:
    """Join the strings of each row."""
    [name] = pieces.graph.inline(onnx.parser.parse_model(_JOINING), [pieces.name])
    return Value(pieces.graph, name, pieces.dtype, 1)
