"""The tables of what can be traced. The modules of `operations` fill them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, run: _Function, /) -> _Function: ...


@dataclass(frozen=True)
class Operation:
    run: Callable[..., Any]
    is_attribute: bool = False
    always: bool = False  # it runs even if no argument comes from the rows


METHODS: dict[tuple[str, str], Operation] = {}  # by the `owner` of a stand-in, and by name
FUNCTIONS: dict[Any, Operation] = {}
FIXED_METHODS: dict[tuple[type, str], Operation] = {}  # of real objects that get a stand-in


def _adding(table: dict[Any, Operation], keys: list[Any], **traits: bool) -> Decorator:
    def add(run: _Function) -> _Function:
        table.update(dict.fromkeys(keys, Operation(run, **traits)))
        return run

    return add


def _pairs(owners: str, names: str) -> list[tuple[str, str]]:
    return [(owner, name) for owner in owners.split() for name in names.split()]


def method(owners: str, names: str) -> Decorator:
    return _adding(METHODS, _pairs(owners, names))


def attribute(owners: str, names: str) -> Decorator:
    return _adding(METHODS, _pairs(owners, names), is_attribute=True)


def function(*real: Any, always: bool = False) -> Decorator:
    return _adding(FUNCTIONS, list(real), always=always)


def fixed_method(owner: type, names: str) -> Decorator:
    return _adding(FIXED_METHODS, [(owner, name) for name in names.split()])
