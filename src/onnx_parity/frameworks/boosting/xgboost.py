"""XGBoost, read from its JSON format."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from onnx_parity.core.plugins import extra
from onnx_parity.frameworks.boosting import xgboost_releases as releases
from onnx_parity.frameworks.boosting.cut_names import CutNames
from onnx_parity.frameworks.boosting.ensemble import Ensemble, Link, OwnSum, unknown_objective
from onnx_parity.frameworks.boosting.known_fields import unknown_content
from onnx_parity.frameworks.boosting.library import (
    POSITIVE_CLASS,
    Facts,
    Library,
    Pickled,
    from_probabilities,
)
from onnx_parity.frameworks.other_releases import OtherRelease
from onnx_parity.trees.table import Tree

_PLAIN = (
    "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror reg:quantileerror"
)
_PLAIN += " reg:linear binary:logitraw rank:pairwise rank:ndcg rank:map"
_LOGS = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_PLAIN.split(), "identity"),
    **dict.fromkeys(_LOGS, "exponent"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    "binary:hinge": "hinge",
}


_NO_MARKER = (
    "XGBoost's own files do not record `missing`, so only NaN counts as missing here. If training "
    "used another marker, such as -999, give the model as a pickle, or feed NaN in its place."
)


def _booster(model: Any) -> Any:
    """The scikit-learn wrappers stop at the best iteration. A native booster does not."""
    return _until_best(model.get_booster()) if hasattr(model, "get_booster") else model


def _until_best(booster: Any) -> Any:
    best = booster.attr("best_iteration")
    return booster if best is None or _is_linear(booster) else booster[: int(best) + 1]


def _learner(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


def _is_linear(booster: Any) -> bool:
    return bool(_learner(booster)["gradient_booster"]["name"] == "gblinear")


def _missing(model: Any) -> float:
    marker = getattr(model, "missing", None)
    return np.nan if marker is None else float(marker)


def _matrix(booster: Any, rows: Any) -> Any:
    return extra("xgboost").DMatrix(
        rows,
        missing=_missing(booster),
        feature_names=booster.feature_names,
        enable_categorical=True,
    )


def _categories(booster: Any) -> dict[int, Any]:
    """Return the Arrow array of each column whose categories the model holds."""
    if not hasattr(booster, "get_categories") or _is_linear(booster):
        return {}
    listed = booster.get_categories(export_to_arrow=True).to_arrow() or ()
    return {index: own for index, (_, own) in enumerate(listed) if own is not None}


def _coded(booster: Any, known: Collection[int]) -> list[int]:
    return [
        n for n, kind in enumerate(booster.feature_types or ()) if kind == "c" and n not in known
    ]


class XGBoost(Library):
    name = "xgboost"
    pickled = Pickled(b"learner_model_param", "Booster", ["handle"])

    def is_own_file(self, head: bytes) -> bool:
        is_json = head.lstrip().startswith(b"{") and b"learner" in head
        return is_json or releases.is_binary(head)

    def other_release(self, saved: bytes, running: str) -> OtherRelease | None:
        return releases.other_release(saved, releases.release_of(running), _LINKS)

    def open(self, module: Any, path: Path) -> Any:
        booster = module.Booster(model_file=bytearray(path.read_bytes()))
        if wrapper := booster.attr("scikit_learn"):
            booster = _until_best(booster)
            booster.missing = json.loads(wrapper).get("missing")  # which 1.x recorded
        return booster

    def load(self, path: Path, location: str, notes: list[str]) -> Any:
        model = super().load(path, location, notes)
        if getattr(model, "missing", None) is None:
            notes.append(_NO_MARKER)
        return model

    def facts(self, model: Any) -> Facts:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        learner, classes = _learner(booster), getattr(model, "classes_", None)
        sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
        if (
            booster is model
            and objective.startswith(("binary:logistic", "multi:"))
            and sizes.get("num_target", "1") == "1"
        ):
            classes = np.arange(max(int(sizes["num_class"]), 2))
        return Facts(booster.num_features(), booster.feature_names, classes)

    def answer(self, model: Any, method: str, rows: Any) -> Any:
        if hasattr(model, "get_booster"):
            return getattr(model, method)(rows)
        if hasattr(model, "predict_proba") or self.facts(model).classes is None:
            return getattr(model, method)(_matrix(model, rows))
        if _learner(model)["objective"]["name"] != "multi:softmax":
            return from_probabilities(model.predict(_matrix(model, rows)), method)
        if method == "predict":  # it gives the labels, as floats
            labels = model.predict(_matrix(model, rows))
            return labels.astype(int) if (labels % 1 == 0).all() else labels
        return scipy.special.softmax(self.margins(model, rows), axis=1)

    def margins(self, model: Any, rows: Any) -> Any:
        given = rows if hasattr(model, "get_booster") else _matrix(model, rows)
        return model.predict(given, output_margin=True)

    def predict_of(self, model: Any, class_name: str) -> str:
        """A file loads as a booster here, whichever class saved it."""
        if hasattr(model, "get_booster"):
            return "predict"
        if not class_name.endswith(("Booster", "Regressor", "Ranker")):
            return "predict" if self.facts(model).classes is not None else "labels"
        objective = _learner(model)["objective"]["name"]
        if self.facts(model).classes is None or objective == "multi:softmax":
            return "predict"
        return "predict_proba" if objective == "multi:softprob" else POSITIVE_CLASS

    def columns_taken_as_codes(self, model: Any) -> Sequence[str]:
        booster = _booster(model)
        if not booster.feature_names or "c" not in (booster.feature_types or ()):
            return ()  # without names it was fitted on an array, whose numbers are the codes
        coded = _coded(booster, _categories(booster))
        return [booster.feature_names[index] for index in coded]

    def ensemble(self, model: Any) -> Ensemble:
        booster = _booster(model)
        dump = json.loads(booster.save_raw("json"))
        if unknown := releases.unknown_content_of(dump):
            return Ensemble(refusal=unknown_content(unknown, releases.NEWEST_NAME))
        learner, forest = dump["learner"], releases.forest_of(dump)
        objective = learner["objective"]["name"]
        stored = forest.get("cats", {}).get("enc", ())
        cut = {n: names for n, own in enumerate(stored) if (names := CutNames.among(own))}
        categories = {
            n: cut[n].pieces() if n in cut else own.to_pylist()
            for n, own in _categories(booster).items()
        }
        release, link, threshold = tuple(dump["version"]), _LINKS.get(objective, "identity"), 0.5
        if release >= releases.SORTS_QUANTILES and releases.has_several_quantiles(dump):
            link = "ascending"
        is_raw = objective == "binary:logitraw" and hasattr(model, "predict_proba")
        if (
            release >= releases.SQUASHES_LOGITS and is_raw
        ):  # its label still turns at a margin of 0.5
            link, threshold = "sigmoid", scipy.special.expit(0.5)
        is_exact = objective != "multi:softmax" and not is_raw  # SciPy computes those
        return replace(
            _linear(booster, forest) if "weights" in forest else _of_trees(booster, dump, is_exact),
            link=link,
            link_dtype=np.float32,
            threshold=threshold,
            is_multi_label=learner["learner_model_param"].get("num_target", "1") != "1",
            refusal=None
            if objective in _LINKS
            else unknown_objective(objective, "reg:squarederror"),
            categories=categories,
            cut_names=cut,
            coded=_coded(booster, categories),
            refuses_unknown=True,
            missing=_missing(model),
            absent_is_missing=True,
        )


def _linear(booster: Any, model: dict[str, Any]) -> Ensemble:
    """The last weights are the bias, which is all that is left of a row of missing values."""
    gaps = _matrix(booster, np.full((1, booster.num_features()), np.nan))
    base = np.ravel(booster.predict(gaps, output_margin=True)).astype(float)
    weights = np.array(model["weights"], np.float32).reshape(-1, len(base))
    return Ensemble(base=base, weights=weights[:-1].astype(float))


def _of_trees(booster: Any, dump: Any, is_exact: bool) -> Ensemble:
    kind, forest = dump["learner"]["gradient_booster"], releases.forest_of(dump)
    weights = kind.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(forest["trees"])
    trees = [_tree(tree, weight) for tree, weight in zip(forest["trees"], weights, strict=True)]
    is_exact &= kind["name"] != "dart" and set(weights) == {1}  # dart weighs its trees
    rounds = forest.get("iteration_indptr") or [0, len(trees) // booster.num_boosted_rounds()]
    return Ensemble(
        trees,
        forest["tree_info"],
        _base(booster, trees[: rounds[1]], forest["tree_info"]),
        own_sum=lambda: OwnSum(trees, _own_base(booster), is_exact=is_exact),
        truncated={int(tree.features[node]) for tree in trees for node in tree.category_sets},
    )


def _leaf_values(found: dict[str, Any]) -> Any:
    """Return a row for each node. From XGBoost 3.2, a leaf's right child numbers its vector."""
    if (width := int(found["tree_param"]["size_leaf_vector"])) <= 1:
        return np.array(found["split_conditions"], np.float32)[:, None]
    if "leaf_weights" not in found:
        return np.array(found["base_weights"], np.float32).reshape(-1, width)
    numbers = np.where(np.array(found["left_children"]) < 0, found["right_children"], 0)
    return np.array(found["leaf_weights"], np.float32).reshape(-1, width)[numbers]


