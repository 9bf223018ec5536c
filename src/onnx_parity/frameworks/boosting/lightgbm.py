"""LightGBM, read from its text format."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.boosting.ensemble import (
    NEAR_ZERO,
    Ensemble,
    LinearLeaf,
    Link,
    OwnSum,
    unknown_objective,
)
from onnx_parity.frameworks.boosting.known_fields import (
    train_again,
    unknown_content,
    unknown_field,
    unknown_to_us,
)
from onnx_parity.frameworks.boosting.library import (
    POSITIVE_CLASS,
    Facts,
    Library,
    Pickled,
    from_probabilities,
)
from onnx_parity.frameworks.boosting.unplaced_categories import UnplacedCategories
from onnx_parity.frameworks.other_releases import OtherRelease
from onnx_parity.trees.table import Tree

_PLAIN = (
    "custom",
    "fair",
    "huber",
    "lambdarank",
    "mape",
    "quantile",
    "rank_xendcg",
    "regression",
    "regression_l1",
)
_LINKS: dict[str, Link] = {
    **dict.fromkeys(_PLAIN, "identity"),
    **dict.fromkeys(("gamma", "poisson", "tweedie"), "exponent"),
    **dict.fromkeys(("binary", "cross_entropy", "multiclassova"), "sigmoid"),
    "multiclass": "softmax",
    "cross_entropy_lambda": "softplus",
}
# The bits of `decision_type`.
_HAS_SET, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_SPLIT_KINDS = set(range(_ZERO_IS_MISSING | _NAN_IS_MISSING))
_NEWEST = "LightGBM 4.7"
_FIELDS = {
    "": "head tree",
    "head": "tree version num_class num_tree_per_iteration label_index max_feature_idx objective "
    "average_output feature_names monotone_constraints feature_infos tree_sizes",
    "tree": "num_leaves num_cat split_feature split_gain threshold decision_type left_child "
    "right_child leaf_value leaf_weight leaf_count internal_value internal_weight internal_count "
    "cat_boundaries cat_threshold is_linear leaf_const num_features leaf_features leaf_coeff "
    "shrinkage",
}


def _booster(model: Any) -> Any:
    return model.booster_ if hasattr(model, "fit") else model


def _fields(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.split("\n") if line)
    return {key: value for key, _, value in pairs}


def _head_and_trees(text: str) -> tuple[dict[str, str], list[dict[str, str]]]:
    head, *parts = text.partition("\nend of trees")[0].split("\nTree=")
    return _fields(head), [_fields(part.partition("\n")[2]) for part in parts]


def _unknown(head: dict[str, str], parts: list[dict[str, str]]) -> str | None:
    if field := unknown_field({"head": head, "tree": parts}, _FIELDS):
        return field
    if head["version"] not in ("v2", "v3", "v4"):
        return f"the format {head['version']}"
    for setting in head.get("objective", "").split()[1:]:
        if setting.partition(":")[0] not in ("num_class", "sigmoid", "sqrt"):
            return f"the objective's setting {setting}"
    for part in parts:
        if kinds := set(_numbers(part, "decision_type").tolist()) - _SPLIT_KINDS:
            return f"splits of the kind {min(kinds)}"
        if part.get("is_linear", "0") not in ("0", "1"):
            return f"trees of the kind {part['is_linear']}"
    return None


class LightGBM(Library):
    name = "lightgbm"
    replaces_spaces = True
    pickled = Pickled(b"end of trees", "Booster", ["_handle", "handle"])

    def is_own_file(self, head: bytes) -> bool:
        return head.split()[:1] == [b"tree"] and b"version=" in head

    def other_release(self, saved: bytes, running: str) -> OtherRelease | None:
        """Its files do not name their release."""
        text = saved.decode().replace("\r\n", "\n")
        if "end of trees" not in text:
            raise ValueError("its end is missing")
        if unknown := _unknown(*_head_and_trees(text)):
            reason = f"{unknown_to_us(unknown)} {train_again(_NEWEST)}"
            return OtherRelease(self.name, reason, None)
        return None

    def open(self, module: Any, path: Path) -> Any:
        text = path.read_text(encoding="utf-8")  # it counts bytes, so line ends must be its own
        if "end of parameters" not in text:
            raise ValueError("its end is missing")
        return module.Booster(model_str=text)

    def facts(self, model: Any) -> Facts:
        booster, classes = _booster(model), getattr(model, "classes_", None)
        if booster is model:
            head = _fields(booster.model_to_string(num_iteration=1).partition("\nTree=")[0])
            if head.get("objective", "").startswith(("binary", "multiclass")):
                classes = np.arange(max(int(head["num_class"]), 2))
        names = booster.feature_name()
        return Facts(len(names), None if names[0] == "Column_0" else names, classes)

    def answer(self, model: Any, method: str, rows: Any) -> Any:
        is_native = not hasattr(model, "fit") and not hasattr(model, "predict_proba")
        if not is_native or self.facts(model).classes is None:
            return getattr(model, method)(rows)
        return from_probabilities(model.predict(rows), method)

    def margins(self, model: Any, rows: Any) -> Any:
        return model.predict(rows, raw_score=True)

    def predict_of(self, model: Any, class_name: str) -> str:
        if hasattr(model, "fit") or self.facts(model).classes is None:
            return "predict"
        return "predict_proba" if model.num_model_per_iteration() > 1 else POSITIVE_CLASS

    def ensemble(self, model: Any) -> Ensemble:
        booster = _booster(model)
        text = booster.model_to_string()  # to the best iteration
        head, parts = _head_and_trees(text)
        if unknown := _unknown(head, parts):
            return Ensemble(refusal=unknown_content(unknown, _NEWEST))
        objective, *options = head.get("objective", "custom").split()
        per_round = int(head["num_tree_per_iteration"])
        share = per_round / len(parts) if "average_output" in head else 1
        trees = [_tree(part, share) for part in parts]
        refusal = None if objective in _LINKS else unknown_objective(objective, "regression")
        leaves = []
        if any(part.get("is_linear") == "1" for part in parts):
            trees = [replace(tree, has_linear_leaves=True) for tree in trees]
            leaves = [_linear_leaves(part, share) for part in parts]
        if booster is not model and model.get_params().get("pred_early_stop"):
            refusal = RefusedError("Its predict stops early.", "Set pred_early_stop=False.")
        stored = booster.pandas_categorical or []
        settings = text.partition("\nend of trees")[2]
        listed = re.search(r"\[categorical_feature: ([\d,]*)\]", settings)
        columns = sorted(map(int, filter(None, listed[1].split(",")))) if listed else []
        unplaced = UnplacedCategories(stored, head["feature_infos"].split())
        are_listed = len(columns) == len(stored) and all(
            unplaced.can_hold(column, number) for number, column in enumerate(columns)
        )
        return Ensemble(
            trees,
            [number % per_round for number in range(len(trees))],
            linear_leaves=leaves,
            link="signed square" if "sqrt" in options else _LINKS.get(objective, "identity"),
            own_sum=lambda: OwnSum(
                trees if share == 1 else [_tree(part, 1) for part in parts],
                divisor=round(1 / share),
            ),
            slope=next((float(o.partition(":")[2]) for o in options if "sigmoid:" in o), 1),
            refusal=refusal,
            categories=dict(zip(columns, stored, strict=True)) if are_listed else {},
            unplaced=unplaced if stored else None,
            truncated=_features_with(parts, _HAS_SET),
            zero_is_missing=_features_with(parts, _ZERO_IS_MISSING)
            - _features_with(parts, _HAS_SET),
            saw_nan=bool(_features_with(parts, _NAN_IS_MISSING)),
            rounds_integer_arrays=True,
        )


def _numbers(part: dict[str, str], key: str, dtype: Any = np.int64) -> Array:
    return np.array(part.get(key, "").split(), dtype)


def _features_with(parts: list[dict[str, str]], bit: int) -> set[int]:
    found = (_numbers(p, "split_feature")[_numbers(p, "decision_type") & bit != 0] for p in parts)
    return {feature for features in found for feature in features.tolist()}


def _linear_leaves(part: dict[str, str], share: float) -> list[LinearLeaf]:
    if part.get("is_linear") != "1":
        return [LinearLeaf(own, (), ()) for own in _numbers(part, "leaf_value", float) * share]
    ends = np.cumsum(_numbers(part, "num_features"))[:-1]
    constants = _numbers(part, "leaf_const", float) * share
    features = np.split(_numbers(part, "leaf_features"), ends)
    weights = np.split(_numbers(part, "leaf_coeff", float) * share, ends)
    every = zip(constants, features, weights, strict=True)
    return [LinearLeaf(constant, own.tolist(), by.tolist()) for constant, own, by in every]


def _tree(part: dict[str, str], share: float) -> Tree:
    """The splits come first, and then the leaves, which a negative child stands for."""
    kinds, thresholds = _numbers(part, "decision_type"), _numbers(part, "threshold", float)
    leaves = _numbers(part, "leaf_value", float) * share
    bounds, words = _numbers(part, "cat_boundaries"), _numbers(part, "cat_threshold", "<u4")
    sets = {}
    for node in np.flatnonzero(kinds & _HAS_SET).tolist():
        start, end = bounds[int(thresholds[node]) :][:2]
        bits = np.unpackbits(words[start:end].view(np.uint8), bitorder="little")
        sets[node] = np.flatnonzero(bits).astype(float)
    has_default = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) != 0
    nan_left = np.where(has_default, kinds & _DEFAULT_LEFT != 0, thresholds >= 0)
    thresholds[thresholds == -NEAR_ZERO] = np.nextafter(-NEAR_ZERO, -1)

    def with_leaves(splits: Array, filler: int) -> Array:
        return np.concatenate([splits, np.full(len(leaves), filler, splits.dtype)])

    left, right = (_numbers(part, f"{side}_child") for side in ("left", "right"))
    return Tree(
        with_leaves(_numbers(part, "split_feature"), 0),
        with_leaves(thresholds, 0),
        with_leaves(np.where(left < 0, len(kinds) + ~left, left), -1),
        with_leaves(np.where(right < 0, len(kinds) + ~right, right), -1),
        with_leaves(nan_left & (kinds & _HAS_SET == 0), 0),
        np.r_[np.zeros(len(kinds)), leaves][:, None],
        sets,
    )
