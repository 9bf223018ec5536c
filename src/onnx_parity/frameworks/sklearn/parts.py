"""The one walk over a model: the fitted estimators inside it, and the input that each gets."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.boosting.libraries import Boosted, library_of
from onnx_parity.frameworks.code.calls import InputOf
from onnx_parity.frameworks.code.contents import ANSWERING, contents_of, is_library_model
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn import private
from onnx_parity.inputs.structure import View, then

Held = Callable[[Any, View], list[Any]]  # from a step of users' code and its view, to its models


@dataclass(frozen=True)
class Part:
    estimator: Any
    view: View


@dataclass(frozen=True)
class Child:
    """A step of a pipeline, or a branch of a `ColumnTransformer` or a `FeatureUnion`."""

    name: str
    estimator: Any  # or a word such as "passthrough"
    columns: Any = None  # as a `ColumnTransformer` names them; other children get every column
    indices: Sequence[int] = ()  # of those columns


def children(estimator: Any) -> list[Child]:
    """Return the steps or branches that take part in an answer, in order."""
    if isinstance(estimator, Pipeline):
        return [Child(*step) for step in estimator.steps]
    if isinstance(estimator, FeatureUnion):
        return [Child(name, own) for name, own in estimator.transformer_list if own != "drop"]
    if not isinstance(estimator, ColumnTransformer):
        return []
    indices = estimator._transformer_to_input_indices
    branches = (Child(n, own, columns, indices[n]) for n, own, columns in estimator.transformers_)
    return [branch for branch in branches if branch.estimator != "drop" and len(branch.indices)]


def unwrapped(estimator: Any) -> Any:
    """Return the estimator that a search has found, or any other estimator itself."""
    while hasattr(estimator, "best_estimator_"):
        estimator = estimator.best_estimator_
    return estimator


def front_and_last(estimator: Any) -> tuple[list[Child], Any]:
    """Return the steps in front, and the estimator that answers, behind pipelines and searches."""
    front: list[Child] = []
    while isinstance(estimator := unwrapped(estimator), Pipeline):
        *steps, last = children(estimator)
        if not hasattr(last.estimator, "fit"):
            break
        front, estimator = front + steps, last.estimator
    return front, estimator


def same_rows(rows: Any, /) -> Any:
    return rows


def _through(view: View, step: Any) -> View:
    if own_code_of(step) is not None:  # it may write into its rows
        view = then(view, copy.deepcopy)
    return then(view, asking_a_model()(step.transform))


def selected(rows: Any, columns: Any) -> Any:
    """Select columns as a `ColumnTransformer` does."""
    if scipy.sparse.issparse(rows):
        rows = rows.tocsr()
    elif isinstance(rows, list):
        rows = np.array(rows, object)
    return private.safe_indexing(rows, columns, axis=1)


def _selecting(view: View, columns: Any) -> View:
    return then(view, functools.partial(selected, columns=columns))


def own_code_of(step: Any) -> Any:
    """Return the user's code that a step is or wraps, or None. Steps inside it do not count."""
    if isinstance(step, Served) or is_users(step):
        return step
    if isinstance(step, FunctionTransformer) and contents_of(step.func).functions:
        return functools.partial(step.func, **(step.kw_args or {}))
    if isinstance(step, CountVectorizer | HashingVectorizer):
        settings = [step.analyzer, step.preprocessor, step.strip_accents, step.tokenizer]
        functions = list(filter(callable, settings))
        return functions if contents_of(functions).functions else None
    return None


def methods_of(step: Any) -> list[View]:
    """Return the ways to ask a step."""
    if isinstance(step, Served):
        return [step]
    return [getattr(step, name) for name in ANSWERING if hasattr(step, name)]


def _all_held(step: Any, view: View) -> list[Any]:
    return contents_of(own_code_of(step)).models


def parts(estimator: Any, view: View = same_rows, held: Held = _all_held) -> Iterator[Part]:
    """Yield `estimator` and all that it uses to answer. Parts with one input share one view.

    Behind users' code are the models that `held` names. The view of such a one runs the code. It
    gives `SomeRows` if only some rows reach the model, and refuses the rows if none does.
    """
    return _parts(estimator, view, held, ())


def library_parts(estimator: Any) -> Iterator[Part]:
    """As `parts`, without the models that users' code holds."""
    return parts(estimator, held=lambda step, view: [])


def has_own_code(model: Any) -> bool:
    return any(own_code_of(part.estimator) is not None for part in library_parts(model))


def held_models(model: Any) -> list[Any]:
    """Return the libraries' estimators that users' code in a model can name, called or not."""
    own = (part for part in parts(model) if own_code_of(part.estimator) is not None)
    found = (inner for part in own for inner in _all_held(part.estimator, part.view))
    return list({id(inner): inner for inner in found if _is_fitted(inner)}.values())


