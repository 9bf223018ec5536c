"""Works out which method each output of an export stands for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import onnx
from sklearn.base import ClassifierMixin, ClusterMixin, is_classifier, is_outlier_detector
from sklearn.feature_selection import SelectorMixin
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, NuSVC

from onnx_parity.frameworks.base import Binding, Role
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.parts import children, front_and_last, last_part

# Outputs that a converter option adds under a name of their own. The others go by position,
# which is all that `final_types` keeps.
_BY_NAME = {
    "class_labels": "classes_",
    "decision_leaf": "apply",
    "decision_path": "decision_path",
    "score_samples": "score_samples",
}
_BY_OPTION = {**_BY_NAME, "output_class_labels": "classes_"}


def bind(estimator: Any, model: onnx.ModelProto, options: Mapping[str, Any]) -> Binding:
    """Return the roles that the outputs have under the converter's `options`."""
    names = [output.name for output in model.graph.output]
    roles = {name: Role(_BY_NAME[stem]) for name in names if (stem := _stem(name)) in _BY_NAME}
    asked = [method for option, method in _BY_OPTION.items() if options.get(option)]
    lacking = [method for method in asked if Role(method) not in roles.values()]
    rest = [name for name in names if name not in roles]
    expected = [
        replace(role, indexed=bool(options.get("nocl"))) for role in main_roles(estimator, options)
    ]
    if options.get("zipmap") == "columns" and len(expected) == 2 and len(rest) > 2:
        expected[1:] = [replace(expected[1], column=n) for n in range(len(estimator.classes_))]
    if (
        len(expected) > 1
        and rest
        and hasattr(estimator, "classes_")
        and _holds_scores(model, rest[0])
        and not rest[0].startswith("label")  # labels can be floats, such as 0.0 and 1.0
    ):  # it is the labels that lack
        lacking.append(expected.pop(0).method)
    roles |= dict(zip(rest, expected, strict=False))
    lacking += [role.method for role in expected[len(rest) :]]
    return Binding(roles, rest[len(expected) :], lacking)


def _holds_scores(model: onnx.ModelProto, name: str) -> bool:
    declared = next(output.type for output in model.graph.output if output.name == name)
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    return declared.HasField("sequence_type") or declared.tensor_type.elem_type in floats


def _stem(name: str) -> str:
    return name.rstrip("0123456789")  # skl2onnx numbers a name that is taken


def is_of_type(estimator: Any, kind: Literal["classifier", "outlier_detector"]) -> bool:
    """As scikit-learn's own tests, which raise for an estimator without `BaseEstimator`."""
    try:
        return bool((is_classifier if kind == "classifier" else is_outlier_detector)(estimator))
    except AttributeError:
        last = front_and_last(estimator)[1]
        by_class = "classifier" if isinstance(last, ClassifierMixin) else None
        return bool(getattr(last, "_estimator_type", by_class) == kind)


def ends_in_code(estimator: Any) -> bool:
    """Tell whether users' code makes the answer, or some columns that reach the end unchanged."""
    front, last = front_and_last(estimator)
    if is_users(last) or isinstance(last, FunctionTransformer):
        return True
    inside = [step.estimator for step in children(last)]
    before = [step.estimator for step in front] if inside else []
    return any(map(ends_in_code, [*inside, *before]))


def main_roles(estimator: Any, options: Mapping[str, Any]) -> list[Role]:
    last = last_part(estimator).estimator
    if isinstance(last, SelectorMixin):  # RFE can predict too, but only its transform is exported
        return [Role("transform")]
    if not hasattr(estimator, "predict"):
        if hasattr(estimator, "transform"):
            return [Role("transform with NaN for zero" if options.get("nan") else "transform")]
        return [Role("kneighbors indices"), Role("kneighbors distances")]
    if is_of_type(last, "classifier"):
        return [Role("predict"), *_scores(estimator, last, bool(options.get("raw_scores")))]
    if is_of_type(last, "outlier_detector"):
        return [Role("predict"), Role("decision_function")]
    if isinstance(last, ClusterMixin):
        return [Role("predict"), Role("transform")]
    if hasattr(estimator, "predict_proba"):
        return [Role("predict"), Role("predict_proba")]
    return [
        Role("predict"),
        *(Role(key) for key in ("return_std", "return_cov") if options.get(key)),
    ]


def _scores(estimator: Any, last: Any, raw: bool) -> list[Role]:
    """Without probabilities, the output named "probabilities" holds margins."""
    has_margins = hasattr(estimator, "decision_function")
    if hasattr(estimator, "predict_proba") and not (raw and has_margins):
        return [Role("predict_proba")]
    opposed = isinstance(last, SVC | NuSVC) and not raw
    total = float(isinstance(last, OneVsOneClassifier))
    return [Role("decision_function", opposed=opposed, total=total)] if has_margins else []
