"""The table from class to converter. docs/architecture.md shows how to add one.

The first line that fits counts, so a subclass with a converter of its own stands above its base.
skl2onnx converts what no line fits, and each method that a converter leaves out.
"""

import importlib.util
from typing import Any

from sklearn import (
    calibration,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    isotonic,
    kernel_approximation,
    kernel_ridge,
    linear_model,
    multiclass,
    multioutput,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    random_projection,
    svm,
    tree,
)
from sklearn.feature_extraction import text

from onnx_parity.convert.frame import Converter
from onnx_parity.convert.steps import (
    boosting,
    composition,
    curves,
    encoders,
    ensembles,
    functions,
    imputers,
    kernels,
    linear,
    neighbours,
    probabilities,
    scaling,
    trees,
    vectorizers,
)
from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.frameworks.sklearn import private


def _if_present(module: str, name: str) -> tuple[type, ...]:
    """Return a class that the oldest supported scikit-learn lacks, as `isinstance` takes it."""
    found = importlib.util.find_spec(module := f"sklearn.{module}")
    cls = found and getattr(importlib.import_module(module), name, None)
    return (cls,) if cls else ()


_TUNED = _if_present("model_selection", "TunedThresholdClassifierCV")
_FIXED = _if_present("model_selection", "FixedThresholdClassifier")

CONVERTERS: list[tuple[Any, Converter]] = [
    # Steps that hold other steps
    (pipeline.Pipeline, composition.pipeline),
    (pipeline.FeatureUnion, composition.branches),
    (compose.ColumnTransformer, composition.branches),
    (feature_selection.SelectorMixin, composition.feature_selector),
    (private.BaseSearchCV, composition.parameter_search),
    (_if_present("frozen", "FrozenEstimator"), composition.frozen_estimator),
    (compose.TransformedTargetRegressor, functions.transformed_target),
    (calibration.CalibratedClassifierCV, probabilities.calibrated_classifier),
    (_TUNED + _FIXED, probabilities.threshold_classifier),
    (multiclass.OneVsRestClassifier, ensembles.one_vs_rest),
    (multiclass.OneVsOneClassifier, ensembles.one_vs_one),
    (ensemble.VotingClassifier | ensemble.VotingRegressor, ensembles.voting),
    (ensemble.StackingClassifier | ensemble.StackingRegressor, ensembles.stacking),
    (multioutput.MultiOutputClassifier | multioutput.MultiOutputRegressor, ensembles.multi_output),
    # Missing values, categories and text
    (impute.SimpleImputer, imputers.simple_imputer),
    (impute.KNNImputer, imputers.knn_imputer),
    (private.IterativeImputer, imputers.iterative_imputer),
    (impute.MissingIndicator, imputers.missing_indicator),
    (preprocessing.OneHotEncoder, encoders.one_hot_encoder),
    (preprocessing.OrdinalEncoder | preprocessing.TargetEncoder, encoders.number_encoder),
    (preprocessing.LabelEncoder, encoders.label_encoder),
    (preprocessing.LabelBinarizer, encoders.label_binarizer),
    (text.CountVectorizer, vectorizers.text_vectorizer),
    (text.TfidfTransformer, vectorizers.tfidf_transformer),
    # Transformers of numbers
    (preprocessing.FunctionTransformer, functions.function_transformer),
    (preprocessing.StandardScaler, scaling.standard_scaler),
    (preprocessing.RobustScaler, scaling.robust_scaler),
    (preprocessing.MinMaxScaler, scaling.min_max_scaler),
    (preprocessing.MaxAbsScaler, scaling.max_abs_scaler),
    (preprocessing.Normalizer, scaling.row_normalizer),
    (preprocessing.Binarizer, scaling.threshold_binarizer),
    (preprocessing.PowerTransformer, curves.power_transformer),
    (preprocessing.QuantileTransformer, curves.quantile_transformer),
    (preprocessing.KBinsDiscretizer, curves.bins_discretizer),
    (preprocessing.PolynomialFeatures, curves.polynomial_features),
    (preprocessing.SplineTransformer, curves.spline_transformer),
    (isotonic.IsotonicRegression, probabilities.isotonic_regression),
    (decomposition.PCA | decomposition.IncrementalPCA, linear.principal_components),
    (decomposition.FactorAnalysis | decomposition.FastICA, linear.affine_transformer),
    (decomposition.SparsePCA | random_projection.SparseRandomProjection, linear.affine_transformer),
    (decomposition.KernelPCA, kernels.kernel_pca),
    (kernel_approximation.Nystroem, kernels.nystroem),
    (kernel_approximation.RBFSampler, kernels.rbf_sampler),
    # Trees
    (Boosted, boosting.booster),
    (tree.DecisionTreeRegressor | private.ForestRegressor, trees.tree_regressor),
    (tree.DecisionTreeClassifier | private.ForestClassifier, trees.tree_classifier),
    (ensemble.GradientBoostingClassifier, trees.gradient_boosting),
    (ensemble.GradientBoostingRegressor, trees.gradient_boosting),
    (ensemble.HistGradientBoostingClassifier, trees.histogram_boosting),
    (ensemble.HistGradientBoostingRegressor, trees.histogram_boosting),
    (ensemble.IsolationForest, trees.isolation_forest),
    (ensemble.RandomTreesEmbedding, trees.trees_embedding),
    # Linear and Gaussian models
    (linear_model.LogisticRegression | svm.LinearSVC, linear.linear_classifier),
    (private.BaseSGDClassifier | private.RidgeClassifierMixin, linear.linear_classifier),
    (discriminant_analysis.LinearDiscriminantAnalysis, linear.linear_classifier),
    (discriminant_analysis.QuadraticDiscriminantAnalysis, linear.quadratic_discriminant),
    (private.BaseMixture, linear.gaussian_mixture),
    (neural_network.MLPRegressor, linear.poisson_network),
    # Kernels and neighbours
    (svm.SVC | svm.NuSVC, kernels.svm_classifier),
    (svm.SVR | svm.NuSVR | svm.OneClassSVM, kernels.svm_regressor),
    (kernel_ridge.KernelRidge, kernels.kernel_ridge),
    (neighbors.KNeighborsClassifier | neighbors.KNeighborsRegressor, neighbours.k_neighbours),
    (neighbors.RadiusNeighborsClassifier, neighbours.radius_neighbours),
    (neighbors.RadiusNeighborsRegressor, neighbours.radius_neighbours),
    (neighbors.NearestNeighbors | neighbors.KNeighborsTransformer, neighbours.neighbour_search),
    (neighbors.LocalOutlierFactor, neighbours.neighbour_search),
]


def converter_of(estimator: Any) -> Converter | None:
    return next((convert for cls, convert in CONVERTERS if isinstance(estimator, cls)), None)
