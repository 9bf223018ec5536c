"""The hooks of rewritten code: each call, attribute, index and test of the user's comes here."""

import builtins
import collections
import datetime
import enum
import functools
import inspect
import itertools
import logging
import operator
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer

from onnx_parity.convert.overrides import is_own_code, overridden_methods
from onnx_parity.convert.tracing import estimators
from onnx_parity.convert.tracing.loops import collected, is_traced_generator, looped
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import (
    Bound,
    StandIn,
    Unusable,
    holds_stand_in,
    performed,
    refuse_unknown,
    stand_ins_in,
)
from onnx_parity.convert.tracing.objects.conversions import lifted
from onnx_parity.convert.tracing.objects.registry import FIXED_METHODS, FUNCTIONS
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.operations import (  # noqa: F401  they fill the tables
    arithmetic,
    arrays,
    building,
    categories,
    columns,
    dates,
    fixed,
    looping,
    mapping,
    products,
    python,
    reductions,
    selecting,
    strings,
    text,
)
from onnx_parity.convert.tracing.rewriting import Rewriter
from onnx_parity.convert.tracing.trace import current, is_tracing, place_of
from onnx_parity.convert.tracing.values import texts
from onnx_parity.convert.tracing.values.cells import Kind, flag, missing, only, truth
from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.code.python_models import is_python_model, served_python_model

_SILENT = {print, warnings.warn, logging.debug, logging.info, logging.warning, logging.error}
_SILENT |= {logging.exception, logging.critical, logging.log}
_LOGGING = ("debug", "info", "warning", "warn", "error", "exception", "critical", "log")
_OF_THE_FRAME = {super, locals, globals, vars, dir}
_CLOCKS = {"now", "today", "utcnow", "time", "time_ns", "perf_counter", "monotonic", "process_time"}
_CHANCE = ("random", "_random", "numpy.random", "uuid", "secrets")
# These only hold or pass on what they get, or reach it through its own special methods.
_PASSING = {
    *(iter, next, slice, reversed, functools.partial, setattr, id, types.SimpleNamespace),
    *(itertools.chain, itertools.combinations, itertools.product, collections.OrderedDict),
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.pow),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(operator.and_, operator.or_, object.__setattr__),
}
_STORING = {
    "append",
    "insert",
    "update",
    "setdefault",
    "pop",
    "extend",
    "copy",
    "_replace",
    "_asdict",
    "items",
    "keys",
    "values",
}


def _find(table: Any, key: Any) -> Any:
    return (
        table.get(key) if isinstance(key, collections.abc.Hashable) and not is_users(key) else None
    )


def _is_among(function: Any, known: set[Any]) -> bool:
    return not inspect.ismethod(function) and any(function is own for own in known)


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Trace a call."""
    if isinstance(function, Bound | Unusable):
        return function(*_gathered(arguments), **options)
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *arguments, **(function.keywords | options))
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if _is_among(function, _SILENT) or (
        isinstance(owner, logging.Logger | logging.LoggerAdapter) and name in _LOGGING
    ):
        return None
    if _varies(function, owner, name, arguments):
        what = f"uses `{name}`, whose answer changes from call to call"
        return Unusable(current().refusal(what, "Give that value to the model as a column."))
    if (own := _users_function(function)) is not None:
        return own(*arguments, **options)
    if _is_among(function, _PASSING) or isinstance(function, operator.itemgetter):
        return function(*arguments, **options)
    arguments = _gathered(arguments)
    is_traced = holds_stand_in(arguments, options) or _has_traced_message(arguments)
    if (found := _find(FUNCTIONS, function)) and (
        is_traced or found.always or _takes_code(function)
    ):
        return performed(name, found.run, *arguments, **options)
    if not is_traced and not (
        isinstance(owner, list | tuple) and name == "index" and holds_stand_in(owner)
    ):
        return function(*arguments, **options)
    return _library_call(function, owner, name, *arguments, **options)


def _takes_code(function: Any) -> bool:
    """These call a function, which may give stand-ins though it gets none."""
    return function in (map, filter)


def _has_traced_message(arguments: tuple[Any, ...]) -> bool:
    return any(isinstance(own, BaseException) and holds_stand_in(own.args) for own in arguments)


def _gathered(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Run generators to their end, since a loop in one must close before anything else happens."""
    return tuple(
        collected(own)
        if is_traced_generator(own)
        else list(own)
        if isinstance(own, zip | enumerate)
        else own
        for own in arguments
    )


