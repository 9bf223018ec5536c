"""Asks XGBoost, LightGBM and CatBoost, one tree at a time, which leaf a row ends in.

Nothing here may come from the readers of their files, since this is what checks those.
"""

import functools
import importlib
import itertools
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.frameworks.boosting.catboost_names import dump_of
from onnx_parity.frameworks.boosting.ensemble import NEAR_ZERO, Ensemble
from onnx_parity.frameworks.boosting.libraries import library_of
from onnx_parity.trees.library import LibraryTrees

_MOST_DENSE_FEATURES = 200


def asked_trees(model: Any, ensemble: Ensemble) -> LibraryTrees:
    library, own = library_of(model)
    return _BY_LIBRARY[library.name](own, ensemble, library.facts(own).width)


class _Booster(LibraryTrees):
    most_together = 16  # each of them runs on the rows of all

    def __init__(self, model: Any, ensemble: Ensemble, width: int) -> None:
        super().__init__(ensemble.trees, width)
        self._model, self._zero_is_missing = model, list(ensemble.zero_is_missing)


def _spans(trees: range, starts: Array) -> Iterator[tuple[int, slice]]:
    return zip(trees, itertools.starmap(slice, itertools.pairwise(starts)), strict=True)


def _codes(sets: Iterable[tuple[int, str]]) -> dict[int, Array]:
    """Return for each feature the codes that its sets name, and some that they do not."""
    named: dict[int, set[int]] = defaultdict(set)
    for feature, members in sets:
        named[feature].update(map(int, re.findall(r"\d+", members)))
    return {n: np.array([-1, 0, *own, max(own, default=0) + 1]) for n, own in named.items()}


def _dump_of_leaves(tree: dict[str, Any]) -> str:
    values = np.reshape(tree["base_weights"], (len(tree["left_children"]), -1)).tolist()
    nodes = (n for n, left in enumerate(tree["left_children"]) if left < 0)
    return "".join(f"{node}:leaf={values[node]}\n" for node in nodes)


class _XGBoost(_Booster):
    library = "XGBoost"

    @functools.cached_property
    def _booster(self) -> Any:
        """A copy without the features' names, of the rounds that `predict` uses."""
        is_wrapper = hasattr(self._model, "get_booster")
        booster = self._model.get_booster() if is_wrapper else self._model
        best = getattr(self._model, "best_iteration", None) if is_wrapper else None
        booster = booster.copy() if best is None else booster[: best + 1]
        booster.feature_names = None
        return booster

    @functools.cached_property
    def _dumps(self) -> list[str]:
        if self._has_vectors and importlib.import_module("xgboost").__version__ < "3.2":
            # It cannot dump such trees, which have no sets of categories there.
            model = json.loads(self._booster.save_raw("json"))["learner"]["gradient_booster"]
            return [_dump_of_leaves(tree) for tree in model.get("gbtree", model)["model"]["trees"]]
        return list(self._booster.get_dump())

    @property
    def _has_vectors(self) -> bool:
        return bool(self.tables[0].values.shape[1] > 1)

    def leaf_counts(self) -> list[int]:
        return [dump.count(":leaf=") for dump in self._dumps]

    def codes(self, tree: int) -> Mapping[int, Array]:
        return _codes((int(n), own) for n, own in re.findall(r"f(\d+):\{(.*?)}", self._dumps[tree]))

    def absent(self) -> Array:
        return np.full(self.width, np.nan)

    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        per_round = len(self._dumps) // self._booster.num_boosted_rounds()
        first, last = trees[0] // per_round, trees[-1] // per_round
        rounds = self._booster[first : last + 1]
        rows = rows.astype(np.float32).sorted_indices()
        leaves = rounds.predict(self._matrix(rows), pred_leaf=True).reshape(rows.shape[0], -1)
        found = []
        for tree, span in _spans(trees, starts):
            own = leaves[span, tree - first * per_round].astype(int)
            if per_round > (1 if self._has_vectors else self._margins):
                found.append((own, self._dumped_values(tree)[own]))
                continue
            number, column = divmod(tree - first * per_round, per_round)
            matrix = self._matrix(rows[span], base_margin=np.zeros((len(own), self._margins)))
            added = rounds.predict(matrix, output_margin=True, iteration_range=(number, number + 1))
            added = added.reshape(len(own), -1)
            found.append((own, added if self._has_vectors else added[:, column]))
        return found

    @staticmethod
    def _matrix(rows: Any, **settings: Any) -> Any:
        return importlib.import_module("xgboost").DMatrix(rows, nthread=1, **settings)

    @functools.cached_property
    def _margins(self) -> int:
        row = self._matrix(np.zeros((1, self.width)))
        return int(self._booster.predict(row, output_margin=True).size)

    def _dumped_values(self, tree: int) -> Array:
        """The trees of a forest share a round, so no prediction shows one of them alone."""
        nodes, texts = zip(*re.findall(r"(\d+):leaf=\[?([^]\n]+)", self._dumps[tree]), strict=True)
        values = np.array([text.split(",") for text in texts], float)
        found = np.zeros((max(map(int, nodes)) + 1, values.shape[1]))
        found[list(map(int, nodes))] = values * self._dart_weights[tree]
        return found

    @functools.cached_property
    def _dart_weights(self) -> Sequence[float]:
        listed = re.search(rb'"weight_drop":(\[.*?])', self._booster.save_raw("json"))
        return (listed and json.loads(listed[1])) or [1.0] * len(self._dumps)