def _tree(found: dict[str, Any], weight: float) -> Tree:
    """A value goes left if it is less than the threshold, or is not in the set."""
    left, right = np.array(found["left_children"]), np.array(found["right_children"])
    right[left < 0] = -1
    conditions = np.array(found["split_conditions"], np.float32).astype(float)
    spans = zip(
        found["categories_nodes"],
        found["categories_segments"],
        found["categories_sizes"],
        strict=True,
    )
    sets = {
        node: np.array(found["categories"][start : start + size], float)
        for node, start, size in spans
    }
    has_set = np.isin(np.arange(len(left)), list(sets))
    return Tree(
        np.array(found["split_indices"]),
        np.nextafter(conditions, -np.inf),
        np.where(has_set, right, left),
        np.where(has_set, left, right),
        np.array(found["default_left"], bool) != has_set,
        _leaf_values(found).astype(float) * weight,
        sets,
        rounds_to_float32=True,
    ).without_unreachable_nodes()


def _own_base(booster: Any) -> Any:
    """As `_base`, to the last bit: ask a copy of the first round whose leaves are zero."""
    dump = json.loads(booster[:1].save_raw("json"))
    for tree in releases.forest_of(dump)["trees"]:
        for key in tree.keys() & {"base_weights", "leaf_weights", "split_conditions"}:
            tree[key] = [0.0] * len(tree[key])
    blank = extra("xgboost").Booster(model_file=bytearray(json.dumps(dump).encode()))
    gaps = np.full((1, booster.num_features()), np.nan)
    return np.ravel(blank.inplace_predict(gaps, (0, 1), "margin", validate_features=False))


def _base(booster: Any, first_round: list[Tree], targets: list[int]) -> Any:
    """Each objective turns `base_score` into a margin in its own way, so ask for one."""
    gaps = np.full((1, booster.num_features()), np.nan)
    margins = booster.inplace_predict(gaps, (0, 1), "margin", validate_features=False)
    base = np.ravel(margins).astype(float)
    for tree, target in zip(first_round, targets, strict=False):
        node = 0
        while tree.inner[node]:
            node = (tree.left if tree.nan_left[node] else tree.right)[node]
        base[target : target + tree.values.shape[1]] -= tree.values[node]
    return base
