"""A function or a `PythonModel`, with the one method that the judge and the converter ask."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Served:
    function: Callable[..., Any]  # it is called as `function(*before, rows, **keywords)`
    name: str
    before: tuple[Any, ...] = ()  # such as the context of a `PythonModel`
    keywords: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # their types in an MLflow signature

    def __call__(self, rows: Any) -> Any:
        return self.function(*self.before, rows, **self.keywords)
