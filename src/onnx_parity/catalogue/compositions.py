"""Estimators inside estimators, as people really ship them."""

from collections.abc import Iterator
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from onnx_parity.catalogue.case import Case, GraphRules

_SCALE, _LOGISTIC = StandardScaler(), LogisticRegression()
_FOREST = RandomForestClassifier(4, max_depth=3)
_TREE = DecisionTreeClassifier(max_depth=3)


def _by_type(numbers: Any, strings: Any) -> ColumnTransformer:
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (strings, make_column_selector(dtype_exclude="number")),
    )


def _voting(**members: Any) -> VotingClassifier:
    return VotingClassifier(list(members.items()), voting="soft", flatten_transform=False)


_IMPUTED = make_pipeline(SimpleImputer(strategy="median"), _SCALE)
_ONE_HOT = OneHotEncoder(handle_unknown="ignore")
_ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
_BINS = KBinsDiscretizer(4, encode="onehot-dense")
_PARTLY = make_column_transformer((_SCALE, [0, 1]), ("drop", [2]), remainder="passthrough")

# variant: (estimator, problem)
_TABLE: dict[str, tuple[Any, str]] = {
    "nested": (make_pipeline(make_pipeline(_IMPUTED, PCA(3)), make_pipeline(_LOGISTIC)), "gaps"),
    "imputed-forest": (make_pipeline(SimpleImputer(), _FOREST), "gaps"),
    "scaled-tree": (make_pipeline(_SCALE, DecisionTreeRegressor(max_depth=4)), "regression"),
    "pca-boosting": (
        make_pipeline(PCA(3), GradientBoostingRegressor(n_estimators=4)),
        "regression",
    ),
    "scaled-margins": (make_pipeline(_SCALE, LinearSVC()), "multiclass"),
    "scaled-neighbours": (make_pipeline(MinMaxScaler(), KNeighborsClassifier()), "multiclass"),
    "polynomial-ridge": (make_pipeline(PolynomialFeatures(), _SCALE, Ridge()), "regression"),
    "binned-logistic": (make_pipeline(_SCALE, _BINS, _LOGISTIC), "binary"),
    "union": (make_pipeline(make_union(PCA(2), SelectKBest(k=2)), _LOGISTIC), "multiclass"),
    "cluster-features": (make_pipeline(KMeans(3), _LOGISTIC), "multiclass"),
    "passthrough-step": (Pipeline([("skip", "passthrough"), ("model", Ridge())]), "regression"),
    "partly-scaled": (make_pipeline(_PARTLY, _LOGISTIC), "multiclass"),
    "frame-selector": (_by_type(_IMPUTED, _ONE_HOT), "frame"),
    "frame-logistic": (make_pipeline(_by_type(_IMPUTED, _ONE_HOT), _LOGISTIC), "frame"),
    "frame-forest": (make_pipeline(_by_type(_IMPUTED, _ORDINAL), _FOREST), "frame"),
    "text-counts-tfidf": (make_pipeline(CountVectorizer(), TfidfTransformer(), _LOGISTIC), "text"),
    "text-svd": (make_pipeline(TfidfVectorizer(), TruncatedSVD(4), _LOGISTIC), "text"),
    "text-pipelines": (
        _voting(
            words=make_pipeline(TfidfVectorizer(), _LOGISTIC),
            pairs=make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), MultinomialNB()),
        ),
        "text",
    ),
    "voted-pipelines": (_voting(linear=make_pipeline(_SCALE, _LOGISTIC), tree=_TREE), "multiclass"),
    "stacked-pipelines": (
        StackingClassifier([("svm", make_pipeline(_SCALE, SVC())), ("forest", _FOREST)], cv=2),
        "multiclass",
    ),
    "stacked-under-tree": (
        StackingRegressor(
            [("linear", make_pipeline(_SCALE, Ridge()))], DecisionTreeRegressor(max_depth=3), cv=2
        ),
        "regression",
    ),
    "bagged-pipelines": (BaggingClassifier(make_pipeline(_SCALE, _LOGISTIC), 3), "binary"),
    "calibrated-pipeline": (
        CalibratedClassifierCV(make_pipeline(_SCALE, _LOGISTIC), cv=2),
        "binary",
    ),
    "scaled-calibrated": (make_pipeline(_SCALE, CalibratedClassifierCV(SVC(), cv=2)), "multiclass"),
    "searched-pipeline": (
        GridSearchCV(make_pipeline(_SCALE, _LOGISTIC), {"logisticregression__C": [0.1, 1]}, cv=2),
        "multiclass",
    ),
    "searched-regressor": (GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=2), "regression"),
    "scaled-search": (
        make_pipeline(_SCALE, GridSearchCV(_TREE, {"max_depth": [2, 3]}, cv=2)),
        "binary",
    ),
}

_GRAPHS = {
    "frame-logistic": GraphRules(
        has=("Imputer", "Scaler", "OneHotEncoder", "LinearClassifier", "ZipMap"),
        outputs=("output_label", "output_probability"),
    ),
    "searched-regressor": GraphRules(has=("LinearRegressor",), initializers=0),
}


def cases() -> Iterator[Case]:
    """Each is exported with skl2onnx's defaults, ZipMap included."""
    for variant, (estimator, problem) in _TABLE.items():
        case_id = f"sklearn/{type(estimator).__name__}/{variant}"
        yield Case(case_id, "compositions", estimator, problem, graph=_GRAPHS.get(variant))
