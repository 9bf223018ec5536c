"""The hooks of rewritten code, apart from calls: indexing, tests, formatting and loops."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.loops import collected, is_traced_generator, looped
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import (
    StandIn,
    Unusable,
    has_traced_message,
    holds_stand_in,
    performed,
)
from onnx_parity.convert.tracing.objects.conversions import lifted
from onnx_parity.convert.tracing.objects.forms import may_be_same
from onnx_parity.convert.tracing.objects.registry import FIXED_METHODS
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.operations import fixed, text
from onnx_parity.convert.tracing.trace import current, is_tracing
from onnx_parity.convert.tracing.values import texts
from onnx_parity.convert.tracing.values.cells import Kind, flag, missing, only, stop_on_na, truth
from onnx_parity.frameworks.code.ownership import is_users


def operand(thing: Any) -> Any:
    return lifted(current().reading(thing)) if is_tracing() else thing


def _compared(thing: Any, other: Any) -> tuple[Any, Any]:
    """An index would not leave a comparison to a stand-in, as an array does."""
    pair = operand(thing), operand(other)
    is_traced = any(isinstance(own, Scalar) for own in pair)
    first, second = (
        np.asarray(own) if is_traced and isinstance(own, pd.Index) else own for own in pair
    )
    return second, first  # unpacking puts the last one lowest on the stack


def _store(value: Any, thing: Any, name: str) -> None:
    if isinstance(thing, StandIn):
        thing.special(".=", name, value)
    else:
        if holds_stand_in(value):
            current().rewrite_class(type(thing))
        setattr(thing, name, value)


def _item(thing: Any, key: Any) -> Any:
    thing, key = operand(thing), operand(collected(key) if is_traced_generator(key) else key)
    if isinstance(thing, StandIn) or not holds_stand_in(key):
        return thing[key]
    if is_users(thing) and inspect.isfunction(getattr(type(thing), "__getitem__", None)):
        return current().call(thing.__getitem__, key)
    return performed("[]", fixed.fixed_item, thing, key)


def _is_same(value: StandIn, other: Any) -> Mask:
    if other is None:
        return value.is_none()
    if isinstance(value, Unusable) or (
        isinstance(value, Scalar)
        and isinstance(other, Scalar | str | int)
        and not isinstance(other, bool)
    ):
        current().refuse("tests a value with `is`", "Use `==`.")
    if not isinstance(value, Scalar):
        return value is other
    cell = value.cell
    if isinstance(other, bool) and cell.is_python:
        return both(cell.when(Kind.BOOL), truth(cell) if other else negated(truth(cell)))
    if other is pd.NaT:
        return both(cell.when(Kind.DATE, Kind.DURATION), missing(cell))
    if other is pd.NA or other is np.nan:
        stop_on_na(cell)
    if other is pd.NA:
        return cell.is_nullable and missing(cell)
    return other is np.nan and cell.when(Kind.NAN)


def _is(left: Any, right: Any, is_negated: bool) -> Any:
    value, other = (left, right) if isinstance(left, StandIn) else (right, left)
    if not isinstance(value, StandIn):
        if is_tracing() and left is not right and may_be_same(left, right):
            current().refuse("asks with `is` which object a row has", "Compare a key with `==`.")
        return (left is right) != is_negated
    same = _is_same(value, other)
    return scalar(flag(negated(same) if is_negated else same))


def _in(item: Any, container: Any, is_negated: bool) -> Any:
    container = operand(collected(container) if is_traced_generator(container) else container)
    if isinstance(container, pd.Index) and is_tracing():
        container = current().memory.get(id(container), (None, container))[1]
    is_traced = holds_stand_in(item) or (
        not isinstance(container, dict) and holds_stand_in(container)
    )
    if not is_traced:
        return (item in container) != is_negated
    if is_users(container) and is_users(getattr(type(container), "__contains__", None)):
        found = current().call(bool, current().call(container.__contains__, item))
    else:
        found = performed("in", fixed.contains, item, container)
    if not is_negated:
        return found
    return scalar(flag(negated(found.truth()))) if isinstance(found, StandIn) else not found


def _none(thing: Any) -> Any:
    """It stands before a jump that tests for None."""
    return None if isinstance(thing, StandIn) and current().branch(thing.is_none()) else thing


def _percent(left: Any, right: Any) -> Any:
    if isinstance(left, str) and (holds_stand_in(right) or has_traced_message((right,))):
        return performed("%", FIXED_METHODS[str, "%"].run, left, right)
    return left % right


def _format(value: Any, spec: Any, convert: Any) -> Any:
    value = operand(value)
    if holds_stand_in(value, spec) or has_traced_message((value,)):
        return performed("format", text.formatted, value, spec, convert)
    return format(value if convert is None else convert(value), spec)


def _container(made: Any) -> Any:
    current().containers.append(made)
    return made


def _unpack(thing: Any, count: int) -> Any:
    thing = operand(collected(thing) if is_traced_generator(thing) else thing)
    if isinstance(thing, Unusable):
        return [thing] * count
    if not isinstance(thing, Scalar):
        return thing
    trace = current()
    with trace.within(True, is_scalar=True):
        error = ValueError(f"a value does not have {count} parts")
        trace.raise_on(truth(cell_of(trace.call(len, thing) != count)), error)
        return [scalar(only(texts.item(thing.cell, n), Kind.TEXT)) for n in range(count)]


def _match(subject: Any) -> Any:
    if holds_stand_in(subject) and isinstance(lifted(subject), StandIn):
        current().refuse("matches a value of the rows against a class or a shape", "Use `if`.")
    return subject


HOOKS: dict[str, Callable[..., Any]] = {
    "compared": _compared,
    "container": _container,
    "format": _format,
    "in": _in,
    "is": _is,
    "item": _item,
    "join": lambda *parts: text.concatenated(parts),
    "loop": lambda thing, carried: looped(current().reading(thing), carried),
    "match": _match,
    "none": _none,
    "operand": operand,
    "percent": _percent,
    "store": _store,
    "unpack": _unpack,
}