class _LightGBM(_Booster):
    library = "LightGBM"

    @functools.cached_property
    def _booster(self) -> Any:
        return getattr(self._model, "booster_", self._model)

    @functools.cached_property
    def _dump(self) -> tuple[list[int], list[dict[int, Array]], bool]:
        """Return each tree's leaf count and codes, and whether the trees are averaged."""
        counts, codes, sets = [], [], []

        def summarised(entry: dict[str, Any]) -> dict[str, Any] | None:
            if entry.get("decision_type") == "==":
                sets.append((entry["split_feature"], str(entry["threshold"])))
            if "tree_index" in entry:  # it closes after its nodes
                counts.append(entry["num_leaves"])
                codes.append(_codes(sets))
                sets.clear()
            return entry if "tree_info" in entry else None

        head = self._booster.dump_model(object_hook=summarised)
        return counts, codes, head["average_output"]

    def leaf_counts(self) -> list[int]:
        return self._dump[0]

    def codes(self, tree: int) -> Mapping[int, Array]:
        return self._dump[1][tree]

    def absent(self) -> Array:
        return np.where(self.zero_radius() < 0, 0, np.nan)

    def zero_radius(self) -> Array:
        return np.where(np.isin(np.arange(self.width), self._zero_is_missing), NEAR_ZERO, -1)

    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        counts, _, is_averaged = self._dump
        per_round = self._booster.num_model_per_iteration()
        first, last = trees[0] // per_round, trees[-1] // per_round
        rows.data[np.abs(rows.data) <= NEAR_ZERO] = 0  # as LightGBM reads a dense row
        leaves = self._booster.predict(
            rows, first, last + 1 - first, pred_leaf=True, num_threads=1
        ).reshape(rows.shape[0], -1)
        share, found = per_round / len(counts) if is_averaged else 1, []
        for tree, span in _spans(trees, starts):
            own = leaves[span, tree - first * per_round]
            ids, places = np.unique(own, return_inverse=True)
            values = np.array([self._booster.get_leaf_output(tree, leaf) for leaf in ids.tolist()])
            found.append((own, values[places] * share))
        return found


class _CatBoost(_Booster):
    library = "CatBoost"
    most_together = 64

    def __init__(self, model: Any, ensemble: Ensemble, width: int) -> None:
        if own := ensemble.category_features:
            width += len(own.flags) + own.count
        super().__init__(model, ensemble, width)

    @functools.cached_property
    def _on_numbers(self) -> Any:
        """A copy with the same trees, which takes its flags and statistics as further columns."""
        if not self._model.get_cat_feature_indices():
            return self._model
        dump = dump_of(self._model)
        info, blank = dump["features_info"], {"has_nans": False, "nan_value_treatment": "AsIs"}
        columns = {own["flat_feature_index"]: own for own in info.get("float_features", ())}
        further = [[0.5] for own in info["categorical_features"] for _ in own.get("values") or ()]
        further += [own["borders"] for own in info.get("ctrs", ())]
        every = [columns.get(n, blank | {"borders": []}) for n in range(self.width - len(further))]
        every += [blank | {"borders": borders} for borders in further]
        dump["features_info"] = {
            "float_features": [
                own | {"feature_id": "", "feature_index": n, "flat_feature_index": n}
                for n, own in enumerate(every)
            ]
        }
        dump.pop("ctr_data", None)
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
            (path := Path(folder, "model.json")).write_text(json.dumps(dump))
            return importlib.import_module("catboost").CatBoost().load_model(path, format="json")

    def leaf_counts(self) -> list[int]:
        return [len(values) for values in self._values]

    @functools.cached_property
    def _values(self) -> list[Array]:
        counts = self._on_numbers.get_tree_leaf_counts()
        values = self._on_numbers.get_leaf_values().reshape(counts.sum(), -1)
        return np.split(values * self._model.get_scale_and_bias()[0], np.cumsum(counts)[:-1])

    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        rows = rows.astype(np.float32)
        given = rows.toarray() if self.width <= _MOST_DENSE_FEATURES else rows.sorted_indices()
        leaves = self._on_numbers.calc_leaf_indexes(given, trees.start, trees.stop, thread_count=1)
        own = [(tree, leaves[span, tree - trees.start]) for tree, span in _spans(trees, starts)]
        return [(ids, self._values[tree][ids]) for tree, ids in own]


_BY_LIBRARY: dict[str, type[_Booster]] = {
    "xgboost": _XGBoost,
    "lightgbm": _LightGBM,
    "catboost": _CatBoost,
}