def _varies(function: Any, owner: Any, name: str, arguments: tuple[Any, ...]) -> bool:
    holder = owner if inspect.isclass(owner) else type(owner)
    module = (
        owner.__name__
        if inspect.ismodule(owner)
        else holder.__module__
        if owner is not None
        else getattr(function, "__module__", None)
    )
    if str(module).startswith(_CHANCE) and not inspect.isclass(function):
        return True
    if name in _CLOCKS and (
        module == "time" or (inspect.isclass(owner) and issubclass(owner, datetime.date))
    ):
        return True
    reads_dates = (
        function is pd.Timestamp or function is pd.to_datetime or function is np.datetime64
    )
    return reads_dates and any(
        isinstance(own, str) and own in ("now", "today") for own in arguments
    )


def _unwrapped(function: Any) -> Any:
    """Take off the libraries' decorators that leave a user's function its meaning."""
    while not (inspect.isfunction(function) and is_users(function)) and hasattr(
        function, "__wrapped__"
    ):
        module = getattr(function, "__globals__", {}).get("__name__") or type(function).__module__
        if module.partition(".")[0] not in ("sklearn", "mlflow", "functools"):
            break
        function = function.__wrapped__
    return function


def _users_function(function: Any) -> Callable[..., Any] | None:
    """Return the traced form of a function, a method, a class or an object of the user's."""
    if inspect.isclass(function):
        is_plain = type(function).__call__ is type.__call__ and function.__new__ is object.__new__
        return (
            functools.partial(_constructed, function) if is_users(function) and is_plain else None
        )
    inner = _unwrapped(getattr(function, "__func__", function))
    if inspect.isfunction(inner) and is_users(inner):
        traced, trace = _REWRITER.function(inner), current()
        trace.entry = trace.entry or place_of(inner.__code__, inner.__code__.co_firstlineno)
        return types.MethodType(traced, function.__self__) if inspect.ismethod(function) else traced
    if is_users(function) and not inspect.isroutine(function) and callable(function):
        return _users_function(function.__call__)
    return None


def _constructed(cls: type, /, *arguments: Any, **options: Any) -> Any:
    made: Any = object.__new__(cls)
    call(made.__init__, *arguments, **options)
    return made


