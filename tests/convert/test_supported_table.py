"""docs/supported.md is true: one model of each class is converted, or refused, as it says."""

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import supported
import xgboost
from feature_engine.imputation import DropMissingData
from feature_engine.outliers import OutlierTrimmer
from feature_engine.text import TextFeatures
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from supported import Group

from onnx_parity.convert import dispatch
from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError, UsageError
from onnx_parity.frameworks.rows import first_rows
from onnx_parity.frameworks.sources import source_of

pytestmark = pytest.mark.filterwarnings("ignore")

CLASSES = {
    f"{cls.__module__.partition('.')[0]}.{cls.__name__}": cls
    for members in supported.classes().values()
    for cls in members
}
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.1, 0.9, (60, 3))
LABELS = (X[:, 0] + X[:, 1] > 1) * 1
AMOUNTS = X @ [1.0, 2.0, 3.0] + RANDOM.random(60)
WORDS = RANDOM.choice(["red", "green", "blue"], (60, 2))
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "colour": WORDS[:, 0]})
GAPS = TABLE.mask(RANDOM.random(TABLE.shape) < 0.1)
DATES = pd.DataFrame({"start": pd.date_range("2024", periods=60), "end": pd.Timestamp("2025")})
CLASSIFIER, REGRESSOR = LogisticRegression(), Ridge()
TREE = DecisionTreeClassifier(max_depth=2)


def by_class(table):
    return {name: value for names, value in table.items() for name in names.split()}


# What a class needs to be made at all, or to fit on these rows.
SETTINGS = by_class({
    "Pipeline": {"steps": [("scale", StandardScaler()), ("model", CLASSIFIER)]},
    "FeatureUnion": {"transformer_list": [("scale", StandardScaler())]},
    "ColumnTransformer": {"transformers": [("scale", StandardScaler(), [0, 1])]},
    "StackingClassifier VotingClassifier": {"estimators": [("a", CLASSIFIER), ("b", TREE)]},
    "StackingRegressor VotingRegressor": {"estimators": [("a", REGRESSOR)]},
    """ClassifierChain FixedThresholdClassifier MultiOutputClassifier OneVsOneClassifier
    OneVsRestClassifier OutputCodeClassifier RFE RFECV SelectFromModel SelfTrainingClassifier
    SequentialFeatureSelector TunedThresholdClassifierCV ProbeFeatureSelection
    RecursiveFeatureAddition RecursiveFeatureElimination SelectByShuffling
    SelectBySingleFeaturePerformance""": {"estimator": CLASSIFIER},
    "MultiOutputRegressor RegressorChain": {"estimator": REGRESSOR},
    "FrozenEstimator": {"estimator": LogisticRegression().fit(X, LABELS)},
    "GridSearchCV HalvingGridSearchCV": {"estimator": REGRESSOR, "param_grid": {"alpha": [1]}},
    "RandomizedSearchCV HalvingRandomSearchCV": {
        "estimator": REGRESSOR, "param_distributions": {"alpha": [1]},
    },
    "GaussianRandomProjection SparseRandomProjection": {"n_components": 2},
    "LocalOutlierFactor": {"novelty": True},
    "DropMissingData": {"missing_only": False},
    "SparseCoder": {"dictionary": X[:3]},
    "FeatureHasher HashingVectorizer": {"n_features": 16},
    "SelectKBest": {"k": 2},
    "SelectPercentile": {"percentile": 50},
    "GenericUnivariateSelect": {"param": 50},
    "CatBoostClassifier CatBoostRegressor CatBoostRanker": {
        "iterations": 3, "verbose": 0, "allow_writing_files": False,
    },
    "CatBoost": {"params": {"iterations": 3, "verbose": 0, "allow_writing_files": False}},
    "LGBMModel": {"objective": "regression"},
    "ArbitraryDiscretiser": {"binning_dict": {"a": [0, 0.5, 1]}},
    "ArbitraryOutlierCapper": {"max_capping_dict": {"a": 0.5}},
    "DatetimeSubtraction": {"variables": "end", "reference": "start"},
    "DecisionTreeDiscretiser DecisionTreeEncoder DecisionTreeFeatures": {"regression": False},
    "DropFeatures": {"features_to_drop": ["a"]},
    "GeoDistanceFeatures": {"lat1": "a", "lon1": "b", "lat2": "b", "lon2": "a"},
    "MathFeatures": {"variables": ["a", "b"], "func": "sum"},
    "RelativeFeatures": {"variables": ["a"], "reference": ["b"], "func": ["sub"]},
    "SklearnTransformerWrapper": {"transformer": StandardScaler()},
    "TextFeatures": {"variables": ["colour"], "features": ["word_count"]},
})  # fmt: skip
# These only save time, in each class that has them.
SMALL = {"n_estimators": 3, "cv": 2, "random_state": 0}
ROWS = by_class({
    "CountVectorizer HashingVectorizer TfidfVectorizer": [" ".join(row) for row in WORDS],
    "DictVectorizer FeatureHasher": TABLE.to_dict("records"),
    "Pipeline": X,
    "IsotonicRegression": X[:, 0],
    "KernelCenterer": X @ X.T,
    "CategoricalNB": np.floor(X * 3),
    "LabelBinarizer LabelEncoder": WORDS[:, 0],
    "MultiLabelBinarizer": WORDS.tolist(),
    "IterativeImputer KNNImputer MissingIndicator SimpleImputer": GAPS[["a", "b"]],
    """AddMissingIndicator ArbitraryNumberImputer CategoricalImputer EndTailImputer
    MeanMedianImputer RandomSampleImputer""": GAPS,
    "DatetimeFeatures DatetimeOrdinal DatetimeSubtraction": DATES,
})  # fmt: skip
SEVERAL_TARGETS = ("MultiTask", "MultiOutput", "ClassifierChain", "RegressorChain", "CCA", "PLS")


