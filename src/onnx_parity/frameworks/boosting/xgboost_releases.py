"""What XGBoost's files hold, and which releases read them alike.

XGBoost loads a file of a newer release without an error, and drops the fields that it lacks.
"""

import json
import re
import struct
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from onnx_parity.frameworks.boosting import ubjson
from onnx_parity.frameworks.boosting.known_fields import train_again, unknown_field, unknown_to_us
from onnx_parity.frameworks.other_releases import OtherRelease

Release = tuple[int, ...]

OLDEST, NEWEST = (1, 5), (3, 5)  # the releases whose differences are listed here
NEWEST_NAME = "XGBoost 3.5"
SORTS_QUANTILES = (3, 4)
SQUASHES_LOGITS = (3, 5)  # `predict_proba` of `binary:logitraw` is no longer the margin
_LAST_FOR_OLD_FORMATS = (3, 0, 5)
_BINARY = re.compile(rb"(?:binf)?(.{136}).\0{7}(\w+:\w+).\0{7}(?:gbtree|dart|gblinear)", re.DOTALL)
_SETTINGS = {
    "aft_loss_param": "aft_loss_distribution aft_loss_distribution_scale",
    "expectile_loss_param": "expectile_alpha",
    "lambda_rank_param": "fix_list_weight num_pairsample",
    "lambdarank_param": "lambdarank_bias_norm lambdarank_normalization lambdarank_pair_method "
    "lambdarank_num_pair_per_sample lambdarank_score_normalization lambdarank_unbiased "
    "ndcg_exp_gain",
    "poisson_regression_param": "max_delta_step",
    "pseudo_huber_param": "huber_slope",
    "quantile_loss_param": "quantile_alpha",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "tweedie_regression_param": "tweedie_variance_power",
}
_FIELDS = {
    "": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param "
    "objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": " ".join(["name", "ti+", "tj-", *_SETTINGS]),  # the two are biases of a ranker
    **_SETTINGS,
    "gradient_booster": "name model gbtree weight_drop",
    "gbtree": "name model",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop "
    "boosted_rounds weights",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "trees": "base_weights categories categories_nodes categories_segments categories_sizes "
    "default_left id leaf_weights left_children loss_changes parents right_children "
    "split_conditions split_indices split_type sum_hessian tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}


def release_of(text: str) -> Release:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def is_binary(head: bytes) -> bool:
    """Tell whether a file has the format that was the default before XGBoost 2.1."""
    return _BINARY.match(head) is not None


def forest_of(dump: Mapping[str, Any]) -> Any:
    kind = dump["learner"]["gradient_booster"]
    return kind.get("gbtree", kind)["model"]


def has_vector_leaves(dump: Mapping[str, Any]) -> bool:
    trees = forest_of(dump).get("trees", ())
    return any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees)


def has_several_quantiles(dump: Mapping[str, Any]) -> bool:
    learner = dump["learner"]
    is_quantile = learner["objective"]["name"] == "reg:quantileerror"
    return bool(is_quantile and learner["learner_model_param"]["num_target"] != "1")


def unknown_content_of(dump: Mapping[str, Any]) -> str | None:
    if field := unknown_field(dump, _FIELDS):
        return field
    kind = dump["learner"]["gradient_booster"]
    for name in (kind["name"], kind.get("gbtree", kind)["name"]):
        if name not in ("gbtree", "dart", "gblinear"):
            return f"the booster {name}"
    for tree in forest_of(dump).get("trees", ()):
        if others := set(np.asarray(tree.get("split_type", ())).tolist()) - {0, 1}:
            return f"splits of the kind {min(others)}"
    return None


