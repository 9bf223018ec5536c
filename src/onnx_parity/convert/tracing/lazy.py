"""`map` and `filter` as generators, which are traced as if users' code had them in their place."""

from collections.abc import Callable, Iterator
from typing import Any


def _map(change: Any, first: Any, *others: Any) -> Iterator[Any]:
    if not others:
        return (change(item) for item in first)
    return (change(*items) for items in zip(first, *others, strict=False))


def _filter(test: Any, items: Any) -> Iterator[Any]:
    return (item for item in items if (item if test is None else test(item)))


GENERATORS: dict[Any, Callable[..., Iterator[Any]]] = {map: _map, filter: _filter}
