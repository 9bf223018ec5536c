"""What probes need to know of a model, whether it is a fitted one or an ONNX graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.inputs.hashed_categories import HashedCategories
from onnx_parity.trees.library import LibraryTrees
from onnx_parity.trees.table import Box, Tree

# From the model's own rows to the input of one of its parts. Parts with one input share one view.
View = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class SomeRows:
    """What a view gives if users' code hands only some of the rows to a model."""

    rows: Any
    places: Array  # of each, among all the rows
    count: int  # of all the rows

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """Return every row, with NaN throughout those that do not reach the model."""
        seen = as_array(self.rows)
        kind = np.result_type(seen, np.float32) if seen.dtype.kind in "fiub" else object
        every = np.full((self.count, *seen.shape[1:]), np.nan, kind)
        every[self.places] = seen
        return np.asarray(every, dtype)


def rows_of(seen: Any) -> Any:
    """Return the rows that reach a part, from what its view gives."""
    return seen.rows if isinstance(seen, SomeRows) else seen


def then(first: View, second: View) -> View:
    """Return the view of what `second` makes of the rows that `first` gives."""

    def both(rows: Any) -> Any:
        given = first(rows)
        if not isinstance(given, SomeRows):
            return second(given)
        made = second(given.rows)
        if isinstance(made, SomeRows):
            return SomeRows(made.rows, given.places[made.places], given.count)
        return replace(given, rows=made)

    return both


@dataclass(frozen=True, eq=False)
class ReadingView:
    """A view that never changes its rows, so that many views can be given the same ones."""

    view: View

    def __call__(self, rows: Any) -> Any:
        return self.view(rows)


@dataclass(frozen=True, eq=False)
class Splits:
    """Values at which the output of one part steps: a tree's splits, or bin edges."""

    view: View
    features: Array
    thresholds: Array
    tree: Tree | None = None
    nodes: Array | None = None  # of the tree, one for each threshold
    is_rounded: bool = False  # every export moves them to the nearest float32
    are_bends: bool = False  # only the output's slope changes, as where values are clipped

    @classmethod
    def of_tree(cls, view: View, tree: Tree, *, is_rounded: bool = False) -> "Splits":
        nodes = np.flatnonzero(tree.numeric & np.isfinite(tree.thresholds))
        return cls(view, tree.features[nodes], tree.thresholds[nodes], tree, nodes, is_rounded)

    @classmethod
    def by_feature(
        cls, view: View, thresholds: Sequence[Any], *, are_bends: bool = False
    ) -> "Splits":
        features = np.repeat(np.arange(len(thresholds)), [len(own) for own in thresholds])
        values = np.concatenate([np.zeros(0), *thresholds]).astype(np.float64)
        is_finite = np.isfinite(values)
        return cls(view, features[is_finite], values[is_finite], are_bends=are_bends)

    def box(self, index: int) -> Box:
        """Return where a row must lie for one of the thresholds to decide the output."""
        if self.tree is None or self.nodes is None:
            return {}
        return self.tree.box(self.nodes.item(index))


@dataclass(frozen=True)
class Categories:
    view: View
    by_feature: Sequence[Sequence[Any] | None]  # None for a feature that is not categorical


@dataclass(frozen=True)
class Vocabulary:
    view: View
    terms: Collection[str]
    are_words: bool = True  # otherwise they are runs of characters
    pattern: str | None = None  # of a token, for Python's `re`
    build_analyzer: Callable[[], Callable[[str], list[str]]] | None = None  # finds a text's terms


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Points that a part keeps in its own feature space, and measures each row against."""

    view: View
    kind: str  # of coverage
    name: str
    points: Any  # a dense or sparse matrix
    reached_by: Callable[[Array], Array]  # asks the library: for each row, which points count
    answers: Callable[[], list[Array]] = list  # more columns that it keeps for the points
    gap: float | None = None  # of an imputer: only rows with this value reach the points


@dataclass(frozen=True, eq=False)
class Knots:
    """The values of each feature at which a part's curve changes its piece."""

    view: View
    name: str
    by_feature: Sequence[Array]
    are_steps: bool = False


@dataclass(frozen=True)
class Attribute:
    """A name that code reads from an object. It may be a column's, as in `row.age`."""

    name: str


@dataclass(frozen=True, eq=False)
class OwnCode:
    """Of a model that holds code of the user's."""

    literals: list[Any]  # that are written in it, in its order and among its `Attribute`s
    values: list[Any]  # that its closures, globals and attributes hold
    functions: list[Any]
    # The structure with only those inner models that the code uses, judging by these rows.
    narrowed: Callable[[Any], "Structure"]


@dataclass
class Structure:
    splits: list[Splits] = field(default_factory=list)
    categories: list[Categories] = field(default_factory=list)
    # Where only the types of the rows show which categories a part has in which column.
    categories_by_rows: list[Callable[[Any], list[Categories]]] = field(default_factory=list)
    hashed_categories: list[HashedCategories] = field(default_factory=list)
    vocabularies: list[Vocabulary] = field(default_factory=list)
    missing_markers: list[tuple[View, Any]] = field(default_factory=list)  # such as -999
    neighbours: list[View] = field(default_factory=list)  # each gives the nearest, sorted by index
    linear_labels: list[View] = field(default_factory=list)  # each gives a linear classifier's
    stored_rows: list[StoredRows] = field(default_factory=list)
    knots: list[Knots] = field(default_factory=list)
    library_trees: list[LibraryTrees] = field(default_factory=list)  # to confirm `splits` with
    predict: View | None = None  # of a fitted model: it raises for rows that the model refuses
    alike_columns: Callable[[], list[list[int]]] = list  # groups that take NaN alike, where known
    own_code: OwnCode | None = None
    hashes_values: bool = False  # some step hashes whatever it gets, and so knows no categories

    def __add__(self, other: "Structure") -> "Structure":
        lists = {k: v + getattr(other, k) for k, v in vars(self).items() if isinstance(v, list)}
        return replace(self, **lists)
