"""Rows that verify parts of a model, and the count of what they leave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.results.coverage import MOST_NAMED
from onnx_parity.inputs.columns import Columns


@dataclass(frozen=True)
class Rows:
    columns: Columns
    mark: Callable[[Array], None] = lambda agreeing: None  # gets the rows that were found to agree


@dataclass
class Tally:
    total: int = 0
    unverified: int = 0
    names: list[str] = field(default_factory=list)  # of the first few that are unverified

    def add(self, total: int, unverified: Sequence[Any] | Array, template: str) -> None:
        self.total += total
        self.unverified += len(unverified)
        self.names += [
            template.replace("{}", str(item)) for item in unverified[: MOST_NAMED - len(self.names)]
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "verified": self.total - self.unverified,
            "total": self.total,
            "unverified": self.names,
        }
