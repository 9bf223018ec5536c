"""Pipelines on a table of mixed columns, as `export` converts them: written out, and generated."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model
from sklearn import preprocessing as pre
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from onnx_parity.catalogue.case import Case, with_repairs
from onnx_parity.catalogue.customers import CATEGORIES, NUMBERS, PROBLEMS, customers

GENERATED = 200
_FRESH_ROWS = 200
_SMALL = {"n_estimators": 3, "max_depth": 3}
_LOGISTIC, _RIDGE = linear_model.LogisticRegression(), linear_model.Ridge()
_ONE_HOT = pre.OneHotEncoder(handle_unknown="ignore")
_RARE = pre.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=8)
_ORDINAL = pre.OrdinalEncoder(
    handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
)
_TARGET = pre.TargetEncoder(cv=KFold())  # its default folds are shuffled without a seed
_SCALED = make_pipeline(SimpleImputer(strategy="median"), pre.StandardScaler())

# What the generator draws from. None leaves a step out.
_IMPUTERS = [
    SimpleImputer(),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="constant", fill_value=1),
]
_FUNCTIONS = [None, None, pre.FunctionTransformer(np.log1p), pre.FunctionTransformer(np.sqrt)]
_SCALERS = [
    pre.StandardScaler(),
    pre.RobustScaler(),
    pre.MinMaxScaler(clip=True),
    pre.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
    make_pipeline(pre.StandardScaler(), pre.PowerTransformer()),
    make_pipeline(pre.StandardScaler(), pre.PolynomialFeatures()),
    make_pipeline(pre.StandardScaler(), PCA(3)),
    pre.SplineTransformer(n_knots=3),
]
_TEXT_IMPUTERS = [None, SimpleImputer(strategy="most_frequent"), SimpleImputer(strategy="constant")]
_ENCODERS = [
    _ONE_HOT,
    _RARE,
    _ORDINAL,
    _TARGET,
    pre.OneHotEncoder(handle_unknown="ignore", drop="first"),
]
_VECTORIZERS = [
    *["drop"] * 6,
    TfidfVectorizer(sublinear_tf=True),
    CountVectorizer(ngram_range=(1, 2), stop_words="english", max_features=30),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), max_features=30, strip_accents="ascii"),
]
_SELECTORS = [None, None, VarianceThreshold(0.01)]
_CLASSIFIERS = [
    _LOGISTIC,
    LinearSVC(),
    SVC(),
    GaussianNB(var_smoothing=1e-2),
    KNeighborsClassifier(weights="distance"),
    MLPClassifier((6,), max_iter=20),
    DecisionTreeClassifier(max_depth=5),
    ensemble.RandomForestClassifier(**_SMALL),
    ensemble.GradientBoostingClassifier(**_SMALL),
    ensemble.HistGradientBoostingClassifier(max_iter=4),
    ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=3), 3),
    OneVsRestClassifier(_LOGISTIC),
    ensemble.VotingClassifier(
        [("a", _LOGISTIC), ("b", DecisionTreeClassifier(max_depth=3))], voting="soft"
    ),
]
_REGRESSORS = [
    _RIDGE,
    SVR(),
    linear_model.GammaRegressor(),
    KNeighborsRegressor(weights="distance"),
    ensemble.ExtraTreesRegressor(**_SMALL),
    ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4),
    ensemble.StackingRegressor(
        [("a", _RIDGE), ("b", DecisionTreeRegressor(max_depth=3))], _RIDGE, cv=2
    ),
]


def _table(numbers: Any, categories: Any, *rest: Any, text: Any = "drop") -> Any:
    branches = [(numbers, NUMBERS), (categories, CATEGORIES), (text, "note")]
    steps = [step for step in rest if step is not None]
    return make_pipeline(make_column_transformer(*branches, sparse_threshold=0), *steps)


def _written() -> Iterator[tuple[str, str, Any]]:
    filled = make_pipeline(SimpleImputer(strategy="most_frequent"), _ONE_HOT)
    textbook = _table(_SCALED, filled, _LOGISTIC)
    yield "logistic", "binary", textbook
    yield "forest", "multiclass", _table(_SCALED, filled, ensemble.RandomForestClassifier(**_SMALL))
    yield (
        "forest-on-gaps",
        "regression",
        _table(pre.StandardScaler(), _ORDINAL, ensemble.RandomForestRegressor(**_SMALL)),
    )
    boosting = ensemble.HistGradientBoostingRegressor(
        loss="gamma", max_iter=5, categorical_features=CATEGORIES, min_samples_leaf=5
    )
    kept = make_column_transformer(
        ("passthrough", NUMBERS + CATEGORIES), verbose_feature_names_out=False
    )
    yield (
        "native-categories",
        "regression",
        make_pipeline(kept.set_output(transform="pandas"), boosting),
    )
    yield (
        "target-encoded",
        "regression",
        _table(_SCALED, _TARGET, ensemble.GradientBoostingRegressor(**_SMALL)),
    )
    yield (
        "rare-categories",
        "regression",
        _table(_SCALED, _RARE, SelectKBest(f_regression, k=8), _RIDGE),
    )
    yield (
        "log-target",
        "regression",
        TransformedTargetRegressor(
            _table(_SCALED, _ONE_HOT, _RIDGE), func=np.log1p, inverse_func=np.expm1
        ),
    )
    yield (
        "with-text",
        "binary",
        _table(_SCALED, _ONE_HOT, _LOGISTIC, text=TfidfVectorizer(ngram_range=(1, 2))),
    )
    yield "calibrated", "multiclass", CalibratedClassifierCV(textbook, method="isotonic", cv=2)
    yield "tuned-threshold", "binary", TunedThresholdClassifierCV(textbook, cv=2)
    yield "searched", "binary", GridSearchCV(textbook, {"logisticregression__C": [0.1, 1]}, cv=2)


def generated(number: int) -> tuple[str, Any]:
    """Return a problem and a pipeline for it. The number alone decides, so that ids stay stable."""
    rng = np.random.default_rng(number)

    def drawn(*tables: list[Any]) -> list[Any]:
        steps = [table[rng.integers(len(table))] for table in tables]
        return [step for step in steps if step is not None]

    problem = PROBLEMS[number % len(PROBLEMS)]
    pipeline = _table(
        make_pipeline(*drawn(_IMPUTERS, _FUNCTIONS, _SCALERS)),
        make_pipeline(*drawn(_TEXT_IMPUTERS, _ENCODERS)),
        *drawn(_SELECTORS, _REGRESSORS if problem == "regression" else _CLASSIFIERS),
        text=drawn(_VECTORIZERS)[0],
    )
    if rng.random() < 0.75:
        return problem, pipeline
    if is_classifier(pipeline):
        return problem, CalibratedClassifierCV(
            pipeline, method=drawn(["sigmoid", "isotonic"])[0], cv=2, ensemble=False
        )
    return problem, TransformedTargetRegressor(pipeline, func=np.sqrt, inverse_func=np.square)


def _fresh_rows(seed: int) -> Any:
    return customers(_FRESH_ROWS, seed + 2)


def cases() -> Iterator[Case]:
    case = functools.partial(Case, convert=with_repairs, fresh_rows=_fresh_rows)
    for name, problem, estimator in _written():
        yield case(f"pipelines/{name}", "pipelines", estimator, f"customers/{problem}")
    for number in range(GENERATED):
        problem, estimator = generated(number)
        yield case(f"generated/{number:03}", "generated", estimator, f"customers/{problem}")
