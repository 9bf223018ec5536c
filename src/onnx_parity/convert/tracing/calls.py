"""Decides what each call in users' code means: its own functions, known operations and models."""

import builtins
import collections
import datetime
import enum
import functools
import inspect
import itertools
import logging
import operator
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer

from onnx_parity.convert.overrides import is_category_encoder, is_own_code, overridden_methods
from onnx_parity.convert.tracing import boosters, estimators, hooks
from onnx_parity.convert.tracing.lazy import GENERATORS
from onnx_parity.convert.tracing.loops import collected, first_item, is_traced_generator
from onnx_parity.convert.tracing.objects.base import (
    Bound,
    StandIn,
    Unusable,
    has_traced_message,
    holds_stand_in,
    performed,
    refuse_unknown,
    stand_ins_in,
)
from onnx_parity.convert.tracing.objects.forms import noted
from onnx_parity.convert.tracing.objects.registry import FIXED_METHODS, FUNCTIONS
from onnx_parity.convert.tracing.operations import (  # noqa: F401  they fill the tables
    across,
    arithmetic,
    arrays,
    building,
    categories,
    choosing,
    columns,
    curves,
    dates,
    filling,
    fixed,
    indexing,
    looping,
    mapping,
    maths,
    products,
    python,
    reductions,
    retyping,
    selecting,
    strings,
    text,
)
from onnx_parity.convert.tracing.rewriting import NEWEST_PYTHON, Rewriter
from onnx_parity.convert.tracing.trace import current, is_tracing, place_of
from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.code.python_models import is_python_model, served_python_model

_SILENT = {print, warnings.warn, logging.debug, logging.info, logging.warning, logging.error}
_SILENT |= {logging.exception, logging.critical, logging.log}
_LOGGING = ("debug", "info", "warning", "warn", "error", "exception", "critical", "log")
_FILTERS = {warnings.catch_warnings, warnings.filterwarnings, warnings.simplefilter}
_OF_THE_FRAME = {super, locals, globals, vars, dir}
_CLOCKS = {"now", "today", "utcnow", "time", "time_ns", "perf_counter", "monotonic", "process_time"}
_CHANCE = ("random", "_random", "numpy.random", "uuid", "secrets")
# These only hold or pass on what they get, or reach it through its own special methods.
_PASSING = {
    *(iter, slice, reversed, functools.partial, setattr, id),
    *(itertools.chain, itertools.combinations, itertools.product, collections.OrderedDict),
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.pow),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(operator.and_, operator.or_, object.__setattr__),
}
_STORING = {"append", "copy", "extend", "insert", "items", "keys", "pop", "setdefault", "update"}
_STORING |= {"values", "_asdict", "_replace"}


def _find(table: Any, key: Any) -> Any:
    return (
        table.get(key) if isinstance(key, collections.abc.Hashable) and not is_users(key) else None
    )


def _is_among(function: Any, known: set[Any]) -> bool:
    return not inspect.ismethod(function) and any(function is own for own in known)


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Trace a call."""
    if isinstance(function, Bound | Unusable):
        options = dict(zip(options, _gathered(tuple(options.values())), strict=True))
        return function(*_gathered(tuple(map(current().reading, arguments))), **options)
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
    if inspect.isfunction(function) and (by_type := vars(function).get("dispatch")):
        return call(by_type(call(type, arguments[0])), *arguments, **options)
    if name == "transform" and is_category_encoder(owner) and holds_stand_in(arguments, options):
        return performed(name, estimators.encoded_categories, owner, *arguments, **options)
    if inspect.isclass(function):
        current().rewrite_class(function)
    if (own := _users_function(function)) is not None:
        return current().closing(own, *arguments, **options)
    for argument in arguments:
        current().reading(argument)
    if _is_among(function, {np.errstate, np.seterr}) and "raise" in options.values():
        current().refuse(
            "lets NumPy raise on a float's error", "Test the result with `np.isfinite`."
        )
    if generator := _find(GENERATORS, function):
        return _rewritten(generator)(*arguments, **options)
    if _is_among(function, _FILTERS) and _raises_on_floats([*arguments, *options.values()]):
        current().refuse("turns warnings into errors", "Test the result with `np.isfinite`.")
    if function is types.SimpleNamespace:
        return _of_one_row(function(*arguments, **options))
    if function is next:
        return first_item(*arguments)
    if _is_among(function, _PASSING) or isinstance(function, operator.itemgetter):
        return function(*arguments, **options)
    arguments = _gathered(arguments)
    is_traced = holds_stand_in(arguments, options) or has_traced_message(arguments)
    if (found := _find(FUNCTIONS, function)) and (
        is_traced or found.always or _makes_a_row(function)
    ):
        return performed(name, found.run, *arguments, **options)
    if not is_traced and not (
        isinstance(owner, list | tuple) and name == "index" and holds_stand_in(owner)
    ):
        return function(*arguments, **options)
    return _library_call(function, owner, name, *arguments, **options)


def _raises_on_floats(settings: list[Any]) -> bool:
    """Tell whether a filter turns NumPy's warnings into errors."""
    kinds = [own for own in settings if inspect.isclass(own)]
    return "error" in settings and all(issubclass(RuntimeWarning, own) for own in kinds)