def _is_fitted(model: Any) -> bool:
    """Users' estimators often keep an unfitted template beside their fitted copies of it."""
    try:
        with asking_a_model():
            if isinstance(model, Boosted):
                library, own = library_of(model)
                library.facts(own)
            elif isinstance(model, Pipeline):
                steps = [step.estimator for step in children(model)]
                return all(map(_is_fitted, filter(is_library_model, steps)))
            elif not isinstance(model, FunctionTransformer):
                check_is_fitted(model)
    except RowsRefusedError:
        return False
    return True


def _parts(estimator: Any, view: View, held: Held, above: tuple[Any, ...]) -> Iterator[Part]:
    """`above` are the models around it, which a function in it may name as globals."""
    inner = functools.partial(_parts, held=held, above=(*above, estimator))
    if own_code_of(estimator) is None:
        yield from _of_library(estimator, view, inner)
        return
    methods = methods_of(estimator)
    if is_users(estimator) and is_library_model(estimator):  # it calls `super()`
        yield from _of_library(estimator, then(view, InputOf(estimator, methods)), inner)
    else:
        yield Part(estimator, view)
    for model in held(estimator, view):
        if not any(model is own for own in (*above, estimator)) and _is_fitted(model):
            yield from inner(model, then(view, InputOf(model, methods)))


def _of_library(
    estimator: Any, view: View, parts: Callable[[Any, View], Iterator[Part]]
) -> Iterator[Part]:
    if isinstance(estimator, BaseEstimator | Boosted):
        yield Part(estimator, view)
    if not isinstance(estimator, BaseEstimator) or isinstance(estimator, Boosted):
        return
    if steps := children(estimator):
        for step in steps:
            own = view if step.columns is None else _selecting(view, step.columns)
            yield from parts(step.estimator, own)
            if isinstance(estimator, Pipeline) and hasattr(step.estimator, "transform"):
                view = _through(view, step.estimator)
    elif isinstance(estimator, RFE):
        yield from parts(estimator.estimator_, _through(view, estimator))
    elif hasattr(estimator, "estimators_features_"):
        for member, columns in zip(
            estimator.estimators_, estimator.estimators_features_, strict=True
        ):
            # An isolation forest draws a permutation of all columns, and then ignores it.
            is_whole = len(columns) == estimator.n_features_in_ and hasattr(estimator, "offset_")
            yield from parts(member, view if is_whole else _selecting(view, columns))
    elif not isinstance(estimator, SelectorMixin):
        encoded = with_codes(estimator, view)
        for member in members(estimator):
            yield from parts(member, encoded)
        if hasattr(estimator, "final_estimator_"):
            yield from parts(estimator.final_estimator_, _through(view, estimator))


def category_encoder(estimator: Any) -> Any:
    """Return the encoder of a tree model with `categorical_features`, or None.

    The trees of a forest have none, since the forest encodes for them.
    """
    if getattr(estimator, "is_categorical_", None) is None or estimator._preprocessor is None:
        return None
    return children(estimator._preprocessor)[0].estimator


def with_codes(estimator: Any, view: View) -> View:
    """Return the view of what a model's trees see, in which its categories are codes."""
    if category_encoder(estimator) is None:
        return view
    return then(view, asking_a_model()(functools.partial(estimator._preprocess_X, reset=False)))


def own_categories(estimator: Any) -> list[list[Any] | None]:
    """Return the categories that an estimator has for each feature, and None for a number."""
    if type(estimator).__name__ in ("LabelEncoder", "LabelBinarizer"):
        return [estimator.classes_.tolist()]
    if (encoder := category_encoder(estimator)) is None:
        return [values.tolist() for values in getattr(estimator, "categories_", [])]
    learnt = iter(encoder.categories_)
    return [[*next(learnt).tolist(), np.nan] if own else None for own in estimator.is_categorical_]


def members(estimator: Any) -> list[Any]:
    state = vars(estimator)
    if "calibrated_classifiers_" in state:
        return [calibrated.estimator for calibrated in state["calibrated_classifiers_"]]
    if "estimators_" in state:  # an ensemble's `estimator_` is only its unfitted template
        found = state["estimators_"]
        return list(found.ravel() if isinstance(found, np.ndarray) else found)
    if type(estimator).__name__ == "FrozenEstimator":
        return [estimator.estimator]
    return [
        member
        for name, member in state.items()
        if name.endswith("_")
        and name != "final_estimator_"
        and isinstance(member, BaseEstimator | Boosted)
    ]


def parts_of_type(estimator: Any, kind: Any) -> list[Any]:
    return [part.estimator for part in parts(estimator) if isinstance(part.estimator, kind)]


def last_part(estimator: Any) -> Part:
    front, last = front_and_last(estimator)
    transformers = (step.estimator for step in front if hasattr(step.estimator, "transform"))
    return Part(last, functools.reduce(_through, transformers, same_rows))


def sklearn_classes(estimator: Any) -> set[str]:
    """Return the names of scikit-learn's classes that an estimator is an instance of.

    A model of a boosting library has the one name "Boosted".
    """
    if isinstance(estimator, Boosted):
        return {"Boosted"}
    return {c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("sklearn.")}
