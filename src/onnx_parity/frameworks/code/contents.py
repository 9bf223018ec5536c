"""What users' code can name as it answers: its functions, its values and the models that it holds.

Nothing here runs that code.
"""

import dis
import functools
import inspect
import itertools
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.frameworks.code.ownership import is_users, is_users_module
from onnx_parity.frameworks.code.served import Served
from onnx_parity.inputs.structure import Attribute

ANSWERING = ("predict_proba", "predict", "transform", "decision_function", "score_samples")
TRAINING = frozenset({"__init__", "fit", "fit_transform", "partial_fit", "fit_predict"})
_MOST_THINGS = 50_000  # a name can lead into a whole package
_MOST_ITEMS = 5000  # of one container
_PLAIN = (str, bytes, int, float, np.generic, type(None))


@dataclass
class Contents:
    functions: list[types.FunctionType] = field(default_factory=list)
    literals: list[Any] = field(default_factory=list)  # that are written in the functions
    values: list[Any] = field(default_factory=list)  # all that is neither code nor a container
    models: list[Any] = field(default_factory=list)  # estimators of the libraries
    groups: list[list[Any]] = field(default_factory=list)  # of models in one list or dict


def is_library_model(thing: Any) -> bool:
    """Tell whether it is an estimator of a library, or of a user's subclass of one."""
    if not isinstance(thing, BaseEstimator | Boosted):
        return False
    bases = [base for base in type(thing).__mro__ if not is_users(base)]
    return isinstance(thing, Boosted) or any("fit" in vars(base) for base in bases)


def contents_of(code: Any) -> Contents:
    """Follow attributes, containers, closures, defaults and named globals, up to any model."""
    found, queue = Contents(), deque([code])
    seen: dict[int, Any] = {}  # it keeps each thing alive, so that no id is used twice
    while queue and len(seen) < _MOST_THINGS:
        if isinstance(thing := queue.popleft(), _PLAIN):
            found.values.append(thing)
            continue
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if thing is not code and is_library_model(thing):
            found.models.append(thing)
        elif (items := _items(thing)) is not None:
            if models := [item for item in items if isinstance(item, BaseEstimator | Boosted)]:
                found.groups.append(models)
            queue += items
        elif (inner := _inside(thing)) is not None:
            if inspect.isfunction(thing) and is_users(thing):
                found.functions.append(thing)
                found.literals += _literals(thing)
            queue += inner
        else:
            found.values.append(thing)
    return found


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a function's code, and that of the lambdas, comprehensions and functions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def _names_in(function: types.FunctionType) -> list[str]:
    names = (name for code in code_objects(function.__code__) for name in code.co_names)
    return list(dict.fromkeys(names))


def _literals(function: types.FunctionType) -> list[Any]:
    found: list[Any] = []
    for step in _instructions(function.__code__):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") or _is_round(step):
            found.append(Attribute(step.argval))
        elif step.opname in ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT"):
            found += _flat(step.argval)
    return found


def _is_round(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_GLOBAL" and step.argval == "round"


def _flat(constant: Any) -> list[Any]:
    items = _items(constant)
    return [constant] if items is None else [own for item in items for own in _flat(item)]


@functools.lru_cache(maxsize=1024)
def _instructions(function: types.CodeType) -> list[dis.Instruction]:
    return [step for code in code_objects(function) for step in dis.get_instructions(code)]


def _items(thing: Any) -> list[Any] | None:
    items: Iterable[Any]
    if isinstance(thing, dict | types.MappingProxyType):
        items = (item for pair in thing.items() for item in pair)
    elif isinstance(thing, set | frozenset):
        items = sorted(thing, key=repr)  # their own order differs between processes
    elif isinstance(thing, list | tuple | deque):
        items = thing
    elif isinstance(thing, np.ndarray | pd.Series) and thing.dtype == object:
        cells = np.ravel(thing)
        if not len(cells) or isinstance(cells[0], _PLAIN):
            return None
        items = cells
    else:
        return None
    return list(itertools.islice(items, _MOST_ITEMS))


def _inside(thing: Any) -> list[Any] | None:
    """Return what a piece of code leads to, or None for anything else."""
    if isinstance(thing, Served):
        return [thing.function, *thing.before, thing.keywords]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.isfunction(thing):
        return _named_by(thing) if is_users(thing) else _closure(thing)
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__, *_methods(thing.__self__, [thing.__name__])]
    if inspect.isbuiltin(thing):  # such as the `get` of a dict
        return [thing.__self__]
    if isinstance(thing, np.vectorize):
        return [thing.pyfunc]
    if inspect.ismodule(thing) or inspect.isclass(thing):
        return []
    if is_users(thing) or isinstance(thing, types.SimpleNamespace):
        return [*_attributes(thing).values(), *_methods(thing, [*ANSWERING, "__call__"])]
    wrapped = inspect.getattr_static(thing, "__wrapped__", None)  # as by `functools.cache`
    return [wrapped] if inspect.isfunction(wrapped) else None


def _closure(function: types.FunctionType) -> list[Any]:
    found = []
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # the variable has no value yet
            continue
    return found


def _named_by(function: types.FunctionType) -> list[Any]:
    names, known = _names_in(function), function.__globals__
    read = (own.argval for own in _instructions(function.__code__) if own.opname == "LOAD_GLOBAL")
    named = [*_closure(function), *(known[name] for name in dict.fromkeys(read) if name in known)]
    for owner in list(named):
        if inspect.ismodule(owner) and is_users_module(owner.__name__):
            named += [vars(owner)[name] for name in names if name in vars(owner)]
        elif is_users(owner) and not inspect.isfunction(owner):
            named += _methods(owner, names)
    return [function.__defaults__, function.__kwdefaults__, *named]


def _attributes(thing: Any) -> Mapping[str, Any]:
    """Return an object's state. Of a library's subclass, only the part that its own code names."""
    state = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    for base in filter(is_users, type(thing).__mro__):
        for name, slot in vars(base).items():
            if inspect.ismemberdescriptor(slot) and hasattr(thing, name):
                state[name] = getattr(thing, name)
    if not is_library_model(thing):
        return state
    methods = filter(inspect.isfunction, _methods(thing, ANSWERING))
    return {name: state[name] for own in methods for name in _names_in(own) if name in state}


def _methods(owner: Any, names: Iterable[str]) -> list[Any]:
    """Return the members of the user's classes that have these names, and those that they name."""
    cls = owner if inspect.isclass(owner) else type(owner)
    bases = [vars(base) for base in cls.__mro__ if is_users(base)]
    found, wanted = [], list(names)
    for name in wanted:  # it grows
        for member in (base[name] for base in bases if name in base and name not in TRAINING):
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, functools.cached_property):
                member = member.func
            elif isinstance(member, classmethod | staticmethod):
                member = member.__func__
            found.append(member)
            if inspect.isfunction(member) and inspect.isfunction(inner := inspect.unwrap(member)):
                wanted += [own for own in _names_in(inner) if own not in wanted]
    return found