def _library_call(function: Any, owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if inspect.isclass(function) and (
        issubclass(function, BaseException) or hasattr(function, "_fields")
    ):
        return function(*arguments, **options)
    if isinstance(owner, BaseException):
        return function(*arguments, **options)
    if isinstance(function, np.vectorize):
        return performed("vectorize", looping.vectorized, function, *arguments, **options)
    if name == "DMatrix":
        return performed(name, estimators.Matrix, function, *arguments, **options)
    if inspect.ismethoddescriptor(function) and isinstance(arguments[0], StandIn):  # as `str.lower`
        return arguments[0].attribute(name)(*arguments[1:], **options)
    if (
        inspect.isfunction(function)
        and isinstance(next(iter(arguments), None), BaseEstimator)
        and hasattr(arguments[0], name)
    ):
        return _model_call(function, arguments[0], name, *arguments[1:], **options)
    if isinstance(owner, BaseEstimator | Boosted) or is_python_model(owner):
        return _model_call(
            getattr(function, "__func__", function), owner, name, *arguments, **options
        )
    for (kind, known), found in FIXED_METHODS.items():
        if known == name and isinstance(owner, kind):
            return performed(name, found.run, owner, *arguments, **options)
    if isinstance(owner, list | dict | tuple) and name in _STORING:
        return function(*arguments, **options)
    if isinstance(owner, np.ufunc) and name == "reduce" and isinstance(arguments[0], list | tuple):
        return functools.reduce(functools.partial(call, owner), map(arrays.asarray, *arguments))
    if function is getattr:
        return _getattr(*arguments)
    if function is functools.reduce:
        return functools.reduce(functools.partial(call, arguments[0]), *arguments[1:])
    if isinstance(function, enum.EnumType):
        members: dict[str, Any] = dict(function.__members__)
        by_value = {member.value: member for member in members.values()}
        return performed(name, fixed.fixed_item, by_value, *arguments)
    given = list(stand_ins_in((arguments, options)))
    if isinstance(owner, list | dict) or not all(hasattr(own, "refusal") for own in given):
        given = []
    return Unusable(given[0].refusal) if given else refuse_unknown(name or type(function).__name__)  # type: ignore[attr-defined]


def _model_call(function: Any, model: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if found := _find(FUNCTIONS, function):
        return performed(name, found.run, model, *arguments, **options)
    if is_python_model(model):
        served = served_python_model(model)
        return call(served.function, *served.before, *arguments, **(served.keywords | options))
    if is_own_code(model):
        plain = estimators.as_library_model(model, function)
        if plain is None and isinstance(model, CountVectorizer):
            what = f"calls a vectorizer that has its own `{overridden_methods(model)[0]}`"
            current().refuse(what, "Pass a function as `preprocessor`, `tokenizer` or `analyzer`.")
        if plain is None:
            return _REWRITER.function(inspect.unwrap(function))(model, *arguments, **options)
        model = plain
    return performed(name, estimators.asked, model, name, *arguments, **options)


def _callable(function: Any) -> Any:
    if not callable(function) or not is_tracing() or _is_among(function, _OF_THE_FRAME):
        return function
    if function is builtins.eval or function is builtins.exec:
        refuse_unknown(function.__name__)
    return functools.partial(call, function)


def _attribute(thing: Any, name: str) -> Any:
    if name not in ("append", "extend") and isinstance(own := lifted(thing), StandIn):
        return own.attribute(name)
    if isinstance(thing, StandIn):
        return thing.attribute(name)
    if is_users(thing) and not inspect.isclass(thing):
        found = inspect.getattr_static(type(thing), name, None)
        if isinstance(found, property) and found.fget is not None:
            return call(found.fget, thing)
    return getattr(thing, name)


def _getattr(thing: Any, name: str, *default: Any) -> Any:
    if default and not call(hasattr, thing, name):
        return default[0]
    return _attribute(thing, name)


def _store(value: Any, thing: Any, name: str) -> None:
    if isinstance(thing, StandIn):
        thing.special(".=", name, value)
    else:
        setattr(thing, name, value)


def _item(thing: Any, key: Any) -> Any:
    thing, key = lifted(thing), lifted(key)
    if isinstance(thing, StandIn) or not holds_stand_in(key):
        return thing[key]
    if is_users(thing) and inspect.isfunction(getattr(type(thing), "__getitem__", None)):
        return call(thing.__getitem__, key)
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
    if other is pd.NA:
        return cell.is_nullable and missing(cell)
    return other is np.nan and cell.when(Kind.NAN)


def _is(left: Any, right: Any, is_negated: bool) -> Any:
    value, other = (left, right) if isinstance(left, StandIn) else (right, left)
    if not isinstance(value, StandIn):
        return (left is right) != is_negated
    same = _is_same(value, other)
    return scalar(flag(negated(same) if is_negated else same))


def _in(item: Any, container: Any, is_negated: bool) -> Any:
    container = lifted(collected(container) if is_traced_generator(container) else container)
    if isinstance(container, pd.Index) and is_tracing():
        container = current().memory.get(id(container), (None, container))[1]
    is_traced = holds_stand_in(item) or (
        not isinstance(container, dict) and holds_stand_in(container)
    )
    if not is_traced:
        return (item in container) != is_negated
    found = performed("in", fixed.contains, item, container)
    if not is_negated:
        return found
    return scalar(flag(negated(found.truth()))) if isinstance(found, StandIn) else not found


def _none(thing: Any) -> Any:
    """It stands before a jump that tests for None."""
    return None if isinstance(thing, StandIn) and current().branch(thing.is_none()) else thing


def _percent(left: Any, right: Any) -> Any:
    if isinstance(left, str) and (holds_stand_in(right) or _has_traced_message((right,))):
        return performed("%", FIXED_METHODS[str, "%"].run, left, right)
    return left % right


def _format(value: Any, spec: Any, convert: Any) -> Any:
    if holds_stand_in(value, spec) or _has_traced_message((value,)):
        return performed("format", text.formatted, value, spec, convert)
    return format(value if convert is None else convert(value), spec)


def _container(made: Any) -> Any:
    current().containers.append(made)
    return made


def _unpack(thing: Any, count: int) -> Any:
    thing = lifted(collected(thing) if is_traced_generator(thing) else thing)
    if isinstance(thing, Unusable):
        return [thing] * count
    if not isinstance(thing, Scalar):
        return thing
    trace = current()
    with trace.within(True, is_scalar=True):
        error = ValueError(f"a value does not have {count} parts")
        trace.raise_on(truth(cell_of(call(len, thing) != count)), error)
        return [scalar(only(texts.item(thing.cell, n), Kind.TEXT)) for n in range(count)]


def _match(subject: Any) -> Any:
    if holds_stand_in(subject) and isinstance(lifted(subject), StandIn):
        current().refuse("matches a value of the rows against a class or a shape", "Use `if`.")
    return subject


_REWRITER = Rewriter(
    {
        "attribute": _attribute,
        "callable": _callable,
        "container": _container,
        "format": _format,
        "in": _in,
        "is": _is,
        "item": _item,
        "join": lambda *parts: text.concatenated(parts),
        "loop": looped,
        "match": _match,
        "none": _none,
        "operand": lifted,
        "percent": _percent,
        "store": _store,
        "unpack": _unpack,
    }
)
