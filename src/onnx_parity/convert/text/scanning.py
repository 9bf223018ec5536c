"""Runs a pattern's automata over the characters of a stream."""

import re

import numpy as np
import onnx

from onnx_parity.convert.text.automata import Automata, Automaton, Step
from onnx_parity.convert.text.characters import matched_by
from onnx_parity.convert.text.programs import Anchor, Look, Program
from onnx_parity.convert.text.streams import Stream, between, classes_of, is_one_of, shifted
from onnx_parity.graph.reading import all_nodes
from onnx_parity.graph.values import BOOL, INT, Value

# The symbols are folded into a square, whose rows are read side by side. Each row starts in the
# state in which the row above last ended, until none changes. The end of a text resets the state,
# so few rounds are needed.
_RUNNING = """
    <ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 4]>
    running (int64[N] symbols, int64[S] offsets) => (int64[?] outputs)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1}, bool yes = {1}> {
        count = Shape(symbols)
        real = Cast<to = 11>(count)
        root = Sqrt(real)
        floor = Cast<to = 7>(root)
        side = Add(floor, one)
        area = Mul(side, side)
        lacking = Sub(area, count)
        filling = Expand(zero, lacking)
        filled = Concat<axis = 0>(symbols, filling)
        shape = Concat<axis = 0>(side, side)
        square = Reshape(filled, shape)
        columns = Transpose(square)
        guesses = Expand(zero, side)
        settled, result = Loop("", yes, guesses, columns) <body = round (
            int64 step, bool going, int64[?] entries, int64[?, ?] earlier
        ) => (bool more, int64[?] better, int64[?, ?] found) {
            exits, found = Scan(entries, columns) <num_scan_inputs = 1, body = move (
                int64[?] offset, int64[?] symbol
            ) => (int64[?] next, int64[?] output) {
                cell = Add(offset, symbol)
                output = ai.onnx.ml.LabelEncoder<default_int64 = 0>(cell)
                next = GatherElements(offsets, output)
            }>
            above = Slice(exits, zero, minus)
            better = Concat<axis = 0>(zero, above)
            change = Sub(better, entries)
            distance = Abs(change)
            largest = ReduceMax<keepdims = 0>(distance)
            more = Cast<to = 9>(largest)
        }>
        rows = Transpose(result)
        flat = Reshape(rows, minus)
        outputs = Slice(flat, zero, count)
    }
"""


def can_match(stream: Stream, program: Program) -> Value:
    """Tell for each position whether a match can begin there."""
    automata = Automata(program)
    return _outlooks(stream, program, automata).look_up(automata.can_match, BOOL)


def steps_of(stream: Stream, program: Program) -> tuple[Value, list[Step]]:
    """Return the number of each position's step, and the steps."""
    automata = Automata(program)
    forward, steps = automata.forward()
    return _run(forward, _outlooks(stream, program, automata)), steps


def _outlooks(stream: Stream, program: Program, automata: Automata) -> Value:
    symbols = classes_of(stream.pieces, automata.classes)
    for condition in reversed(program.conditions):
        symbols = symbols * 2 + _holds(stream, condition).cast(INT)
    return _reversed(_run(automata.backward, _reversed(symbols)))


def _reversed(values: Value) -> Value:
    return between(values, -1, np.iinfo(INT).min, -1)


def _run(automaton: Automaton, symbols: Value) -> Value:
    offsets = symbols.constant(automaton.states) * automaton.symbols
    table = {"keys_int64s": automaton.outputs, "values_int64s": automaton.outputs.values()}
    model = onnx.parser.parse_model(_RUNNING)
    [encoder] = (node for node in all_nodes(model) if node.op_type == "LabelEncoder")
    for name, numbers in table.items():
        encoder.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=numbers)
    [name] = symbols.graph.inline(model, [symbols.name, offsets.name])
    return Value(symbols.graph, name, INT, 1)


def _holds(stream: Stream, condition: Anchor | Look) -> Value:
    if isinstance(condition, Look):
        # No character matches the end of a text, so a look back stays within its own.
        found = can_match(stream, condition.program)
        return shifted(found, filling=False, by=condition.back) if condition.back else found
    if condition in (Anchor.BOUNDARY, Anchor.ASCII_BOUNDARY):
        word = re.compile(r"\w+", re.ASCII if condition is Anchor.ASCII_BOUNDARY else 0)
        is_word = is_one_of(stream.pieces, matched_by(word))
        return is_word.op("Xor", shifted(is_word, filling=False))
    # The file leaves out the nodes of those that are not asked for.
    is_end, is_newline = stream.is_end, stream.pieces.equals("\n")
    is_start, ends_line = shifted(is_end, filling=True), is_end.op("Or", is_newline)
    is_last_newline = is_newline.op("And", shifted(is_end, filling=False, by=-1))
    return {
        Anchor.START: is_start,
        Anchor.END: is_end,
        Anchor.LINE_START: shifted(ends_line, filling=True),
        Anchor.LINE_END: ends_line,
        Anchor.LAST_LINE_END: is_end.op("Or", is_last_newline),
        Anchor.EMPTY_TEXT: is_start.op("And", is_end),
        Anchor.SAME_AGAIN: stream.pieces.equals(shifted(stream.pieces, "")),
    }[condition]
