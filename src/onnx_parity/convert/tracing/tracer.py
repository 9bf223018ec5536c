"""Converts a user's function by calling it on stand-ins that record what is done to them.

A stand-in cannot see `type(x)`, `np.asarray(x)` or a look at the clock. So a copy of the function
runs, in which every name leads to a constant, to something known, or to a refusal.
"""

import builtins
import contextlib
import dis
import functools
import inspect
import logging
import math
import operator
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.frame import Frame
from onnx_parity.convert.tracing.recording import (
    PANDAS,
    Recording,
    UnknownOperationError,
    repeated,
)
from onnx_parity.convert.tracing.stand_ins import (
    Batch,
    Numbers,
    Opaque,
    Table,
    form_of,
    holds_table,
    unwrapped,
)
from onnx_parity.core.errors import describe
from onnx_parity.graph.values import Value

_CONSTANTS = (
    bool, int, float, str, bytes, range, slice, frozenset, type(None), type(...), np.number,
    np.bool_, np.dtype, pd.Index, operator.itemgetter,
)  # fmt: skip
# These reach a stand-in only through its own special methods.
_PLAIN = (
    abs, all, any, bool, dict, enumerate, float, int, list, map, max, min, pow, range, reversed,
    round, set, sorted, str, sum, tuple, zip, operator.add, operator.mul, operator.sub,
    operator.truediv, *filter(inspect.isbuiltin, vars(math).values()),
)  # fmt: skip
_ON_CONSTANTS = (np.arange, np.float32, np.float64, np.linspace, np.ones, np.zeros)
_SILENT = (print, warnings.warn, logging.debug, logging.info, logging.warning)
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "pandas", "scipy", "sklearn"}
_STATEMENTS = {
    "DELETE_GLOBAL": "changes a global variable",
    "STORE_GLOBAL": "changes a global variable",
    "MATCH_CLASS": "uses `match`",
    "MATCH_MAPPING": "uses `match`",
    "MATCH_SEQUENCE": "uses `match`",
}


def traced(function: Callable[[Any], Any], x: Frame) -> list[Value]:
    """Return the columns that `function` makes of `x`, or raise `UnknownOperationError`."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        _recorded(function, x, 2)  # what fits one number of rows by chance does not fit another
        return _recorded(function, x, 3)


def _recorded(function: Callable[[Any], Any], x: Frame, rows: int) -> list[Value]:
    recording = Recording(x, rows)
    names = _Names(recording)
    try:
        result = names.guarded(function)(Table(recording, recording.given))
        if not isinstance(result, Table):
            recording.refuse("returns something other than a table")
        expected = function(repeated(x.sample, rows))
    except UnknownOperationError:
        raise
    except Exception as error:  # the user's code can raise anything
        recording.refuse(f"fails on stand-ins for its rows ({describe(error, 100)})")
    if failure := recording.failure or names.failure():
        recording.refuse(failure)
    if not _are_same(result._cells.real, expected):
        recording.refuse("gives another answer when it is called again")
    return recording.blocks(result._cells)


def _are_same(first: Any, second: Any) -> bool:
    tables = (own.toarray() if scipy.sparse.issparse(own) else own for own in (first, second))
    ours, theirs = (pd.DataFrame(np.asarray(own, object)) for own in tables)
    return bool(ours.equals(theirs))


class _Known(Opaque):
    """A function or a class that the traced code may call."""

    _form: Callable[..., Any]

    def __call__(self, *args: Any, **settings: Any) -> Any:
        return self._form(*args, **settings)

    def __or__(self, other: Any) -> Any:
        return self, other  # as `isinstance` takes a union

    __ror__ = __or__


class _Namespace(Opaque):
    """A module, or an object of the user's, whose attributes are guarded in turn."""

    _names: "_Names"

    def __getattr__(self, name: str) -> Any:
        target, title = self._target, f"{self._name.strip('`')}.{name}"
        if inspect.ismodule(target):
            return self._names.guarded(getattr(target, name), title)
        found = inspect.getattr_static(target, name)
        if inspect.isfunction(found) and name not in vars(target):
            found = types.MethodType(found, target)
        return self._names.guarded(found, title)

    def __call__(self, *args: Any, **settings: Any) -> Any:
        return self.__getattr__("__call__")(*args, **settings)


class _Columns(Opaque):
    """`np.c_`."""

    def __getitem__(self, parts: Any) -> Any:
        stack = form_of(np.column_stack)
        assert stack is not None
        return stack(list(parts) if isinstance(parts, tuple) else [parts])


class _Globals(dict[str, Any]):
    def __init__(self, names: "_Names", real: dict[str, Any]) -> None:
        def imported(name: str, *args: Any) -> Any:
            return names.guarded(builtins.__import__(name, real, *args[1:]), name)

        super().__init__(__builtins__={"__import__": imported})
        self._names, self._real = names, vars(builtins) | real

    def __missing__(self, name: str) -> Any:
        return self._names.guarded(self._real[name], name)


