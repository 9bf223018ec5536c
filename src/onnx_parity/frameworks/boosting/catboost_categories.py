"""The features that CatBoost makes of its `cat_features`: one-hot flags and category statistics.

The trees see the model's own columns, with 0 for each category, then the flags, and then the
statistics. A statistic is looked up under a key, which is made of the hashes of some categories
and the outcomes of some conditions.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.frameworks.boosting.catboost_names import hashes_of
from onnx_parity.frameworks.boosting.catboost_tables import Counts
from onnx_parity.inputs.hashed_categories import Combination, Condition

_MEANS, _COUNTS = ("BinarizedTargetMeanValue", "FloatTargetMeanValue"), ("Counter", "FeatureFreq")
KINDS = ("Borders", "Buckets", *_MEANS, *_COUNTS)


@dataclass(frozen=True, eq=False)
class Statistics:
    """All statistics of one combination."""

    combination: Combination
    numbers: list[int]  # of each, among all statistics
    values: Array  # a row for each key, and a last one for any other key


@dataclass(frozen=True, eq=False)
class CategoryFeatures:
    columns: list[int]
    flags: list[Condition]
    statistics: list[Statistics]

    @classmethod
    def of(cls, info: dict[str, Any], tables: Sequence[Counts]) -> "CategoryFeatures":
        """`info` is the `features_info` of the JSON format."""
        floats = {own["feature_index"]: own for own in info.get("float_features", ())}
        places = {c["feature_index"]: c["flat_feature_index"] for c in info["categorical_features"]}

        def condition(part: dict[str, Any]) -> Condition:
            if "value" in part:
                return Condition(places[part["cat_feature_index"]], hash=part["value"])
            own = floats[part["float_feature_index"]]
            is_largest = own["nan_value_treatment"] == "AsTrue"
            return Condition(own["flat_feature_index"], None, part["border"], is_largest)

        by_parts: dict[Any, dict[int, Any]] = defaultdict(dict)
        for number, own in enumerate(info.get("ctrs", ())):
            whole = [p for p in own["elements"] if p["combination_element"] == "cat_feature_value"]
            columns = tuple(places[part["cat_feature_index"]] for part in whole)
            by_parts[columns, tuple(map(condition, own["elements"][len(whole) :]))][number] = own
        return cls(
            list(places.values()),
            [
                Condition(own["flat_feature_index"], hash=value)
                for own in info["categorical_features"]
                for value in own.get("values") or ()
            ],
            [_statistics(a, b, own, tables) for (a, b), own in by_parts.items()],
        )

    @functools.cached_property
    def count(self) -> int:
        """The number of statistics."""
        return sum(len(own.numbers) for own in self.statistics)

    def plain(self, rows: Any) -> Array:
        """Return the model's columns as float64, with its hash in place of each category."""
        table = pd.DataFrame(np.array(rows, object) if isinstance(rows, list) else rows)
        found = np.empty(table.shape, order="F")
        for index, (_, column) in enumerate(table.items()):
            is_category = index in self.columns
            found[:, index] = (
                hashes_of(column) if is_category else column.to_numpy(float, na_value=np.nan)
            )
        return found

    def for_trees(self, rows: Any) -> Array:
        plain = self.plain(rows)
        statistics = np.empty((len(plain), self.count), order="F")
        for own in self.statistics:
            statistics[:, own.numbers] = own.values[own.combination.places(plain)]
        flags = [flag.holds(plain) for flag in self.flags]
        plain[:, self.columns] = 0
        return np.column_stack([plain, *flags, statistics])


def _statistics(
    columns: Sequence[int],
    conditions: Sequence[Condition],
    features: dict[int, Any],
    tables: Sequence[Counts],
) -> Statistics:
    keys = np.unique(np.concatenate([tables[number].keys for number in features]))
    values = np.empty((len(keys) + 1, len(features)), np.float32)
    for column, (number, feature) in zip(values.T, features.items(), strict=True):
        found = _values(feature, tables[number])
        column[:] = found[-1]
        column[np.searchsorted(keys, tables[number].keys)] = found[:-1]
    return Statistics(Combination(columns, conditions, keys), list(features), values)


def _values(feature: dict[str, Any], table: Counts) -> Array:
    kind, border, counts = feature["ctr_type"], feature["target_border_idx"], table.counts
    if kind in _MEANS:
        part, whole = counts.T
    elif kind in _COUNTS:
        part, whole = counts[:, 0], np.full(len(counts), table.denominator)
    else:  # a count for each class, or each range of the target
        part = counts[:, border] if kind == "Buckets" else counts[:, border + 1 :].sum(axis=1)
        whole = counts.sum(axis=1)
    above, below, shift, scale = (
        np.float32(feature[key])
        for key in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    share = (part.astype(np.float32) + above) / (whole.astype(np.float32) + below)
    return np.asarray((share + shift) * scale)
