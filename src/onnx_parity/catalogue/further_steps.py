"""Steps that no stock converter takes, as `export` writes them."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from sklearn.decomposition import NMF, LatentDirichletAllocation, MiniBatchNMF
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel
from sklearn.linear_model import ARDRegression, BayesianRidge, LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from onnx_parity.catalogue.boosters import LISTED_AS
from onnx_parity.catalogue.case import Case, with_repairs

Make = Callable[[Any], Any]  # from a library's module to an unfitted model

_RECORDS, _FILLED, _GAPS = "customers/{}+records", "customers/{}+filled", "customers/{}+plain"
_PROCESS = functools.partial(GaussianProcessRegressor, optimizer=None, normalize_y=True)
_OF_SKLEARN: dict[str, tuple[str, Any]] = {
    "dictionaries/dense": (
        _RECORDS.format("binary"),
        make_pipeline(DictVectorizer(sparse=False), RandomForestClassifier(4, max_depth=4)),
    ),
    "dictionaries/sparse": (
        _RECORDS.format("regression"),
        make_pipeline(DictVectorizer(), Ridge()),
    ),
    "hashing/dictionaries": (
        _RECORDS.format("regression"),
        make_pipeline(FeatureHasher(32), Ridge()),
    ),
    "hashing/words": (
        "text",
        make_pipeline(
            HashingVectorizer(n_features=2**10, ngram_range=(1, 2), stop_words="english"),
            TfidfTransformer(),
            LogisticRegression(),
        ),
    ),
    "hashing/characters": (
        "text",
        make_pipeline(
            HashingVectorizer(
                n_features=2**9, analyzer="char_wb", ngram_range=(2, 4), alternate_sign=False
            ),
            MultinomialNB(),
        ),
    ),
    "topics/descent": ("counts", NMF(3)),
    "topics/updates": ("counts", NMF(3, solver="mu", beta_loss="kullback-leibler")),
    "topics/mini-batches": ("counts", MiniBatchNMF(3)),
    "topics/allocation": ("counts", LatentDirichletAllocation(3, max_iter=3)),
    "process-classifier": (
        "multiclass",
        make_pipeline(StandardScaler(), GaussianProcessClassifier(RBF(2.0), optimizer=None)),
    ),
}
_WITH_STD = {
    "smooth": _PROCESS(RBF(2.0) + WhiteKernel(0.1)),
    "rough": _PROCESS(Matern(nu=1.5) + 0.1 * DotProduct() + WhiteKernel(0.1)),
    "ridge": BayesianRidge(),
    "relevance": ARDRegression(),
}
_KINDS = ["Borders:TargetBorderCount=2", "Buckets", "BinarizedTargetMeanValue", "Counter"]


def _catboost(kind: str, **settings: Any) -> Make:
    usual: dict[str, Any] = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    usual |= {"random_state": 0}
    usual |= {"cat_features": ["town", "plan", "member", "tier"], "max_ctr_complexity": 3}
    return lambda cb: getattr(cb, f"CatBoost{kind}")(12, depth=4, **usual, **settings)


def _feature_engine(module: Any) -> Any:
    imputation, encoding, outliers, bins = (
        importlib.import_module(f"{module.__name__}.{name}")
        for name in ("imputation", "encoding", "outliers", "discretisation")
    )
    return make_pipeline(
        imputation.MeanMedianImputer(),
        imputation.CategoricalImputer(),
        outliers.Winsorizer(tail="both", fold=2, variables=["income"]),
        bins.EqualFrequencyDiscretiser(["age"], q=4),
        encoding.RareLabelEncoder(n_categories=3),
        encoding.MeanEncoder(unseen="encode"),
        Ridge(),
    )


def _encoder(name: str, **settings: Any) -> Make:
    return lambda ce: make_pipeline(
        getattr(ce, f"{name}Encoder")(**settings), RandomForestClassifier(4, max_depth=4)
    )


_SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
_OF_LIBRARIES: dict[str, dict[str, tuple[str, Make]]] = {
    "catboost": {
        "binary": (_FILLED.format("binary"), _catboost("Classifier")),
        "multiclass": (_FILLED.format("multiclass"), _catboost("Classifier")),
        "one-hot": (_FILLED.format("binary"), _catboost("Classifier", one_hot_max_size=50)),
        "each-statistic": (
            _FILLED.format("regression"),
            _catboost("Regressor", simple_ctr=_KINDS, combinations_ctr=_KINDS),
        ),
        "uncertainty": (
            _FILLED.format("regression"),
            _catboost("Regressor", loss_function="RMSEWithUncertainty"),
        ),
    },
    "lightgbm": {
        "linear-leaves": (
            "gaps-regression",
            lambda lgb: lgb.LGBMRegressor(linear_tree=True, verbose=-1, **_SMALL),
        ),
        "undeclared-categories": (
            "customers/binary+ordered",
            lambda lgb: lgb.LGBMClassifier(verbose=-1, **_SMALL),
        ),
    },
    "xgboost": {
        "gblinear": ("gaps", lambda xgb: xgb.XGBClassifier(booster="gblinear", n_jobs=1)),
        "vector-leaves": (
            "multi-output",
            lambda xgb: xgb.XGBRegressor(multi_strategy="multi_output_tree", **_SMALL),
        ),
        "dictionaries": (
            _RECORDS.format("regression"),
            lambda xgb: make_pipeline(DictVectorizer(), xgb.XGBRegressor(**_SMALL)),
        ),
    },
    "feature_engine": {"pipeline": (_GAPS.format("regression"), _feature_engine)},
    "category_encoders": {
        name.lower(): (_GAPS.format("binary"), _encoder(name))
        for name in ("Binary", "Count", "Hashing", "OneHot", "Target")
    },
}


def _made(library: str, make: Make) -> Any:
    """The library is imported only by the worker that builds one of its cases."""
    return make(importlib.import_module(library))


def cases() -> Iterator[Case]:
    def case(name: str, data: str, estimator: Any, **more: Any) -> Case:
        return Case(
            f"steps/{name}", "steps", estimator, data, "float64", convert=with_repairs, **more
        )

    for name, (data, estimator) in _OF_SKLEARN.items():
        steps = (type(step).__name__ for _, step in getattr(estimator, "steps", [("", estimator)]))
        main = next(step for step in steps if step != "StandardScaler")
        yield case(name, data, estimator, listed_as=main)
    for name, last in _WITH_STD.items():
        model, std = make_pipeline(StandardScaler(), last), {"return_std": True}
        yield case(f"std/{name}", "regression", model, options=std, listed_as=type(last).__name__)
    for library, variants in _OF_LIBRARIES.items():
        extra = library.replace("_", "-")
        lacks = None if importlib.util.find_spec(library) else extra
        for name, (data, make) in variants.items():
            made = functools.partial(_made, library, make)
            row = LISTED_AS.get(library, library)
            yield case(f"{extra}/{name}", data, made, lacks_extra=lacks, listed_as=row)
