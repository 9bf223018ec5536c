"""CatBoost, read from its JSON format."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from packaging.version import Version

from onnx_parity.core.errors import RefusedError
from onnx_parity.core.plugins import extra
from onnx_parity.frameworks.boosting.catboost_categories import KINDS, CategoryFeatures
from onnx_parity.frameworks.boosting.catboost_names import dump_of
from onnx_parity.frameworks.boosting.catboost_tables import counts_of
from onnx_parity.frameworks.boosting.ensemble import Ensemble, Link, OwnSum, unknown_objective
from onnx_parity.frameworks.boosting.known_fields import unknown_content, unknown_field
from onnx_parity.frameworks.boosting.library import Facts, Library, Pickled
from onnx_parity.frameworks.other_releases import OtherRelease
from onnx_parity.trees.table import Tree

_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")
_PROBABILITIES: dict[str, Link] = {
    **dict.fromkeys(
        ("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll", *_MULTI_LABEL), "sigmoid"
    ),
    "MultiClass": "softmax",
}
_FIELDS = {
    "": "ctr_data features_info model_info oblivious_trees scale_and_bias trees",
    "features_info": "categorical_features ctrs float_features",
    "categorical_features": "feature_id feature_index flat_feature_index string_values values",
    "ctrs": "borders ctr_type elements identifier prior_denomerator prior_numerator scale shift "
    "target_border_idx",
    "elements": "border cat_feature_index combination_element float_feature_index value",
    "float_features": "borders feature_id feature_index flat_feature_index has_nans "
    "nan_value_treatment",
    "oblivious_trees": "leaf_values leaf_weights splits",
    **dict.fromkeys(("trees", "left", "right"), "left right split value weight"),
    **dict.fromkeys(
        ("splits", "split"),
        "border cat_feature_index ctr_target_border_idx float_feature_index split_index "
        "split_type value",
    ),
}
_PARTS = {"cat_feature_exact_value", "cat_feature_value", "float_feature"}
_MOST_KEPT = 16
_KEPT: dict[Any, Ensemble] = {}
_Split = Callable[[dict[str, Any]], tuple[int, float, bool]]  # its column, border and way for NaN


def _loss(model: Any) -> str:
    if not (metadata := model.get_metadata()).get("params"):  # `sum_models` keeps only the loss
        return str(json.loads(metadata.get("loss_function", "{}")).get("type", ""))
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def _is(model: Any, kind: str) -> bool:
    return isinstance(model, getattr(extra("catboost"), f"CatBoost{kind}"))


def _classifies(model: Any) -> bool:
    """A subclass of the plain `CatBoost` with a `predict` of its own gives what that gives."""
    if _is(model, "Classifier"):
        return True
    is_plain = type(model).predict is extra("catboost").CatBoost.predict
    return _loss(model) in _PROBABILITIES and (is_plain or hasattr(model, "predict_proba"))


_PREDICTIONS: dict[str, Link] = {
    "RawFormulaVal": "identity",
    "Exponent": "exponent",
    "RMSEWithUncertainty": "mean and variance",
}


def _link(model: Any, width: int) -> Link | None:
    if _is(model, "Regressor"):  # what `predict` gives depends on how the model was made
        return _PREDICTIONS.get(model._get_default_prediction_type())
    if not _classifies(model):
        return "identity"
    if _loss(model).startswith("PythonUserDefined"):
        return "sigmoid" if width == 1 else "softmax"
    return _PROBABILITIES.get(_loss(model))


def _unknown(found: dict[str, Any]) -> str | None:
    if field := unknown_field(found, _FIELDS):
        return field
    for statistic in found["features_info"].get("ctrs", ()):
        parts = {part["combination_element"] for part in statistic["elements"]} - _PARTS
        if parts or statistic["ctr_type"] not in KINDS:
            return f"statistics of the kind {min(parts, default=statistic['ctr_type'])}"
    for column in found["features_info"].get("float_features", ()):
        if column["nan_value_treatment"] not in ("AsIs", "AsFalse", "AsTrue"):
            return f"the treatment {column['nan_value_treatment']} of NaN"
    splits = [s for tree in found.get("oblivious_trees", ()) for s in tree["splits"] or ()]
    nodes = list(found.get("trees", ()))
    for node in (node for node in nodes if "split" in node):  # the list grows meanwhile
        splits.append(node["split"])
        nodes += [node["left"], node["right"]]
    kinds = {split["split_type"] for split in splits} - {
        "FloatFeature",
        "OneHotFeature",
        "OnlineCtr",
    }
    return f"splits of the kind {min(kinds)}" if kinds else None


def _splits(info: dict[str, Any], categories: CategoryFeatures | None, width: int) -> _Split:
    """A split on a flag or a statistic is known only by its number among all splits."""
    columns = {own["feature_index"]: own for own in info.get("float_features", ())}
    first = sum(len(own["borders"] or ()) for own in columns.values())
    borders = [[0.5]] * len(categories.flags if categories else ())
    borders += [own["borders"] or [] for own in info.get("ctrs", ())]
    further = [(n, border, True) for n, own in enumerate(borders, width) for border in own]

    def split(entry: dict[str, Any]) -> tuple[int, float, bool]:
        if entry["split_type"] != "FloatFeature":
            return further[int(entry["split_index"]) - first]
        column = columns[entry["float_feature_index"]]
        nan_left = column["nan_value_treatment"] != "AsTrue"
        return column["flat_feature_index"], entry["border"], nan_left

    return split


class CatBoost(Library):
    name = "catboost"
    pickled = Pickled(b"FlabuffersModel", "CatBoost", ["__model"])

    def is_own_file(self, head: bytes) -> bool:
        return head.startswith(b"CBM1")

    def other_release(self, saved: bytes, running: str) -> OtherRelease | None:
        """Its format hides what a newer release has added, and patch releases add to it too."""
        found = re.search(rb"Branch: tags/v(\d+(?:\.\d+)+)", saved)
        if found is None or Version(release := found[1].decode()) <= Version(running):
            return None
        reason = f"It was saved by CatBoost {release}, and this is the older {running}."
        return OtherRelease(self.name, reason, f"catboost=={release}")

    def open(self, module: Any, path: Path) -> Any:
        """The file does not name its estimator, whose `predict` is often not the raw value."""
        model = module.CatBoost().load_model(str(path))
        if _loss(model) in _PROBABILITIES or len(model.classes_):
            return module.CatBoostClassifier().load_model(str(path))
        regressor = module.CatBoostRegressor().load_model(str(path))
        return model if regressor._get_default_prediction_type() == "RawFormulaVal" else regressor

    def facts(self, model: Any) -> Facts:
        names, classes = model.feature_names_, None
        if _classifies(model):
            classes = model.classes_ if len(model.classes_) else np.arange(2)
        return Facts(
            len(names), None if names == list(map(str, range(len(names)))) else names, classes
        )

    def answer(self, model: Any, method: str, rows: Any) -> Any:
        if hasattr(model, "predict_proba") or not _classifies(model):
            return getattr(model, method)(rows)
        kind = "Class" if method == "predict" else "Probability"
        return model.predict(rows, prediction_type=kind)

    def margins(self, model: Any, rows: Any) -> Any:
        if _is(model, "Ranker"):
            return model.predict(rows)
        return model.predict(rows, prediction_type="RawFormulaVal")

    def predict_of(self, model: Any, class_name: str) -> str:
        has_link = _classifies(model) or _is(model, "Regressor")
        return "raw scores" if class_name == "CatBoost" and has_link else "predict"

    def ensemble(self, model: Any) -> Ensemble:
        """Reading the tables of categories takes seconds, so the last models are kept."""
        key = type(model), _link(model, 1), hashlib.sha256(model._serialize_model()).digest()
        _KEPT[key] = _KEPT.pop(key) if key in _KEPT else self._read(model)
        if len(_KEPT) > _MOST_KEPT:
            del _KEPT[next(iter(_KEPT))]
        return _KEPT[key]

    def _read(self, model: Any) -> Ensemble:
        others = [*model.get_text_feature_indices(), *model.get_embedding_feature_indices()]
        if names := ", ".join(model.feature_names_[n] for n in others):
            return Ensemble(
                refusal=RefusedError(
                    f"It takes {names} as text_features or embedding_features, which are not "
                    "converted.",
                    "Put a TfidfVectorizer in front of it, or give embeddings as plain columns.",
                )
            )
        found = dump_of(model)
        if unknown := _unknown(found):
            return Ensemble(refusal=unknown_content(unknown, "CatBoost 1.2.10"))
        info, categories = found["features_info"], None
        if "categorical_features" in info:
            categories = CategoryFeatures.of(info, counts_of(model))
        split = _splits(info, categories, len(model.feature_names_))

        def tables(scale: float) -> list[Tree]:
            trees = [_symmetric(tree, split, scale) for tree in found.get("oblivious_trees", ())]
            return trees + [_nested(tree, split, scale) for tree in found.get("trees", ())]

        scale, bias = found["scale_and_bias"]
        trees = tables(scale)
        base = np.array(bias or [0.0], float)
        loss, link = _loss(model), _link(model, trees[0].values.shape[1] if trees else len(base))
        return Ensemble(
            trees,
            [0] * len(trees),
            base,
            link=link or "identity",
            own_sum=lambda: OwnSum(trees if scale == 1 else tables(1), factor=scale, bias=base),
            is_multi_label=loss in _MULTI_LABEL,
            threshold=float(model.get_metadata().get("binclass_probability_threshold", 0.5)),
            refusal=None if link else unknown_objective(loss, "RMSE, Logloss or MultiClass"),
            category_features=categories,
        )


def _table(splits: Any, left: Any, right: Any, values: Any) -> Tree:
    features, borders, nan_left = np.transpose(splits)
    borders = borders.astype(np.float32).astype(float)
    return Tree(
        features.astype(int), borders, left, right, nan_left != 0, values, rounds_to_float32=True
    )


def _symmetric(found: dict[str, Any], split: _Split, scale: float) -> Tree:
    """All nodes of a level share a split. The last one gives the highest bit of a leaf's number."""
    levels = [split(entry) for entry in reversed(found["splits"] or ())]
    leaves = np.reshape(found["leaf_values"], (2 ** len(levels), -1)) * scale
    nodes = np.arange(2 * len(leaves) - 1)
    left = np.where(nodes < len(leaves) - 1, 2 * nodes + 1, -1)
    splits = np.repeat([*levels, (0, 0, False)], 2 ** np.arange(len(levels) + 1), axis=0)
    values = np.vstack([np.zeros_like(leaves[1:]), leaves])
    return _table(splits, left, np.where(left < 0, -1, left + 1), values)


def _nested(root: dict[str, Any], split: _Split, scale: float) -> Tree:
    nodes, firsts = [root], []
    for node in nodes:  # the list grows by each node's children
        firsts.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    left = np.array(firsts)
    leaves = np.array([np.atleast_1d(node["value"]) for node in nodes if "split" not in node])
    values = np.zeros((len(nodes), leaves.shape[1]))
    values[left < 0] = leaves * scale
    splits = [split(node["split"]) if "split" in node else (0, 0, False) for node in nodes]
    return _table(splits, left, np.where(left < 0, -1, left + 1), values)
