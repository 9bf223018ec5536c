"""Names the faults of the stock export that a step of ours avoids, for reports and metadata.

The names decide nothing, and a new converter needs none. If one is also the name of an expectation,
the catalogue runs that fault's cases in repaired form too.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from onnx_parity.convert.frame import IN_FLOAT64, TRACED, Frame
from onnx_parity.frameworks.sklearn import private
from onnx_parity.frameworks.sklearn.parts import (
    category_encoder,
    children,
    own_code_of,
    parts_of_type,
    sklearn_classes,
)
from onnx_parity.graph.values import DOUBLE
from onnx_parity.inputs.columns import is_missing

Condition = Callable[[Any, Frame], Any]

# Each of these stands for some classes of scikit-learn, and their subclasses.
_TREES = "BaseDecisionTree ForestClassifier ForestRegressor"
_BOOSTING, _HISTOGRAM = "BaseGradientBoosting", "BaseHistGradientBoosting"
_VOTING = "KNeighborsClassifier KNeighborsRegressor"
_SEARCHING = "NearestNeighbors KNeighborsTransformer LocalOutlierFactor"
_LINEAR = "LinearModel BaseSGDRegressor _GeneralizedLinearRegressor"
_LDA, _WORDS = "LinearDiscriminantAnalysis", "CountVectorizer"
_STOCK_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cityblock", "minkowski", "cosine")


def _always(step: Any, x: Frame) -> bool:
    return True


def _in_float64(step: Any, x: Frame) -> bool:
    return bool(x.float_type == DOUBLE)


def _has_unusual_step(pipeline: Any, x: Frame) -> bool:
    steps = [step.estimator for step in children(pipeline)[:-1]]
    return any(not hasattr(step, "transform") or hasattr(step, "predict") for step in steps)


def _ends_in_margins(pipeline: Any, x: Frame) -> bool:
    return hasattr(pipeline, "classes_") and not hasattr(pipeline, "predict_proba")


def _has_infrequent(encoder: Any, x: Frame) -> bool:
    return encoder._infrequent_enabled or encoder.handle_unknown in ("infrequent_if_exist", "warn")


def _has_missing(encoder: Any, x: Frame) -> bool:
    return any(is_missing(categories).any() for categories in encoder.categories_)


def _has_ngrams(vectorizer: Any, x: Frame) -> bool:
    return bool(vectorizer.analyzer == "word" and vectorizer.ngram_range[1] > 1)


def _gives_frame(step: Any, x: Frame) -> bool:
    return isinstance(step.transform(x.sample), pd.DataFrame)


def _gets_float_codes(encoder: Any, x: Frame) -> bool:
    return any(block.dtype.kind in "fb" for block in x.blocks)


def _stacks_margins(model: Any, x: Frame) -> bool:
    return any(method != "predict_proba" for method in model.stack_method_)


# For each name: the classes that the fault strikes, and when.
REPAIRS: list[tuple[str, str, Condition]] = [
    ("boosted-trees", "Boosted", _always),
    ("boosting-category-sets", _HISTOGRAM, lambda e, _: e.is_categorical_ is not None),
    ("boosting-link-ignored", _HISTOGRAM, lambda e, _: isinstance(e._loss.link, private.LogLink)),
    ("boosting-zero-init", _BOOSTING, lambda e, _: e.init_ == "zero"),
    ("calibrated-pipeline", "CalibratedClassifierCV", lambda e, _: parts_of_type(e, Pipeline)),
    ("character-ngram-spaces", _WORDS, lambda e, _: e.analyzer in ("char", "char_wb")),
    ("dictionaries", "DictVectorizer", _always),
    ("empty-columns", "SimpleImputer", lambda e, _: is_missing(e.statistics_).any()),
    ("exact-scaling", "StandardScaler RobustScaler MinMaxScaler MaxAbsScaler", _always),
    ("exact-scaling", "PolynomialFeatures", _always),
    ("exact-thresholds", f"KBinsDiscretizer {_BOOSTING} {_HISTOGRAM}", _always),
    (IN_FLOAT64, f"SVC NuSVC {_VOTING}", _always),
    (
        IN_FLOAT64,
        f"BaseSGDClassifier LogisticRegression PCA IncrementalPCA {_SEARCHING}",
        _in_float64,
    ),
    (IN_FLOAT64, "MultinomialNB ComplementNB BernoulliNB", _always),
    (IN_FLOAT64, f"{_LINEAR} BaseMultilayerPerceptron TruncatedSVD", _in_float64),
    ("float64-mixed-types", "PolynomialFeatures BaseMixture", _in_float64),
    ("float64-no-kernel", "SimpleImputer Binarizer SVR NuSVR OneClassSVM", _in_float64),
    ("float64-trees", f"{_TREES} {_BOOSTING} {_HISTOGRAM}", _in_float64),
    ("gaussian-processes", "GaussianProcessRegressor GaussianProcessClassifier", _always),
    ("hashing", "HashingVectorizer FeatureHasher", _always),
    ("imputer-indicator", "MissingIndicator", _always),
    ("imputer-indicator", "SimpleImputer KNNImputer", lambda e, _: e.add_indicator),
    ("infrequent-categories", "OneHotEncoder", _has_infrequent),
    ("input-type-refused", "LinearSVC _RidgeClassifierMixin", _in_float64),
    ("isotonic-calibration", "CalibratedClassifierCV", lambda e, _: e.method == "isotonic"),
    ("isotonic-calibration", "IsotonicRegression", _always),
    ("iterative-imputer", "IterativeImputer", _always),
    ("kernel-methods", "KernelRidge Nystroem RBFSampler", _always),
    ("knn-imputer-empty-row", "KNNImputer", _always),
    ("label-binarizer-unseen", "LabelBinarizer", lambda e, _: len(e.classes_) == 2),
    ("lda-two-classes", _LDA, lambda e, _: len(e.classes_) == 2),
    ("max-abs-clip", "MaxAbsScaler", lambda e, _: getattr(e, "clip", False)),
    ("missing-category", "OneHotEncoder OrdinalEncoder TargetEncoder", _has_missing),
    ("missing-marker", "SimpleImputer", lambda e, _: not pd.isna(e.missing_values)),
    ("mixed-columns", "ColumnTransformer", lambda _, x: x.has_text),
    ("modified-huber-labels", "BaseSGDClassifier", lambda e, _: e.loss == "modified_huber"),
    ("multi-output-tree-probabilities", "DecisionTreeClassifier", lambda e, _: e.n_outputs_ > 1),
    ("nearest-neighbours-radius", "NearestNeighbors", _always),
    ("neighbours-distance-weights", f"KNNImputer {_VOTING}", lambda e, _: e.weights == "distance"),
    ("neighbours-metrics", f"{_VOTING} {_SEARCHING}", lambda e, _: e.metric not in _STOCK_METRICS),
    ("normalizer-max", "Normalizer", lambda e, _: e.norm == "max"),
    ("numpy-functions", "FunctionTransformer", lambda e, _: e.func and not own_code_of(e)),
    ("one-hot-float-codes", "OneHotEncoder", _gets_float_codes),
    ("one-vs-one-labels", "OneVsOneClassifier", _always),
    ("one-vs-rest-margins", "OneVsRestClassifier", lambda e, _: not hasattr(e, "predict_proba")),
    ("ordinal-infrequent", "OrdinalEncoder", _has_infrequent),
    ("pipeline-steps", "Pipeline", _has_unusual_step),
    ("pipeline-without-probabilities", "Pipeline", _ends_in_margins),
    ("power-transformer-nan", "PowerTransformer", _always),
    ("projections", "FactorAnalysis FastICA SparsePCA SparseRandomProjection", _always),
    ("projections", _LDA, lambda e, _: len(e.classes_) > 2),
    ("qda-label-shape", "QuadraticDiscriminantAnalysis", _always),
    ("quantiles", "QuantileTransformer", _always),
    ("radius-neighbours-index", "RadiusNeighborsClassifier RadiusNeighborsRegressor", _always),
    ("raw-categories", "OneHotEncoder OrdinalEncoder LabelEncoder LabelBinarizer", _always),
    ("set-output", "ColumnTransformer", _gives_frame),
    ("special-capitals", _WORDS, lambda e, _: e.lowercase),
    ("splines", "SplineTransformer", _always),
    ("stacking-method", "StackingClassifier", _stacks_margins),
    ("stop-words-in-ngrams", _WORDS, lambda e, x: _has_ngrams(e, x) and e.stop_words),
    ("strip-accents", _WORDS, lambda e, _: e.strip_accents),
    ("sublinear-tf", "TfidfTransformer TfidfVectorizer", lambda e, _: e.sublinear_tf),
    ("target-encoder", "TargetEncoder", _always),
    ("text-imputer", "SimpleImputer", lambda _, x: x.has_text),
    ("tokenizer-non-ascii", _WORDS, lambda e, _: e.analyzer != "char"),
    ("tokenizer-short-words", _WORDS, _has_ngrams),
    ("topics", "NMF MiniBatchNMF LatentDirichletAllocation", _always),
    (TRACED, "FunctionTransformer", lambda e, _: own_code_of(e)),
    ("transformed-target", "TransformedTargetRegressor", _always),
    ("tree-categories", _TREES, lambda e, _: category_encoder(e)),
    ("tree-nan-routing", f"{_TREES} IsolationForest RandomTreesEmbedding", _always),
    ("tuned-threshold", "TunedThresholdClassifierCV FixedThresholdClassifier", _always),
    ("unknown-settings", "CalibratedClassifierCV", lambda e, _: e.method == "temperature"),
    ("unknown-settings", "MLPRegressor", lambda e, _: e.out_activation_ == "exp"),
    ("voting-weights-list", "_BaseVoting", lambda e, _: isinstance(e.weights, list | tuple)),
    ("zero-row-norm", "KernelPCA Normalizer TfidfTransformer", _always),
    ("zero-row-norm", _SEARCHING, lambda e, _: e.metric == "cosine"),
]


def repair_names() -> set[str]:
    return {name for name, _, _ in REPAIRS}


def repairs_of(step: Any, x: Frame) -> Iterator[str]:
    """Yield the names for a step that one of our converters has taken."""
    classes = sklearn_classes(step)
    for name, struck, applies in REPAIRS:
        if not classes.isdisjoint(struck.split()) and applies(step, x):
            yield name
