"""The table from class to converter. docs/architecture.md shows how to add one.

A key names classes of scikit-learn, and covers their subclasses. The first line that fits counts.
Users' own classes are traced. skl2onnx converts the rest, and each method that a converter leaves
out.
"""

from typing import Any

from onnx_parity.convert.frame import Converter
from onnx_parity.convert.overrides import is_category_encoder, is_own_code
from onnx_parity.convert.steps import (
    boosting,
    category_tables,
    composition,
    curves,
    dictionaries,
    encoders,
    ensembles,
    gaussian_processes,
    hashing,
    imputers,
    kernels,
    linear,
    neighbours,
    networks,
    own_code,
    probabilities,
    scaling,
    topics,
    trees,
    vectorizers,
)
from onnx_parity.frameworks.sklearn.parts import sklearn_classes

CONVERTERS: dict[str, Converter] = {
    # Steps that hold other steps
    "Pipeline": composition.pipeline,
    "FeatureUnion ColumnTransformer": composition.branches,
    "SelectorMixin": composition.feature_selector,
    "BaseSearchCV": composition.parameter_search,
    "FrozenEstimator": composition.frozen_estimator,
    "TransformedTargetRegressor": composition.transformed_target,
    "CalibratedClassifierCV": probabilities.calibrated_classifier,
    "TunedThresholdClassifierCV FixedThresholdClassifier": probabilities.threshold_classifier,
    "OneVsRestClassifier": ensembles.one_vs_rest,
    "OneVsOneClassifier": ensembles.one_vs_one,
    "VotingClassifier VotingRegressor": ensembles.voting,
    "StackingClassifier StackingRegressor": ensembles.stacking,
    "AdaBoostClassifier": ensembles.ada_boost,
    "MultiOutputClassifier MultiOutputRegressor": ensembles.multi_output,
    # Missing values, categories and text
    "SimpleImputer": imputers.simple_imputer,
    "KNNImputer": imputers.knn_imputer,
    "IterativeImputer": imputers.iterative_imputer,
    "MissingIndicator": imputers.missing_indicator,
    "OneHotEncoder": encoders.one_hot_encoder,
    "OrdinalEncoder TargetEncoder": encoders.number_encoder,
    "LabelEncoder": encoders.label_encoder,
    "LabelBinarizer": encoders.label_binarizer,
    "CountVectorizer": vectorizers.text_vectorizer,
    "HashingVectorizer": hashing.hashing_vectorizer,
    "FeatureHasher": hashing.feature_hasher,
    "DictVectorizer": dictionaries.dict_vectorizer,
    "TfidfTransformer": vectorizers.tfidf_transformer,
    # Transformers of numbers
    "FunctionTransformer": own_code.function_transformer,
    "StandardScaler": scaling.standard_scaler,
    "RobustScaler": scaling.robust_scaler,
    "MinMaxScaler": scaling.min_max_scaler,
    "MaxAbsScaler": scaling.max_abs_scaler,
    "Normalizer": scaling.row_normalizer,
    "Binarizer": scaling.threshold_binarizer,
    "PowerTransformer": curves.power_transformer,
    "QuantileTransformer": curves.quantile_transformer,
    "KBinsDiscretizer": curves.bins_discretizer,
    "PolynomialFeatures": curves.polynomial_features,
    "SplineTransformer": curves.spline_transformer,
    "IsotonicRegression": probabilities.isotonic_regression,
    "PCA IncrementalPCA": linear.principal_components,
    "FactorAnalysis FastICA SparsePCA SparseRandomProjection": linear.affine_transformer,
    "TruncatedSVD": linear.truncated_svd,
    "NMF MiniBatchNMF": topics.nmf,
    "LatentDirichletAllocation": topics.dirichlet_allocation,
    "KernelPCA": kernels.kernel_pca,
    "Nystroem": kernels.nystroem,
    "RBFSampler": kernels.rbf_sampler,
    # Trees
    "Boosted": boosting.booster,
    "DecisionTreeRegressor ForestRegressor": trees.tree_regressor,
    "DecisionTreeClassifier ForestClassifier": trees.tree_classifier,
    "GradientBoostingClassifier GradientBoostingRegressor": trees.gradient_boosting,
    "HistGradientBoostingClassifier HistGradientBoostingRegressor": trees.histogram_boosting,
    "IsolationForest": trees.isolation_forest,
    "RandomTreesEmbedding": trees.trees_embedding,
    # Linear and Gaussian models
    "LogisticRegression LinearSVC": linear.linear_classifier,
    "BaseSGDClassifier _RidgeClassifierMixin LinearDiscriminantAnalysis": linear.linear_classifier,
    "SGDOneClassSVM": linear.linear_one_class,
    "BayesianRidge ARDRegression": gaussian_processes.bayesian_regressor,
    "LinearModel BaseSGDRegressor": linear.linear_regressor,
    "_GeneralizedLinearRegressor": linear.generalized_linear,
    "MultinomialNB ComplementNB BernoulliNB": linear.naive_bayes,
    "GaussianProcessRegressor": gaussian_processes.process_regressor,
    "GaussianProcessClassifier": gaussian_processes.process_classifier,
    "_BinaryGaussianProcessClassifierLaplace": gaussian_processes.laplace_classifier,
    "QuadraticDiscriminantAnalysis": linear.quadratic_discriminant,
    "BaseMixture": linear.gaussian_mixture,
    # Neural networks
    "MLPClassifier MLPRegressor": networks.neural_network,
    # Kernels and neighbours
    "SVC NuSVC": kernels.svm_classifier,
    "SVR NuSVR OneClassSVM": kernels.svm_regressor,
    "KernelRidge": kernels.kernel_ridge,
    "KNeighborsClassifier KNeighborsRegressor": neighbours.k_neighbours,
    "RadiusNeighborsClassifier RadiusNeighborsRegressor": neighbours.radius_neighbours,
    "NearestNeighbors KNeighborsTransformer LocalOutlierFactor": neighbours.neighbour_search,
}


def converter_of(estimator: Any) -> Converter | None:
    if is_category_encoder(estimator):
        return category_tables.category_encoder
    if is_own_code(estimator):
        return own_code.own_estimator
    classes = sklearn_classes(estimator)
    return next((own for names, own in CONVERTERS.items() if classes & set(names.split())), None)
