"""The table of repairs. A module of this package adds to it with `@repair` or `@wrapper`."""

import functools
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from onnx_parity.core.building.values import DOUBLE, Value
from onnx_parity.core.plugins import import_all
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.overrides import overridden_method

# For `transform`, blocks of columns. For `predict` of a classifier, the index of each class.
Answer = Value | list[Value]
Answers = Mapping[str, Answer]  # by method; skl2onnx converts one that is left out
Condition = Callable[[Any, Frame], Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Repair:
    name: str | None  # None for a wrapper that skl2onnx has no trouble with
    classes: tuple[type, ...]
    applies: Condition
    convert: Callable[..., Any]
    is_wrapper: bool

    def takes(self, estimator: Any) -> bool:
        """A subclass with methods of its own computes something else."""
        return isinstance(estimator, self.classes) and not overridden_method(estimator)


_REPAIRS: list[Repair] = []


def where_present(module: str, *names: str) -> tuple[type, ...]:
    """Return the classes that the installed scikit-learn is new enough to have."""
    found = importlib.import_module(module) if importlib.util.find_spec(module) else None
    return tuple(getattr(found, name) for name in names if hasattr(found, name))


def _always(estimator: Any, x: Frame) -> bool:
    return True


def in_float64(estimator: Any, x: Frame) -> bool:
    return bool(x.float_type == DOUBLE)


def _adding(
    name: str | None, classes: tuple[type, ...], when: Condition, is_wrapper: bool
) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        _REPAIRS.append(Repair(name, classes, when, function, is_wrapper))
        return function

    return add


def repair(
    name: str, *classes: type, when: Condition = _always
) -> Callable[[_Function], _Function]:
    """Use a function from (estimator, frame) to `Answers` wherever the fault `name` would strike.

    One function can cure several faults of the same estimators.
    """
    return _adding(name, classes, when, is_wrapper=False)


def wrapper(
    name: str | None, *classes: type, when: Condition = _always
) -> Callable[[_Function], _Function]:
    """As `repair`, for a function from (estimator, frame, method) to that method's `Answer`."""
    return _adding(name, classes, when, is_wrapper=True)


@functools.cache
def all_repairs() -> list[Repair]:
    import_all(__name__.rpartition(".")[0])
    return _REPAIRS


def repair_names() -> set[str]:
    return {entry.name for entry in all_repairs() if entry.name}
