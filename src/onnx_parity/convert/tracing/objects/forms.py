"""The forms of dictionaries and objects. Only those of one form can be merged into one."""

import copy
import enum
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.grids import Array
from onnx_parity.convert.tracing.state import fields_of
from onnx_parity.convert.tracing.trace import current
from onnx_parity.frameworks.code.ownership import is_users


def is_record(thing: Any) -> bool:
    """Tell whether a thing is a plain object that a loop has made for its row."""
    if type(thing) is not types.SimpleNamespace and not all(
        map(is_users, type(thing).__mro__[:-1])
    ):
        return False
    return id(thing) in current().made and not hasattr(type(thing), "__copy__")


def is_dictionary(thing: Any) -> bool:
    return isinstance(thing, dict) and not is_users(thing)


def parts_of(thing: Any) -> Mapping[Any, Any] | None:
    """Return what a dictionary, a record, a list or a tuple holds."""
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing))
    return thing if is_dictionary(thing) else fields_of(thing) if is_record(thing) else None


def with_parts(thing: Any, parts: Mapping[Any, Any]) -> Any:
    """Return a copy of a dictionary or a record, with other parts."""
    made = copy.copy(thing)
    for key, value in parts.items():
        if isinstance(made, dict):
            made[key] = value
        else:
            object.__setattr__(made, key, value)
    return made


def form_of(thing: Any, depth: int = 5) -> Any:
    """Return what two things must share to be merged without loss. For values that is None."""
    if isinstance(thing, Array | np.ndarray):
        return np.ndarray, thing.dtype.kind
    if (parts := parts_of(thing)) is None or not depth:
        is_value = isinstance(thing, StandIn) or not (is_users(thing) or callable(thing))
        is_value &= not isinstance(thing, enum.Enum | set | types.SimpleNamespace)
        return None if is_value else id(thing)
    forms = tuple((key, form_of(own, depth - 1)) for key, own in parts.items())
    if type(thing) is list and all(form is None for _, form in forms):
        return None
    return type(thing), getattr(thing, "default_factory", None), forms


def origins_of(thing: Any) -> set[int]:
    """Return the ids of the real objects that a copied or merged one stands for."""
    return current().origins.setdefault(id(thing), (thing, {id(thing)}))[1]


def may_be_same(first: Any, second: Any) -> bool:
    """Tell whether two objects stand for the same real one in some rows."""
    origins = (current().origins.get(id(own), (own, {id(own)}))[1] for own in (first, second))
    return bool(set.intersection(*origins))


def noted(made: Any, sources: Sequence[Any] = ()) -> Any:
    """Note that an object belongs to one row, and which others it stands for."""
    trace = current()
    trace.origins[id(made)] = made, set().union(*map(origins_of, sources)) or {id(made)}
    trace.made.add(id(made))
    return made


def forms_of(thing: Any) -> list[tuple[Mask, Any]]:
    """Return what a thing was merged from. The first condition that holds decides."""
    forms = current().forms
    return forms[id(thing)][1] if id(thing) in forms else [(True, thing)]


def resolved(thing: Any) -> Any:
    """Return a merged thing in the form that it has in the row at hand. Each form is a path."""
    *others, (_, last) = forms_of(thing)
    return current().branch_among(others, last)