def fitted(cls):
    """Return a small fitted model of this class, and its rows."""
    name, package = cls.__name__, cls.__module__.partition(".")[0]
    rows = ROWS.get(name, TABLE if package in ("category_encoders", "feature_engine") else X)
    if cls is xgboost.Booster:
        return xgboost.train({}, xgboost.DMatrix(X, AMOUNTS), 3), X
    if cls is lightgbm.Booster:
        return lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, AMOUNTS), 3), X
    model = cls(**SETTINGS.get(name, {}))
    vars(model).update({key: value for key, value in SMALL.items() if key in vars(model)})
    if name in ("LabelBinarizer", "LabelEncoder", "MultiLabelBinarizer"):
        return model.fit(rows), rows
    if "Ranker" in name:
        groups = {"group_id": [0] * 60} if cls is catboost.CatBoostRanker else {"group": [60]}
        return model.fit(rows, LABELS, **groups), rows
    takes_labels = is_classifier(model) or name == "Pipeline" or not hasattr(model, "predict")
    target = LABELS if takes_labels or name in ("RFE", "RFECV") else AMOUNTS
    if name.startswith(SEVERAL_TARGETS):
        target = np.column_stack([target, target[::-1]])
    return model.fit(rows, pd.Series(target) if package == "feature_engine" else target), rows


def converted(model, rows):
    source = source_of(model)
    return exact_file(source, first_rows(source, rows)).model().SerializeToString()


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_is_in_its_group(name, monkeypatch):
    model, rows = fitted(CLASSES[name])
    left_to_skl2onnx, stock_answers = [], dispatch.stock_answers

    def recorded(estimator, *arguments):
        left_to_skl2onnx.append(estimator)
        return stock_answers(estimator, *arguments)

    monkeypatch.setattr(dispatch, "stock_answers", recorded)
    try:
        file = converted(model, rows)
    except (RefusedError, UsageError) as refusal:
        assert supported.group_of(CLASSES[name]) is Group.REFUSED, refusal
        return
    onnxruntime.InferenceSession(file)
    is_stock = any(own is model for own in left_to_skl2onnx)
    assert supported.group_of(CLASSES[name]) is (Group.SKL2ONNX if is_stock else Group.OWN)


WITHOUT_THE_CONDITION = {
    "DropMissingData": (DropMissingData(), GAPS),
    "LocalOutlierFactor": (LocalOutlierFactor(), X),
    "OutlierTrimmer": (OutlierTrimmer(), TABLE.assign(a=[*X[1:, 0], 100])),
    "TextFeatures": (TextFeatures(["colour"]), TABLE),
}


@pytest.mark.parametrize("name", supported.CONDITIONS)
def test_each_condition_is_needed(name):
    model, rows = WITHOUT_THE_CONDITION[name]
    with pytest.raises(RefusedError):
        converted(model.fit(rows), rows)
