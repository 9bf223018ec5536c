"""XGBoost, read from its JSON format."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import scipy.special

from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.boosting import ensemble as links
from onnx_parity.frameworks.boosting.cut_names import CutNames
from onnx_parity.frameworks.boosting.ensemble import Ensemble, Link, unknown_objective
from onnx_parity.frameworks.boosting.framework import (
    STOCK_OPSET,
    Boosting,
    Facts,
    from_probabilities,
)
from onnx_parity.frameworks.boosting.libraries import imported
from onnx_parity.inputs.trees import Tree

_PLAIN = (
    "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror reg:quantileerror"
)
_PLAIN += " reg:linear binary:logitraw rank:pairwise rank:ndcg rank:map"
_LOGS = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_PLAIN.split(), links.identity),
    **dict.fromkeys(_LOGS, links.exponent),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), links.sigmoid),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), links.softmax),
    "binary:hinge": lambda margins: (margins > 0).cast(margins.dtype),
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
    return booster if best is None else booster[: int(best) + 1]


def _learner(booster: Any) -> Any:
    return json.loads(booster.save_config())["learner"]


class XGBoost(Boosting):
    library = mlflow_flavor = "xgboost"

    @classmethod
    def is_own_file(cls, head: bytes) -> bool:
        return head.lstrip().startswith(b"{") and b"learner" in head

    @classmethod
    def open(cls, module: Any, path: Path) -> Any:
        booster = module.Booster(model_file=bytearray(path.read_bytes()))
        return _until_best(booster) if booster.attr("scikit_learn") else booster

    @classmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        if (model := super().load(path, location, trusted, notes)) is not None:
            notes.append(_NO_MARKER)
        return model

    @classmethod
    def facts(cls, model: Any) -> Facts:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        learner, classes = _learner(booster), getattr(model, "classes_", None)
        sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
        if (
            booster is model
            and objective.startswith(("binary:logistic", "multi:"))
            and sizes["num_target"] == "1"
        ):
            classes = np.arange(max(int(sizes["num_class"]), 2))
        return Facts(booster.num_features(), booster.feature_names, classes)

    @classmethod
    def answer(cls, model: Any, method: str, rows: Any) -> Any:
        if hasattr(model, "get_booster"):
            return getattr(model, method)(rows)
        matrix = imported("xgboost", "xgboost").DMatrix(
            rows, feature_names=model.feature_names, enable_categorical=True
        )
        if _learner(model)["objective"]["name"] == "multi:softmax":
            found = scipy.special.softmax(model.predict(matrix, output_margin=True), axis=1)
        else:
            found = model.predict(matrix)
        return found if cls.facts(model).classes is None else from_probabilities(found, method)

    @classmethod
    def ensemble(cls, model: Any) -> Ensemble:
        booster = _booster(model)
        learner = json.loads(booster.save_raw("json"))["learner"]
        kind, objective = learner["gradient_booster"], learner["objective"]["name"]
        if kind["name"] == "gblinear":
            return Ensemble(
                refusal=RefusedError(
                    "Its booster is gblinear.", "Use gbtree, or a linear model of scikit-learn."
                )
            )
        forest = kind.get("gbtree", kind)["model"]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
            return Ensemble(
                refusal=RefusedError(
                    "Its leaves hold vectors.", 'Use multi_strategy="one_output_per_tree".'
                )
            )
        weights = kind.get("weight_drop") or [1.0] * len(forest["trees"])
        trees = [_tree(tree, weight) for tree, weight in zip(forest["trees"], weights, strict=True)]
        listed = (
            booster.get_categories(export_to_arrow=True).to_arrow() or ()
            if "cats" in forest
            else ()
        )
        stored = forest.get("cats", {}).get("enc", ())
        cut = {n: names for n, own in enumerate(stored) if (names := CutNames.among(own))}
        missing = getattr(model, "missing", None)
        return Ensemble(
            trees,
            forest["tree_info"],
            _base(booster, trees[: forest["iteration_indptr"][1]], forest["tree_info"]),
            _LINKS.get(objective, links.identity),
            is_multi_label=learner["learner_model_param"]["num_target"] != "1",
            refusal=None
            if objective in _LINKS
            else unknown_objective(objective, "reg:squarederror"),
            categories={
                n: cut[n].pieces() if n in cut else own.to_pylist()
                for n, (_, own) in enumerate(listed)
                if own is not None
            },
            cut_names=cut,
            refuses_unknown=True,
            truncated={int(tree.features[node]) for tree in trees for node in tree.category_sets},
            missing=np.nan if missing is None else missing,
            absent_is_missing=True,
        )

    @classmethod
    def stock(cls, model: Any, width: int) -> onnx.ModelProto:
        tools = imported("onnxmltools", "xgboost")
        types = [("X", tools.convert.common.data_types.FloatTensorType([None, width]))]
        found: onnx.ModelProto = tools.convert_xgboost(
            model, "xgboost", types, target_opset=STOCK_OPSET
        )
        return found


def _tree(found: dict[str, Any], weight: float) -> Tree:
    """A value goes left if it is less than the threshold, or is not in the set."""
    left, right = np.array(found["left_children"]), np.array(found["right_children"])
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
        conditions[:, None] * weight,
        sets,
        rounds_to_float32=True,
    ).without_unreachable_nodes()


def _base(booster: Any, first_round: list[Tree], targets: list[int]) -> Any:
    """Each objective turns `base_score` into a margin in its own way, so ask for one."""
    gaps = np.full((1, booster.num_features()), np.nan)
    margins = booster.inplace_predict(gaps, (0, 1), "margin", validate_features=False)
    base = np.ravel(margins).astype(float)
    for tree, target in zip(first_round, targets, strict=False):
        node = 0
        while tree.inner[node]:
            node = (tree.left if tree.nan_left[node] else tree.right)[node]
        base[target] -= tree.values[node, 0]
    return base


FRAMEWORK = XGBoost