class _Names:
    """Gives the traced code its view of each object that it names."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._views: dict[int, tuple[Any, Any]] = {}
        self._are_unchanged: list[Callable[[], bool]] = []
        self._has_try = self._has_is = False

    def failure(self) -> str:
        """Return what is wrong with a run that has ended, if anything."""
        if not all(is_unchanged() for is_unchanged in self._are_unchanged):
            return "changes something that outlasts the call"
        if self._has_is and self._recording.hands_on_cells:  # no stand-in can notice that test
            return "uses `is`, whose branch may depend on a value"
        return "uses `try`, whose branch may depend on the values" if self._has_try else ""

    def guarded(self, thing: Any, name: str = "") -> Any:
        if isinstance(thing, _CONSTANTS):
            return thing
        if id(thing) not in self._views:
            title = f"`{name or getattr(thing, '__name__', type(thing).__name__)}`"
            self._views[id(thing)] = thing, Opaque(self._recording, f"{title} within itself")
            self._views[id(thing)] = thing, self._view(thing, title)
        return self._views[id(thing)][1]

    def _view(self, thing: Any, title: str) -> Any:
        if type(thing) in (dict, list, set, tuple) or isinstance(thing, np.ndarray | PANDAS):
            return self._copied(thing)
        if isinstance(thing, functools.partial):
            parts = self.guarded((thing.func, thing.args, thing.keywords))
            return functools.partial(parts[0], *parts[1], **parts[2])
        if isinstance(thing, operator.methodcaller | operator.attrgetter):
            return thing if "'_" not in repr(thing) else Opaque(self._recording, title)
        if isinstance(thing, type) and issubclass(thing, Exception):
            return thing
        if thing is np.c_:
            return _Columns(self._recording, title)
        if form := self._form(thing):
            known = _Known(self._recording, title, thing)
            known._form = form
            return known
        owner = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
        is_users = str(getattr(owner, "__module__", "")).partition(".")[0] not in _LIBRARIES
        if is_users and inspect.isfunction(thing):
            return self._function(thing)
        if is_users and inspect.ismethod(thing):
            return functools.partial(self.guarded(thing.__func__), self.guarded(thing.__self__))
        if inspect.ismodule(thing) or (is_users and owner is not thing):
            space = _Namespace(self._recording, title, thing)
            space._names = self
            return space
        if isinstance(thing, logging.Logger):
            return types.SimpleNamespace(debug=_nothing, info=_nothing, warning=_nothing)
        return Opaque(self._recording, title, thing if inspect.isclass(thing) else None)

    def _copied(self, thing: Any) -> Any:
        if isinstance(thing, np.ndarray | PANDAS):
            copy = thing.copy()
            self._are_unchanged.append(lambda: _are_same(np.ravel(copy), np.ravel(before)))
            before = thing.copy()
            return copy
        if isinstance(thing, dict):
            view = {key: self.guarded(item) for key, item in thing.items()}
        else:
            view = type(thing)(map(self.guarded, thing))

        def held() -> list[int]:
            return list(map(id, [*view, *view.values()] if isinstance(view, dict) else view))

        first = held()
        self._are_unchanged.append(lambda: held() == first)
        return view

    def _form(self, thing: Any) -> Callable[..., Any] | None:
        """Return what to call in place of a function that is known."""

        def is_in(known: Any) -> bool:
            return any(thing is own for own in known)

        def on_constants(*args: Any, **settings: Any) -> Any:
            _refuse_batch([*args, *settings.values()])
            return thing(*unwrapped(args), **unwrapped(settings))

        def on_anything(*args: Any, **settings: Any) -> Any:
            form = form_of(thing) if holds_table([args, settings]) else on_constants
            if form is None:
                self._recording.refuse(f"calls `{thing.__name__}` on its values")
            return form(*args, **settings)

        if form_of(thing) or is_in(_ON_CONSTANTS):
            return on_anything
        if is_in((isinstance, hasattr, scipy.sparse.issparse)):
            return functools.partial(self._container_test, thing)
        if is_in(_PLAIN):
            return thing  # type: ignore[no-any-return]
        if thing is np.errstate:
            return lambda **_: contextlib.nullcontext()
        return _length if thing is len else _nothing if is_in(_SILENT) else None

    def _container_test(self, test: Any, value: Any, *rest: Any) -> Any:
        """The file is for rows in one kind of container, but a cell's type can vary."""
        if isinstance(value, Opaque) and not isinstance(value, Table):
            self._recording.refuse(f"uses `{test.__name__}` on {value._name}")
        return test(value._cells.real if isinstance(value, Table) else value, *unwrapped(rest))

    def _function(self, function: types.FunctionType) -> Any:
        self._check(function.__code__, set(function.__code__.co_freevars))
        names, cells = function.__code__.co_freevars, function.__closure__ or ()
        closure = (self.guarded(c.cell_contents, n) for n, c in zip(names, cells, strict=True))
        copy = types.FunctionType(
            function.__code__,
            _Globals(self, function.__globals__),
            argdefs=self.guarded(function.__defaults__),
            closure=tuple(map(types.CellType, closure)),
        )
        copy.__kwdefaults__ = self.guarded(function.__kwdefaults__)
        return copy

    def _check(self, code: types.CodeType, lasting: set[str]) -> None:
        """Refuse the statements that go round the names. `lasting` are the closure's variables."""
        steps = list(dis.get_instructions(code))
        for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
            if step.opname in _STATEMENTS:
                self._recording.refuse(_STATEMENTS[step.opname])
            if step.opname == "STORE_DEREF" and step.argval in lasting:
                self._recording.refuse("changes a variable of its closure")
            is_attribute = step.opname.endswith(("_ATTR", "_METHOD"))
            if is_attribute and (step.argval.startswith("_") or step.argval == "sample"):
                self._recording.refuse(f"uses `{step.argval}`")
            self._has_is |= step.opname == "IS_OP" or step.opname.endswith("_NONE")
            if step.opname == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
                self._has_try = True
        for inner in (c for c in code.co_consts if isinstance(c, types.CodeType)):
            self._check(inner, lasting & set(inner.co_freevars))


def _nothing(*args: Any, **settings: Any) -> None:
    """Stands for printing and logging."""


def _length(value: Any) -> Any:
    if isinstance(value, Numbers):
        return Batch(value._recording, "the number of rows (`len`)", len(unwrapped(value)))
    return len(value)


def _refuse_batch(value: Any) -> None:
    if isinstance(value, Batch):
        value._recording.refuse(f"builds something from {value._name}")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_batch(item)
