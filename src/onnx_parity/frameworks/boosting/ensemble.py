"""A boosted model as data: its trees, how it reads its input, and what it makes of their sum."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.boosting.catboost_categories import CategoryFeatures
from onnx_parity.frameworks.boosting.cut_names import CutNames
from onnx_parity.frameworks.boosting.unplaced_categories import UnplacedCategories
from onnx_parity.trees.table import Tree

Link = Literal[
    "identity",
    "sigmoid",
    "softmax",
    "exponent",
    "softplus",
    "signed square",
    "hinge",
    "ascending",
    "mean and variance",
]
NEAR_ZERO = float(np.float32(1e-35))  # up to which LightGBM takes a number for zero


@dataclass(frozen=True)
class OwnSum:
    """How a library gets its margins: `(start + each leaf in turn) * factor / divisor + bias`."""

    trees: Sequence[Tree]
    start: Any = 0.0
    factor: float = 1
    divisor: int = 1
    bias: Any = 0.0
    is_exact: bool = True  # otherwise the library rounds in some other way too


@dataclass(frozen=True)
class LinearLeaf:
    constant: float
    features: Sequence[int]
    weights: Sequence[float]


@dataclass(frozen=True)
class Ensemble:
    trees: Sequence[Tree] = ()
    targets: Sequence[int] = ()  # for each tree, the first margin that it adds to
    base: Any = 0.0
    linear_leaves: Sequence[Sequence[LinearLeaf]] = ()  # for each tree, if its leaves are such
    weights: Array | None = None  # in place of trees: of each feature for each margin
    link: Link = "identity"  # from the margins to the prediction or the probabilities
    link_dtype: Any = np.float64  # in which the library computes that
    own_sum: Callable[[], OwnSum] | None = None  # in that type too; few callers need it
    slope: float = 1  # by which the margins are multiplied before that
    is_multi_label: bool = False
    threshold: float = 0.5  # above which a probability gives the second class
    refusal: RefusedError | None = None  # why the trees do not say all

    # The values of each pandas `category` column, in the order of their codes.
    categories: dict[int, Sequence[Any]] = field(default_factory=dict)
    cut_names: Mapping[int, CutNames] = field(default_factory=dict)  # which only rows can restore
    unplaced: UnplacedCategories | None = None  # which go to the `category` columns in turn
    coded: Collection[int] = ()  # columns that take the codes of whatever categories rows have
    refuses_unknown: bool = False  # otherwise an unknown category is missing
    truncated: Collection[int] = ()  # columns whose numbers are cut to whole codes
    zero_is_missing: Collection[int] = ()
    missing: float = np.nan  # one more number that stands for a missing one
    saw_nan: bool = False  # in training, where the library records that
    absent_is_missing: bool = False  # in a sparse matrix
    rounds_integer_arrays: bool = False  # to float32, though not the integers of a DataFrame
    category_features: CategoryFeatures | None = None

    def categories_in(self, rows: Any) -> Mapping[int, Sequence[Any]]:
        if not isinstance(rows, pd.DataFrame):
            return {}
        for index, cut in self.cut_names.items():
            if self.categories[index] == cut.pieces():
                self.categories[index] = cut.restored(rows.iloc[:, index])
        coded = [n for n, t in enumerate(rows.dtypes) if isinstance(t, pd.CategoricalDtype)]
        for index in set(coded) & set(self.coded):  # the first rows are the user's own
            self.categories.setdefault(index, rows.dtypes.iloc[index].categories.tolist())
        if self.unplaced and len(coded) == len(self.unplaced.lists):
            self.categories.clear()
            self.categories.update(zip(coded, self.unplaced.lists, strict=True))
        return self.categories

    def features(self, rows: Any) -> Array:
        """Return the numbers that the trees see."""
        if self.category_features:
            return self.category_features.for_trees(rows)
        if scipy.sparse.issparse(rows):
            values = dense(rows, np.nan if self.absent_is_missing else 0)
        elif isinstance(rows, pd.DataFrame):
            columns, categories = [column for _, column in rows.items()], self.categories_in(rows)
            for index, known in categories.items():
                codes = pd.Index(known).get_indexer(columns[index].astype(object))
                columns[index] = pd.Series(np.where(codes < 0, np.nan, codes))
            values = np.column_stack([c.to_numpy(float, na_value=np.nan) for c in columns])
        else:
            array = np.asarray(rows)
            is_rounded = self.rounds_integer_arrays and array.dtype.kind in "iu"
            values = np.array(array.astype(np.float32) if is_rounded else array, float)
        values[values == self.missing] = np.nan
        whole, zeros = list(self.truncated), list(self.zero_is_missing)
        values[:, whole] = np.trunc(values[:, whole])
        values[:, zeros] = np.where(np.abs(values[:, zeros]) <= NEAR_ZERO, np.nan, values[:, zeros])
        return values


def dense(matrix: Any, absent: float) -> Array:
    entries, values = (
        matrix.tocoo(),
        np.full(matrix.shape, absent, np.result_type(matrix.dtype, "f")),
    )
    values[entries.row, entries.col] = entries.data
    return values


def unknown_objective(name: str, usual: str) -> RefusedError:
    return RefusedError(f"Its objective {name} cannot be converted.", f"Train with {usual}.")
