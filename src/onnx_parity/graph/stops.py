"""Lets a file stop with a message on input that it cannot answer exactly."""

import re

from onnx_parity.graph.values import INT, Value

_OPENING = "cannot answer exactly: "


def stopping(x: Value, where: Value, reason: str) -> Value:
    """Return `x`, and end the run with `reason` if any element of `where` is true."""
    return _waiting(x, _zero_unless(where, reason))


def flat_unless_empty(x: Value, reason: str) -> Value:
    """As `stopping(x.reshaped(-1), ...)` on a batch without rows, in half as many nodes."""
    step = x.reshaped(-1).step
    rows = step.operands[0] if step else x  # before any other change of its shape
    is_empty = rows.op("Shape", dtype=INT, width=1, end=1).equals(0).cast(INT)
    return rows.op("Reshape", is_empty.look_up([-1], name=f"{_OPENING}{reason}"), width=1)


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


def named_steps(x: Value) -> set[str]:
    """Return the names of the nodes in front of a value. Each one that can end a run has a name."""
    steps = (x.graph.steps.get(name) for name in x.graph.used_by([x.name]))
    return {step.name for step in steps if step and step.name}


def stands_in(new: Value, old: Value) -> bool:
    """Tell whether `new` stops wherever `old` does. If so, the file keeps the inputs of both."""
    if named_steps(old) - named_steps(new):
        return False
    new.graph.stand_ins.append((new.name, old.name))
    return True


def reason_for_stop(error: str) -> str | None:
    """Return the reason in an engine's error message, if `stopping` caused that error."""
    found = re.search(rf"{_OPENING}(.*?) \(Gather_\d+\)", error)
    return found[1] if found else None
