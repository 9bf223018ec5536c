"""Rows that verify parts of a model, and the count of what they leave."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.results.coverage import MOST_NAMED
from onnx_parity.inputs.columns import Columns, take

_MOST_TYPINGS = 24


@dataclass(frozen=True)
class Rows:
    columns: Columns
    mark: Callable[[Array], None] = lambda agreeing: None  # gets the rows that were found to agree


def by_types(rows: Rows, real: Columns) -> Iterator[Rows]:
    """Part rows by the columns of integers or dates in which they have a gap.

    One gap makes floats of a whole column, or of its months. Users' code can tell, as by
    `astype(str)`, and a request with another row of the batch would still have integers.
    """
    pairs = zip(rows.columns, real, strict=True)
    gaps = [own != own for own, was in pairs if was.dtype.kind in "iumM"]
    if not np.any(gaps):
        yield rows
        return
    _, kinds, counts = np.unique(np.array(gaps).T, False, True, True, axis=0)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    groups = np.minimum(ranks[kinds.ravel()], _MOST_TYPINGS)  # the rarest kinds share a batch
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)

        def mark(agreeing: Array, own: Array = own) -> None:
            rows.mark(own[agreeing])

        yield Rows(take(rows.columns, own), mark)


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
