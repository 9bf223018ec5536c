"""Decides what a call of a method of a library's estimator means in a trace."""

import copy
import dis
import inspect
import itertools
import types
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    LabelEncoder,
    MultiLabelBinarizer,
)
from sklearn.utils import validation

from onnx_parity.convert.inverses import inverse_of
from onnx_parity.convert.overrides import is_own_code, overridden_methods
from onnx_parity.convert.tracing import boosters, models, records
from onnx_parity.convert.tracing.masks import both, negated
from onnx_parity.convert.tracing.objects.base import refuse_unknown
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.objects.grids import runs_of, unpacked
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, function
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.reductions import side_by_side
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import NUMBERS, OBJECT, Cell, Kind, number_of
from onnx_parity.frameworks.boosting.libraries import Boosted, class_name
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.methods import call
from onnx_parity.frameworks.sklearn.parts import front_and_last, unwrapped
from onnx_parity.graph.values import DOUBLE

_ANSWERING = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


def ends_in_own_code(model: Any) -> bool:
    """Tell whether users' code makes the answer, so that it may be any object."""
    last = front_and_last(model)[1]
    return is_own_code(last) or isinstance(last, FunctionTransformer)


def asked(model: Any, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
    """Trace a library's method on a model."""
    trace = current()
    if "fit" in method.split("_"):
        refuse_unknown(method)
    if isinstance(model, FunctionTransformer):
        return _function_step(model, method, X)
    if ends_in_own_code(model):
        model = unwrapped(model)
        if isinstance(model, Pipeline):
            X = trace.call(model[:-1].transform, X) if len(model) > 1 else X
            model = model[-1]
        return trace.call(getattr(model, method), X, *arguments, **options)
    if isinstance(model, LabelEncoder):
        is_inverse = method == "inverse_transform"
        return (
            FUNCTIONS[np.take].run(model.classes_, X)
            if is_inverse
            else models.label_codes(model, X)
        )
    if method == "inverse_transform":
        return _inverse(model, X)
    if method == "predict_log_proba":
        return np.log(asked(model, "predict_proba", X))
    if isinstance(model, Boosted) and not arguments:
        return boosters.predicted(model, method, X, **options)
    if isinstance(model, MultiLabelBinarizer) and method == "transform":
        return records.binarized(model, X)
    if isinstance(model, records.VECTORIZERS) and method == "transform":
        return records.vectorized(model, X)
    if isinstance(model, Pipeline) and (end := records.steps_to_numbers(model)):
        X = trace.call(model[: end - 1].transform, X) if end > 1 else X
        X = trace.call(model[end - 1].transform, X)
        return asked(model[end:], method, X, *arguments, **options) if len(model) > end else X
    if method == "predict" and not arguments and options.keys() == {"return_std"}:
        means = models.called(model, method, model.predict, X)
        if not options["return_std"]:
            return means
        return means, models.called(model, "return_std", partial(call, "return_std", model), X)
    if method not in _ANSWERING or arguments or options:
        trace.refuse(
            f"calls `{method}` of a {class_name(model)} in a way that has no converter",
            f"These work, without options: {', '.join(_ANSWERING)}.",
        )
    return models.called(model, method, getattr(model, method), X)


def encoded_categories(encoder: Any, X: Any, y: Any = None) -> Any:
    if y is not None:
        current().refuse_use("of an encoder with a target", "Give it the rows alone.")
    return models.called(encoder, "transform", encoder.transform, X)


def _function_step(step: Any, method: str, X: Any) -> Any:
    is_inverse = method == "inverse_transform"
    change, options = (
        (step.inverse_func, step.inv_kw_args) if is_inverse else (step.func, step.kw_args)
    )
    X = checked(X, accept_sparse=step.accept_sparse) if step.validate else X
    found = X if change is None else current().call(change, X, **(options or {}))
    if step.feature_names_out and isinstance(found, Table) and not is_inverse:
        return found.closed().like(found.slots, step.get_feature_names_out())
    return found


def _inverse(step: Any, X: Any) -> Any:
    array = as_array(X)
    if isinstance(step, PCA | TruncatedSVD) and not getattr(step, "whiten", False):
        return array @ step.components_ + getattr(step, "mean_", 0)
    if array.slots.size != array.slots.shape[-1] or array.slots.ndim != 2:
        current().refuse_batch("gives a model an array whose rows are not the batch's rows")
    values = side_by_side(array.slots)[0]
    found = inverse_of(step, values.cast(DOUBLE), current().conversion).cast(values.dtype)
    return array.like(unpacked(Cell.of(Kind.FLOAT, found, found.dtype), found.width)[None])


@function(validation.check_array)
def checked(
    array: Any,
    accept_sparse: Any = False,
    *,
    dtype: Any = "numeric",
    copy: bool = False,
    **options: Any,
) -> Any:
    """As scikit-learn's `check_array`, which raises on NaN and infinity by default."""
    trace, found = current(), as_array(array)
    finite = options.get("ensure_all_finite", options.get("force_all_finite", True))
    if isinstance(dtype, list | tuple):
        dtype = None if found.dtype in dtype else dtype[0]
    if isinstance(dtype, str) and dtype == "numeric":
        dtype = float if found.dtype == OBJECT else None
    found = found if dtype is None else found.attribute("astype")(dtype, copy=False)
    for cell, _ in runs_of(found.slots.flat) if finite else ():
        if cell.has(Kind.FLOAT, Kind.INT):
            size = abs(number_of(cell).cast(DOUBLE))
            is_bad = size.equals(np.inf) if finite == "allow-nan" else negated(size < np.inf)
            trace.stop(
                both(found.rows.mask, cell.when(*NUMBERS), is_bad),
                ValueError("a value is NaN or infinite"),
            )
    return found.like(found.slots.copy()) if copy else found


def _validated(
    estimator: Any,
    /,
    X: Any,
    *,
    reset: bool = True,
    skip_check_array: bool = False,
    cast_to_ndarray: bool = True,
    **options: Any,
) -> Any:
    return X if skip_check_array or not cast_to_ndarray else checked(X, **options)


function(getattr(validation, "validate_data", None) or BaseEstimator._validate_data)(_validated)


def as_library_model(model: Any, function: Any) -> Any:
    """Return a copy in the library's class, or None if its `function` calls the user's methods."""
    base = next(cls for cls in type(model).__mro__ if not is_users(cls))
    key = (id(model), function)
    if key not in (memory := current().memory):
        overridden = overridden_methods(model)
        plain = copy.copy(model)
        plain.__class__ = base
        for name in overridden:
            vars(plain).pop(name, None)
        memory[key] = model, None if _reaches(base, function, set(overridden)) else plain
    return memory[key][1]


def _reaches(cls: type, function: Any, methods: set[str]) -> bool:
    """Tell whether a method of a class may call any of `methods` on the same object."""
    called, seen, waiting = set[str](), set[Any](), [plain_function(function)]
    members = [
        {name: plain_function(own) for name, own in vars(base).items()} for base in cls.__mro__
    ]
    while waiting:
        if not inspect.isfunction(own := waiting.pop()) or own in seen:
            continue
        seen.add(own)
        called |= (names := _attributes_of_self(own.__code__))
        waiting += [base.get(name) for name in names for base in members]
        if "super" in own.__code__.co_names:
            place = next((n for n, base in enumerate(members) if base.get(own.__name__) is own), -1)
            later = members[place + 1 :]
            waiting += [base.get(name) for name in own.__code__.co_names for base in later]
    return not methods.isdisjoint(called)


def plain_function(method: Any) -> Any:
    """Return the function behind a method, a property or scikit-learn's `available_if`."""
    inner = (getattr(method, name, None) for name in ("__func__", "fget", "fn"))
    return inspect.unwrap(next(filter(inspect.isfunction, inner), method))


def _attributes_of_self(code: types.CodeType) -> set[str]:
    found = {
        second.argval
        for first, second in itertools.pairwise(dis.get_instructions(code))
        if second.opname in ("LOAD_ATTR", "LOAD_METHOD") and first.argrepr.endswith("self")
    }
    inner = (own for own in code.co_consts if isinstance(own, types.CodeType))
    return found.union(*map(_attributes_of_self, inner))
