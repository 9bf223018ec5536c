"""Lets a file stop with a message on input that it cannot answer exactly."""

import re

from onnx_parity.graph.values import INT, Value

_OPENING = "cannot answer exactly: "


def stopping(x: Value, where: Value, reason: str) -> Value:
    """Return `x`, and end the run with `reason` if any element of `where` is true."""
    return _waiting(x, _zero_unless(where, reason))


def add_stop(where: Value, reason: str) -> None:
    """As `stopping`, for all outputs of the graph, which must go through `with_stops`."""
    where.graph.stops.append(_zero_unless(where, reason).name)


def with_stops(x: Value) -> Value:
    zeros = [Value(x.graph, name, INT, 1) for name in dict.fromkeys(x.graph.stops)]
    return _waiting(x, sum(zeros[1:], zeros[0])) if zeros else x


def _zero_unless(where: Value, reason: str) -> Value:
    """ONNX cannot raise, so a `Gather` that is named for the reason reads beyond its table."""
    count = where.cast(INT).op("ReduceSum", keepdims=0)
    return count.look_up([0], name=f"{_OPENING}{reason}")


def _waiting(x: Value, zero: Value) -> Value:
    return x.op("Reshape", x.op("Shape", dtype=INT) + zero, width=x.width)


def reason_for_stop(error: str) -> str | None:
    """Return the reason in an engine's error message, if `stopping` caused that error."""
    found = re.search(rf"{_OPENING}(.*?) \(Gather_\d+\)", error)
    return found[1] if found else None
