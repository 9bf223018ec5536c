"""Conditions on a row. One that is known while tracing is a plain bool, and adds no node."""

import contextvars
import functools
from collections.abc import Mapping

from onnx_parity.graph.values import BOOL, Value

Mask = Value | bool
# What holds on the path that is being followed, by the name of each condition.
KNOWN: contextvars.ContextVar[Mapping[str, bool]] = contextvars.ContextVar("known")
_DEPTH = 4  # of `And`, `Or` and `Not`, through which a known condition is seen


def key_of(mask: Mask) -> str | bool:
    return mask if isinstance(mask, bool) else mask.name


def _parts(mask: Value) -> tuple[str, list[Value]]:
    step = mask.step if mask.name in mask.graph.reusable else None
    if step is None or step.operator not in ("And", "Not", "Or"):
        return "", []
    return step.operator, [Value(mask.graph, own.name, BOOL, mask.width) for own in step.operands]


def _truth(mask: Value, known: Mapping[str, bool], depth: int) -> bool | None:
    if mask.name in known or not depth:
        return known.get(mask.name)
    operator, parts = _parts(mask)
    truths = {_truth(part, known, depth - 1) for part in parts}
    if operator == "Not":
        return None if None in truths else False in truths
    decisive = operator == "Or"
    if decisive in truths:
        return decisive
    return None if None in truths or not truths else not decisive


def settled(mask: Mask) -> Mask:
    """Return a bool if the path decides the condition."""
    if isinstance(mask, bool) or not (known := KNOWN.get({})):
        return mask
    truth = _truth(mask, known, _DEPTH)
    return mask if truth is None else truth


def assume(mask: Mask, truth: bool) -> None:
    known, waiting = dict(KNOWN.get({})), [(mask, truth)]
    while waiting:
        mask, truth = waiting.pop()
        if isinstance(mask, Value) and mask.name not in known:
            known[mask.name] = truth
            operator, parts = _parts(mask)
            if operator == "Not":
                waiting.append((parts[0], not truth))
            elif operator == ("And" if truth else "Or"):
                waiting += [(part, truth) for part in parts]
    KNOWN.set(known)


def negated(mask: Mask) -> Mask:
    if isinstance(mask := settled(mask), bool):
        return not mask
    operator, parts = _parts(mask)
    return parts[0] if operator == "Not" and mask.width == 1 else mask.op("Not")


def _is_negation(mask: Value, of: Value) -> bool:
    operator, parts = _parts(mask)
    return operator == "Not" and parts[0].name == of.name


def _joined(operator: str, first: Mask, second: Mask) -> Mask:
    first, second, decisive = settled(first), settled(second), operator == "Or"
    if isinstance(first, bool):
        return decisive if first == decisive else second
    if isinstance(second, bool):
        return decisive if second == decisive else first
    if first.name == second.name:
        return first
    if _is_negation(first, second) or _is_negation(second, first):
        return decisive
    return settled(first.op(operator, second))


def both(*masks: Mask) -> Mask:
    start: Mask = True
    return functools.reduce(functools.partial(_joined, "And"), masks, start)


def either(*masks: Mask) -> Mask:
    start: Mask = False
    return functools.reduce(functools.partial(_joined, "Or"), masks, start)


def picked_mask(mask: Mask, if_true: Mask, if_false: Mask) -> Mask:
    if key_of(if_true := settled(if_true)) == key_of(if_false := settled(if_false)):
        return if_true
    return either(both(mask, if_true), both(negated(mask), if_false))


def picked(mask: Mask, if_true: Value, if_false: Value) -> Value:
    if isinstance(mask := settled(mask), bool):
        return if_true if mask else if_false
    return if_true if if_true.name == if_false.name else if_false.replaced(mask, if_true)
