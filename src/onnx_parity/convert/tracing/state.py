"""Finds what users' code changes outside itself, and puts that back."""

import collections
import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from onnx_parity.frameworks.code.ownership import is_users

ABSENT = object()
_LONGEST = 1000  # of a container whose items are looked into
_PLAIN = {str, int, float, bool, type(None)}
_COLLECTIONS = (list, set, collections.deque)


@dataclass(frozen=True)
class Place:
    """A key of a dictionary, an attribute of a class, or a variable of a closure."""

    owner: Any
    key: Any = None

    def put(self, value: Any) -> None:
        if isinstance(self.owner, types.CellType):
            self.owner.cell_contents = value
        elif isinstance(self.owner, type):
            setattr(self.owner, self.key, value)
        else:
            self.owner[self.key] = value


@dataclass(frozen=True)
class Slots:
    """The attributes of an object whose class has `__slots__`."""

    thing: Any

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self.thing, name, value)


def fields_of(thing: Any) -> dict[str, Any]:
    """Return an object's attributes, those in `__slots__` too."""
    found = dict(_attributes(thing))
    for name, slot in (own for cls in type(thing).__mro__ for own in vars(cls).items()):
        if inspect.ismemberdescriptor(slot) and name != "__dict__":
            with contextlib.suppress(AttributeError):  # it is not set
                found[name] = slot.__get__(thing)
    return found


def _contents(owner: Any) -> Any:
    if isinstance(owner, Slots):
        return fields_of(owner.thing)
    if isinstance(owner, types.CellType):
        with contextlib.suppress(ValueError):  # it is empty
            return {None: owner.cell_contents}
        return {}
    if isinstance(owner, _COLLECTIONS):
        return list(owner)
    return dict(vars(owner) if isinstance(owner, type) else owner)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _are_same(old: Any, new: Any) -> bool:
    if len(old) != len(new):
        return False
    if isinstance(old, dict):
        return all(map(operator.is_, old, new)) and _are_same([*old.values()], [*new.values()])
    return all(map(operator.is_, old, new))


def _attributes(thing: Any) -> Any:
    """`vars` would ask the object's own `__getattr__`."""
    try:
        return object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}


def _bytes(array: Any) -> bytes:
    values = np.asarray(array)
    return repr(values.tolist()).encode() if values.dtype == object else values.tobytes()


class Snapshot:
    """The contents of the containers, objects and variables that some `roots` lead to."""

    def __init__(self, roots: Iterable[Any], *, enters_models: bool = False) -> None:
        self._enters_models = enters_models  # whether it looks into the libraries' estimators
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._variables: set[int] = set()  # the owners whose keys are variables or attributes
        self._arrays: list[tuple[Any, bytes]] = []
        self.iterators: dict[int, Any] = {}
        seen, waiting = {}, list(roots)
        while waiting:
            if type(thing := waiting.pop()) not in _PLAIN and id(thing) not in seen:
                seen[id(thing)] = thing
                waiting += self._visit(thing)

    def _save(self, owner: Any, *, has_variables: bool = False) -> list[Any]:
        contents = _contents(owner)
        self._saved.setdefault(id(owner), (owner, contents))
        self._variables.update([id(owner)] if has_variables else [])
        items = list(contents.values()) if isinstance(contents, dict) else contents
        return items if len(items) <= _LONGEST else []

    def _visit(self, thing: Any) -> list[Any]:
        if isinstance(thing, (dict, *_COLLECTIONS)):
            return self._save(thing)
        if isinstance(thing, np.ndarray | pd.Series | pd.DataFrame):
            self._arrays += [(thing, _bytes(thing))] if thing.size <= _LONGEST else []
            return []
        if isinstance(thing, Iterator):
            self.iterators[id(thing)] = thing
        if isinstance(thing, types.CellType):
            return self._save(thing, has_variables=True)
        if isinstance(thing, tuple):
            return list(thing[:_LONGEST])
        if isinstance(thing, functools.partial):
            return [thing.func, thing.args, thing.keywords]
        if inspect.ismethod(thing):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, staticmethod | classmethod):
            return [thing.__func__]
        if inspect.isfunction(thing):
            if not is_users(thing):
                return [getattr(thing, "__wrapped__", None)]
            return [*self._in_code(thing.__code__, thing.__globals__), *_held_by(thing)]
        if isinstance(thing, FunctionTransformer | Pipeline) and not self._enters_models:
            return list(vars(thing).values())
        if not is_users(thing) and type(thing) is not types.SimpleNamespace:
            is_entered = self._enters_models and isinstance(thing, BaseEstimator)
            return self._save(_attributes(thing)) if is_entered else []
        if isinstance(thing, type):
            return [*self._save(thing, has_variables=True), thing.__bases__]
        owner = Slots(thing) if getattr(type(thing), "__slots__", None) else _attributes(thing)
        return [*self._save(owner, has_variables=True), type(thing)]

    def _in_code(self, code: types.CodeType, module: dict[str, Any]) -> list[Any]:
        if id(module) not in self._saved:
            self._save(module, has_variables=True)
        return [module[name] for name in _names_in(code) if name in module]

    def has_changed_array(self) -> bool:
        return any(_bytes(array) != old for array, old in self._arrays)

    def changes(self) -> list[tuple[Any, Any, Any]]:
        """Return each owner that has changed, with its old contents and its new ones."""
        now = ((owner, old, _contents(owner)) for owner, old in self._saved.values())
        return [(owner, old, new) for owner, old, new in now if not _are_same(old, new)]

    def changed_places(self) -> list[tuple[Place, Any]]:
        """Return the variables that have another value or a changed one, and what they held."""
        changes, found = self.changes(), []
        altered = {id(owner) for owner, _, _ in changes} - self._variables
        for owner, old in self._saved.values() if changes else ():
            if isinstance(old, dict):
                new = _contents(owner)
                found += [
                    (Place(owner, key), old.get(key, ABSENT))
                    for key, value in new.items()
                    if (old.get(key, ABSENT) is not value or id(value) in altered)
                    and not str(key).startswith("__")
                ]
        return found

    def restore(self) -> None:
        for owner, old, new in self.changes():
            if isinstance(owner, types.CellType | type | Slots):
                for key in (key for key in old if old[key] is not new.get(key, ABSENT)):
                    Place(owner, key).put(old[key])
            elif isinstance(owner, dict):
                for key in new.keys() - old.keys():
                    del owner[key]
                dict.update(owner, old)
            else:
                owner.clear()
                (owner.update if isinstance(owner, set) else owner.extend)(old)


def _held_by(function: types.FunctionType) -> list[Any]:
    return [function.__closure__, function.__defaults__, function.__kwdefaults__]


def of_frame(frame: types.FrameType) -> list[Any]:
    """Return what a running function can name."""
    named = (frame.f_globals.get(name) for name in _names_in(frame.f_code))
    return [*frame.f_locals.values(), *named]
