"""CatBoost, read from its JSON format."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.boosting import ensemble as links
from onnx_parity.frameworks.boosting.ensemble import Ensemble, Link, unknown_objective
from onnx_parity.frameworks.boosting.framework import Boosting, Facts
from onnx_parity.frameworks.boosting.libraries import imported
from onnx_parity.inputs.trees import Tree

_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")
_PROBABILITIES: dict[str, Link] = {
    **dict.fromkeys(
        ("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll", *_MULTI_LABEL), links.sigmoid
    ),
    "MultiClass": links.softmax,
}
_LOGS = ("Poisson", "Tweedie")
_Split = Callable[[dict[str, Any]], tuple[int, float, bool]]  # its column, border and way for NaN


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


def _is(model: Any, kind: str) -> bool:
    return isinstance(model, getattr(imported("catboost", "catboost"), f"CatBoost{kind}"))


class CatBoost(Boosting):
    library = mlflow_flavor = "catboost"

    @classmethod
    def is_own_file(cls, head: bytes) -> bool:
        return head.startswith(b"CBM1")

    @classmethod
    def open(cls, module: Any, path: Path) -> Any:
        loss = _loss(model := module.CatBoost().load_model(str(path)))
        return module.CatBoostRegressor().load_model(str(path)) if loss in _LOGS else model

    @classmethod
    def facts(cls, model: Any) -> Facts:
        names, classes = model.feature_names_, None
        if _is(model, "Classifier") or _loss(model) in _PROBABILITIES:
            classes = model.classes_ if len(model.classes_) else np.arange(2)
        return Facts(
            len(names), None if names == list(map(str, range(len(names)))) else names, classes
        )

    @classmethod
    def answer(cls, model: Any, method: str, rows: Any) -> Any:
        if _is(model, "Classifier") or _loss(model) in _PROBABILITIES:
            return model.predict(
                rows, prediction_type="Class" if method == "predict" else "Probability"
            )
        return model.predict(rows)

    @classmethod
    def ensemble(cls, model: Any) -> Ensemble:
        others = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]
        if others := [
            model.feature_names_[n] for n in (*others, *model.get_embedding_feature_indices())
        ]:
            return Ensemble(
                refusal=RefusedError(
                    f"It keeps category statistics or text features for {', '.join(others)}, "
                    "under hashes that ONNX cannot compute.",
                    "Encode those columns with TargetEncoder or OneHotEncoder in a pipeline, and "
                    "leave out cat_features.",
                )
            )
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
            model.save_model(path := Path(folder, "model.json"), format="json")
            found = json.loads(path.read_bytes())
        columns = {f["feature_index"]: f for f in found["features_info"]["float_features"]}

        def split(entry: dict[str, Any]) -> tuple[int, float, bool]:
            column = columns[entry["float_feature_index"]]
            return (
                column["flat_feature_index"],
                entry["border"],
                column["nan_value_treatment"] != "AsTrue",
            )

        scale, bias = found["scale_and_bias"]
        trees = [_symmetric(tree, split, scale) for tree in found.get("oblivious_trees", ())]
        trees += [_nested(tree, split, scale) for tree in found.get("trees", ())]
        link: Link = links.identity
        loss, is_refused = _loss(model), False
        if _is(model, "Regressor"):  # what `predict` gives depends on how the model was made
            gives = model._get_default_prediction_type()
            link = links.exponent if gives == "Exponent" else link
            is_refused = gives not in ("Exponent", "RawFormulaVal")
        link = _PROBABILITIES.get(loss, link)
        return Ensemble(
            trees,
            [0] * len(trees),
            np.array(bias or [0.0], float),
            link,
            is_multi_label=loss in _MULTI_LABEL,
            threshold=float(model.get_metadata().get("binclass_probability_threshold", 0.5)),
            refusal=unknown_objective(loss, "RMSE") if is_refused else None,
        )

    @classmethod
    def stock(cls, model: Any, width: int) -> onnx.ModelProto:
        found: onnx.ModelProto = imported("catboost.utils", "catboost").convert_to_onnx_object(
            model
        )
        return found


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


FRAMEWORK = CatBoost
