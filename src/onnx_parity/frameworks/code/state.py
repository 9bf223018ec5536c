"""Undoes what users' code stores on its own objects while onnx-parity calls it."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from onnx_parity.frameworks.code.ownership import is_users

_MOST_ITEMS = 1000  # of one container


@contextlib.contextmanager
def attributes_kept(model: Any) -> Iterator[None]:
    """Put back the attributes of the user's objects in a model, such as a note of the last rows.

    What the code writes into a list, an array or a global variable stays.
    """
    saved = [(vars(own), dict(vars(own))) for own in _users_objects(model)]
    try:
        yield
    finally:
        for state, before in saved:
            for name in state.keys() - before.keys():
                del state[name]
            state.update(before)


def _users_objects(model: Any) -> Iterator[Any]:
    things, seen = [model], {id(model)}
    for thing in things:  # it grows
        if _has_state(thing) and is_users(thing):
            yield thing
        for inner in _inside(thing):
            if id(inner) not in seen:
                seen.add(id(inner))
                things.append(inner)


def _has_state(thing: Any) -> bool:
    is_code = inspect.isclass(thing) or inspect.ismodule(thing) or inspect.isroutine(thing)
    return not is_code and bool(type(thing).__dictoffset__)


def _inside(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing[:_MOST_ITEMS])
    if isinstance(thing, dict):
        return list(thing.values())[:_MOST_ITEMS]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__self__]
    is_model = any(hasattr(type(thing), name) for name in ("fit", "predict"))
    return list(vars(thing).values()) if _has_state(thing) and (is_model or is_users(thing)) else []
