"""Lets skl2onnx convert a step, with our converters hooked in for the estimators inside it."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier

from onnx_parity.convert.contract import labels_of, tensor_output
from onnx_parity.convert.frame import IN_FLOAT64, Answer, Frame
from onnx_parity.convert.overrides import is_own_code, overridden_methods
from onnx_parity.convert.stock import allowed_options, has_converter
from onnx_parity.core.errors import RefusedError, describe
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.targets.onnxruntime import load
from onnx_parity.frameworks.boosting.libraries import class_name
from onnx_parity.frameworks.sklearn import private
from onnx_parity.frameworks.sklearn.outputs import main_roles
from onnx_parity.frameworks.sklearn.parts import library_parts, parts
from onnx_parity.graph.builder import OPSETS, Graph
from onnx_parity.graph.reading import all_graphs, all_nodes
from onnx_parity.graph.stops import with_stops
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, TEXT, Accuracy, Value, joined

Ask = Callable[[Any, Frame, str], Value]
_ML_OPSET = 3  # the newest that skl2onnx accepts; the next only adds attributes
_REPLACEMENTS = {"Isomap": "KernelPCA", "LocallyLinearEmbedding": "KernelPCA"}


class _MemberError(Exception):
    """Carries a refusal or a bug of ours through skl2onnx, so that it is not blamed for it."""


def stock_answers(estimator: Any, x: Frame, method: str, ask: Ask) -> dict[str, Answer]:
    """Convert in float64 where scikit-learn computes in it and skl2onnx can, else in float32."""
    _refuse_own_members(estimator)
    known = _as_library_class(estimator)
    wanted = {"zipmap": False, "raw_scores": method == "decision_function"}
    allowed = allowed_options(type(known)) if is_classifier(estimator) else {}
    options = {key: value for key, value in wanted.items() if key in allowed}
    failure = "It gets both text and numbers."
    for given in _inputs(estimator, x):
        try:
            model = _converted(_with_indices_as_labels(known), x, given, options, ask)
            load(model.SerializeToString(), TargetSpec(engine="onnxruntime"))
        except _MemberError as error:
            raise error.args[0] from None
        except Exception as error:  # skl2onnx, users' converters and onnxruntime raise any type
            is_unknown = type(error).__name__.startswith("Missing")
            failure = (
                "skl2onnx has no converter for it."
                if is_unknown
                else f"skl2onnx does not make a working graph of it: {describe(error, 200)}"
            )
            continue
        if method in (found := _inlined(estimator, model, given, options, x)):
            x.conversion.repairs.update([IN_FLOAT64] if given.dtype == DOUBLE else [])
            return found
        failure = f"skl2onnx does not convert its {method}."
    if x.conversion.converter_of(estimator):
        failure = f"Its {method} is left to skl2onnx. {failure}"
    raise RefusedError(failure, _fix(estimator))


def _as_library_class(estimator: Any) -> Any:
    """skl2onnx goes by the exact class, though a subclass may answer with its base's methods."""
    own = type(estimator)
    base = next((cls for cls in own.__mro__ if cls.__module__.startswith("sklearn.")), own)
    if has_converter(own) or not has_converter(base) or overridden_methods(estimator):
        return estimator
    known: Any = object.__new__(base)
    vars(known).update(vars(estimator))
    return known


def _refuse_own_members(estimator: Any) -> None:
    """skl2onnx would take a subclass for its base class, or know nothing of it."""
    for own in (part.estimator for part in library_parts(estimator)):
        if is_own_code(own):
            raise RefusedError(
                f"It holds a {class_name(own)}, whose code cannot be traced inside it.",
                "Export a function that calls its members, as in `np.mean([...], axis=0)`.",
            )


def _fix(estimator: Any) -> str:
    if other := _REPLACEMENTS.get(type(estimator).__name__):
        return f"Use {other} in its place."
    if type(estimator).__module__.startswith("sklearn."):
        return "Choose another setting or estimator for this step."
    return "Correct the converter that is registered for it, or leave that out."


def _inputs(estimator: Any, x: Frame) -> Iterator[Value]:
    if x.has_text:
        yield from [joined(x.blocks)] if all(block.dtype == TEXT for block in x.blocks) else []
        return
    # Naive Bayes subtracts large log-likelihoods, which leaves float32 few digits.
    if x.float_type == DOUBLE or isinstance(estimator, private.BaseNB):
        yield x.numbers(DOUBLE)
        yield x.numbers(FLOAT).at_most(Accuracy.FLOAT32)
    else:
        yield x.numbers()


