"""A model's trees as its own library runs them, beside the tables that we read from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.table import Tree


class LibraryTrees(ABC):
    """A subclass asks one library. It shares no code with the reader that filled `tables`.

    Rows are in the trees' own feature space. They come as a CSR matrix, and an absent entry has
    the value that `absent` gives.
    """

    library: str
    most_together = 1000  # trees in one call of `answer`

    def __init__(self, tables: Sequence[Tree], width: int) -> None:
        self.tables, self.width = tables, width

    @abstractmethod
    def leaf_counts(self) -> Sequence[int]:
        """Return the number of leaves of each tree that the model predicts with."""

    @abstractmethod
    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        """Return for each tree the ids and the values of the leaves that its rows end in.

        The rows of the nth of `trees` are those from `starts[n]` to `starts[n + 1]`.
        """

    def codes(self, tree: int) -> Mapping[int, Array]:
        """Return the codes to try for each feature that a tree splits by sets of categories."""
        return {}

    def absent(self) -> Array:
        return np.zeros(self.width)

    def zero_radius(self) -> Array:
        """Return for each feature the size up to which a number counts as missing, or -1."""
        return np.full(self.width, -1.0)