def _makes_a_row(function: Any) -> bool:
    """The body of a loop often fills such an array with the row's values."""
    return bool(current().scopes) and function in (np.zeros, np.ones, np.empty, np.full)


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
        if module.partition(".")[0] not in ("sklearn", "mlflow") and not hasattr(
            function, "cache_info"
        ):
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
        traced, trace = _rewritten(inner), current()
        code = inner.__code__
        trace.entry = trace.entry or place_of(code, inner.__globals__, code.co_firstlineno)
        return types.MethodType(traced, function.__self__) if inspect.ismethod(function) else traced
    if is_users(function) and not inspect.isroutine(function) and callable(function):
        return _users_function(function.__call__)
    return None


def _rewritten(function: types.FunctionType) -> types.FunctionType:
    if sys.version_info[:2] > NEWEST_PYTHON:
        newest = ".".join(map(str, NEWEST_PYTHON))
        current().refuse("cannot be traced in this Python", f"Use Python {newest} or older.")
    return REWRITER.function(function)


def _constructed(cls: type, /, *arguments: Any, **options: Any) -> Any:
    if hasattr(cls, "__pydantic_validator__"):
        if not holds_stand_in(arguments, options):
            return cls(*arguments, **options)
        what = f"gives values of the rows to the pydantic model `{cls.__name__}`"
        current().refuse(what, "Use a dictionary or a dataclass, and `raise` on bad input.")
    made: Any = _of_one_row(object.__new__(cls))
    call(made.__init__, *arguments, **options)
    return made


def _of_one_row(made: Any) -> Any:
    return noted(made) if current().scopes else made


def _library_call(function: Any, owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if inspect.isclass(function) and (
        issubclass(function, BaseException) or hasattr(function, "_fields")
    ):
        return function(*arguments, **options)
    if isinstance(owner, BaseException):
        return function(*arguments, **options)
    if isinstance(function, np.poly1d):
        return call(np.polyval, function.coeffs, *arguments)
    if isinstance(function, np.vectorize):
        return performed("vectorize", looping.vectorized, function, *arguments, **options)
    if name in ("DMatrix", "Pool"):
        return performed(name, boosters.Matrix, function, *arguments, **options)
    if hasattr(function, "__objclass__") and isinstance(arguments[0], StandIn):  # as `str.lower`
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
        return performed(name, fixed.member_of, function, *arguments)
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
            return _rewritten(inspect.unwrap(function))(model, *arguments, **options)
        if len(set(map(estimators.plain_function, (getattr(plain, name), function)))) > 1:
            current().refuse(f"calls the `{name}` of a base of the library's class")
        model = plain
    return performed(name, estimators.asked, model, name, *arguments, **options)


def _callable(function: Any) -> Any:
    if not callable(function) or not is_tracing() or _is_among(function, _OF_THE_FRAME):
        return function
    if function is builtins.eval or function is builtins.exec:
        refuse_unknown(function.__name__)
    return functools.partial(call, function)


def _attribute(thing: Any, name: str) -> Any:
    if name not in ("append", "extend") and isinstance(own := hooks.operand(thing), StandIn):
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


REWRITER = Rewriter({**hooks.HOOKS, "attribute": _attribute, "callable": _callable})