def _with_indices_as_labels(estimator: Any) -> Any:
    classes = vars(estimator).get("classes_")
    if not is_classifier(estimator) or not isinstance(classes, np.ndarray):
        return estimator
    estimator = copy.copy(estimator)
    vars(estimator)["classes_"] = np.arange(len(classes))
    return estimator


def _converted(
    estimator: Any, x: Frame, given: Value, options: dict[str, bool], ask: Ask
) -> onnx.ModelProto:
    inner = [part.estimator for part in parts(estimator)][1:]
    classes = {type(m) for m in inner if x.conversion.converter_of(m) and not overridden_methods(m)}
    hook = functools.partial(_repaired_member, x, ask)
    model: onnx.ModelProto = private.import_skl2onnx().convert_sklearn(
        estimator,
        "step",
        initial_types=[("X", private.guess_tensor_type(given.dtype, [None, given.width]))],
        target_opset={"": OPSETS[""], "ai.onnx.ml": _ML_OPSET},
        options={id(estimator): options} if options else None,
        custom_conversion_functions=dict.fromkeys(classes - {type(estimator)}, hook),
    )
    return _with_ml_opset(model, OPSETS["ai.onnx.ml"])


def _with_ml_opset(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    for entry in (entry for entry in model.opset_import if entry.domain == "ai.onnx.ml"):
        entry.version = version
    return model


def _repaired_member(outer: Frame, ask: Ask, scope: Any, operator: Any, container: Any) -> None:
    """The converter that skl2onnx calls for a member of an ensemble, such as a bagged tree."""
    from skl2onnx.common.data_types import guess_numpy_type
    from skl2onnx.helpers.integration import add_onnx_graph

    member, graph = operator.raw_operator, Graph()
    given = Value(
        graph, "X", np.dtype(guess_numpy_type(operator.inputs[0].type)), member.n_features_in_
    )
    options = container.get_options(member, fail=False) or {}
    x, outputs = Frame.of(given, outer), []
    for role in main_roles(member, options):
        try:
            value = ask(member, x, role.method)
        except Exception as error:
            raise _MemberError(error) from error
        if role.method == "predict" and is_classifier(member):
            value = labels_of(value, member.classes_).reshaped(-1).cast(INT)
        elif role.method == "decision_function" and value.width == 1 and is_classifier(member):
            value = joined([-value, value], given.dtype)
        else:
            value = value.cast(given.dtype)
        value = with_stops(value)
        outputs.append((value.name, _declared(role.method, value)))
    model = graph.as_model("member", [_declared("X", given)], outputs)
    add_onnx_graph(scope, operator, container, _with_ml_opset(model, _ML_OPSET))


def _declared(name: str, value: Value) -> onnx.ValueInfoProto:
    return onnx.helper.make_value_info(name, tensor_output(name, value).declared)


def _inlined(
    estimator: Any, model: onnx.ModelProto, given: Value, options: dict[str, bool], x: Frame
) -> dict[str, Answer]:
    accuracy = Accuracy.FLOAT32 if given.dtype == FLOAT or _has_float32(model) else Accuracy.FLOAT64
    types = [output.type.tensor_type.elem_type for output in model.graph.output]
    names, found = given.graph.inline(model, [given.name]), dict[str, Answer]()
    for role, name, element in zip(main_roles(estimator, options), names, types, strict=False):
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element))
        with np.errstate(all="ignore"), contextlib.suppress(AttributeError):
            width = int(np.prod(getattr(estimator, role.method)(copy.deepcopy(x.sample)).shape[1:]))
            value = Value(given.graph, name, dtype, width)
            value = value.at_most(max(accuracy, given.accuracy)) if dtype.kind == "f" else value
            if role.method == "decision_function" and width == 1 and is_classifier(estimator):
                value = value.reshaped(0, -1).op("Gather", value.constant([-1], INT), axis=1)
            found[role.method] = value.reshaped(-1, width)
    return found


def _has_float32(model: onnx.ModelProto) -> bool:
    single = onnx.TensorProto.FLOAT
    return any(t.data_type == single for g in all_graphs(model) for t in g.initializer) or any(
        a.floats or (a.name == "to" and a.i == single) or a.name == "nodes_modes"
        for node in all_nodes(model)
        for a in node.attribute
    )
