"""Repeats a part of a graph, or runs it only on the rows that need it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from onnx import ValueInfoProto, helper

from onnx_parity.graph.values import BOOL, INT, Value

# From the number of the turn and the states, to whether to go on and the next states.
Body = Callable[[Value, list[Value]], tuple[Value | None, Sequence[Value]]]


def looped(turns: Value | int, states: Sequence[Value], body: Body) -> list[Value]:
    """Return the states after at most `turns` turns. The body may read any other value too."""
    graph = states[0].graph
    turn = Value(graph, graph.new_name("turn"), INT, 1)
    going = Value(graph, graph.new_name("going"), BOOL, 1)
    given = [replace(own, name=graph.new_name("state"), last=None) for own in states]
    goes_on, results = body(turn, given)
    most = turns if isinstance(turns, Value) else turn.constant(turns)
    names = graph.loop(
        [most.name, going.constant(True).name, *(own.name for own in states)],
        [_declared(turn, ()), _declared(going, ()), *map(_declared, given)],
        [_declared(goes_on or going, ()), *map(_declared, results)],
    )
    return [replace(own, name=name, last=None) for own, name in zip(results, names, strict=True)]


def _declared(value: Value, shape: Sequence[int] | None = None) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, element, shape)


def changed_where(values: Value, mask: Value, compute: Callable[[Value], Value]) -> Value:
    """Put `compute(places)` in the places of `mask`. All have one axis.

    The nodes of `compute` run only on a batch that has such a place.
    """
    places = mask.op("NonZero", dtype=INT).reshaped(-1)

    def once(turn: Value, states: list[Value]) -> tuple[None, list[Value]]:
        old, own = states
        return None, [old.op("ScatterElements", own, compute(own)), own]

    return looped(places.op("Size").op("Sign"), [values, places], once)[0]