def other_release(
    saved: bytes, running: Release, objectives: Collection[str]
) -> OtherRelease | None:
    """Say why `running` must not load a file, or a pickle's state. Raises if that is damaged."""
    if binary := _BINARY.match(saved):
        release = struct.unpack_from("<II", binary[1], 20)
        return _of_old_format("a binary file", release, binary[2].decode(), running)
    if saved.startswith(b"CONFIG-offset:"):  # a pickle of 1.0 to 1.2
        return _of_old_format("a pickle", (1,), "", running)
    is_text = re.match(rb'\s*\{\s*"', saved) is not None
    whole = json.loads(saved.decode(errors="replace")) if is_text else ubjson.loads(saved)
    dump = whole.get("Model", whole)
    release = tuple(map(int, dump["version"]))
    if is_text and dump is not whole:  # a pickle of 1.3 to 1.5
        return _of_old_format("a pickle", release, dump["learner"]["objective"]["name"], running)
    about = f"It was saved by XGBoost {_name(release)}, and this is {_name(running)}."
    is_same = release[:2] == running[:2]
    if release < OLDEST and not is_same:
        reason = f"{about} Releases before {_name(OLDEST)} are not known, so choose one to trust."
        return _needing(_LAST_FOR_OLD_FORMATS, reason, is_doubt=True)
    if unknown := unknown_content_of(dump):
        if release[:2] > running[:2]:
            return _needing(release, f"{about} {unknown_to_us(unknown)}")
        if is_same and running[:2] > NEWEST:  # XGBoost reads it, and the converter refuses it
            return None
        return OtherRelease("xgboost", f"{unknown_to_us(unknown)} {train_again(NEWEST_NAME)}", None)
    if is_same:
        return None
    is_raw = dump is not whole and dump["learner"]["objective"]["name"] == "binary:logitraw"
    if is_raw and (release < SQUASHES_LOGITS) != (running < SQUASHES_LOGITS):  # of a pickle
        return _needing(release, f"{about} The two differ in the probabilities of binary:logitraw.")
    if part := _read_otherwise(dump, release, running, objectives):
        return _needing(release, f"{about} The two differ in {part}.")
    if max(release, running)[:2] > NEWEST:
        reason = f"{about} It is not known whether the two answer alike."
        return _needing(release, reason, is_doubt=running > release)
    return None


def _read_otherwise(
    dump: Mapping[str, Any], release: Release, running: Release, objectives: Collection[str]
) -> str | None:
    """Name the part of a model that the running release reads otherwise than its own."""
    kind, forest = dump["learner"]["gradient_booster"], forest_of(dump)
    objective = dump["learner"]["objective"]["name"]
    categories = forest.get("cats", {}).get("enc", ())
    # The first release that reads each part as this file holds it.
    needed = {
        "the base score": (3, 1) if release >= (3, 1) else (),
        "the weights of dropout (dart)": (3, 4)
        if len(forest.get("weight_drop", ()))
        else (3, 3)
        if len(kind.get("weight_drop", ())) and kind["name"] != "dart"
        else (),
        "the names of categories": (3, 5) if any("utf8_bytes" in own for own in categories) else (),
    }
    if part := next((part for part, first in needed.items() if running < first), None):
        return part
    if has_several_quantiles(dump) and (release < SORTS_QUANTILES) != (running < SORTS_QUANTILES):
        return "the order of quantiles"
    if has_vector_leaves(dump):
        return "leaves that hold vectors"
    return None if objective in objectives else f"the objective {objective}"


def _of_old_format(
    what: str, release: Release, objective: str, running: Release
) -> OtherRelease | None:
    """XGBoost 3.1 dropped these formats, and 2.1 to 3.0 cannot read an older reg:gamma."""
    is_old_gamma = objective == "reg:gamma" and release < (2, 1)
    if running < ((2, 1) if is_old_gamma else (3, 1)):
        return None
    reason = f"It is {what} of XGBoost {_name(release)}, which {_name(running)} cannot read."
    return _needing((2, 0, 3) if is_old_gamma else _LAST_FOR_OLD_FORMATS, reason)


def _name(release: Release) -> str:
    return ".".join(map(str, release))


def _needing(release: Release, reason: str, is_doubt: bool = False) -> OtherRelease:
    """`xgboost-cpu` is the build without CUDA, for the systems and releases that have one."""
    has_small = sys.platform in ("linux", "win32") and (2, 1, 1) <= release < (3, 5)
    requirement = f"xgboost{'-cpu' if has_small else ''}=={_name(release)}"
    return OtherRelease("xgboost", reason, requirement, is_doubt)
