"""Restores the sign of a zero, which decides between the two infinities of a division by it.

onnxruntime's `Where` can turn -0.0 into 0.0. A choice that keeps the sign takes nine nodes, so
only the nodes that lead to a divisor are made again.
"""

from dataclasses import replace

from onnx_parity.graph.values import Value

_ARITHMETIC = {"Add", "Ceil", "Div", "Floor", "Mul", "Neg", "Round", "Sqrt", "Sub"}
_SHAPING = {"Expand", "Reshape"}
_DEPTH = 40  # of the nodes that are looked through


def with_signed_zeros(x: Value, known: dict[str, str], depth: int = _DEPTH) -> Value:
    """`known` keeps the new name of each value that has been looked at."""
    if x.name not in known:
        known[x.name] = _made_again(x, known, depth).name if depth else x.name
    return replace(x, name=known[x.name], last=None)


def _made_again(x: Value, known: dict[str, str], depth: int) -> Value:
    if x.step is None or x.name not in x.graph.reusable:
        return x
    operator, operands = x.step.operator, x.step.operands

    def signed(own: Value) -> Value:
        return with_signed_zeros(own, known, depth - 1)

    if operator in _ARITHMETIC:
        first, *others = map(signed, operands)
        return first.op(operator, *others)
    if operator in _SHAPING:
        return signed(operands[0]).op(operator, operands[1], width=x.width)
    if operator != "Where":
        return x
    mask, new, old = operands[0], signed(operands[1]), signed(operands[2])
    found = old.replaced(mask, new)
    is_negative = (found < 0).op("Or", (1 / old).replaced(mask, 1 / new) < 0)
    return abs(found) * x.constant([[1]]).replaced(is_negative, -1)
