"""Tables for the estimators that skl2onnx registers: how to make each, and what to vary.

An estimator that is in no table gets its defaults, on the problems that its tags say it suits.
"""

from typing import Any

import numpy as np
from sklearn.feature_selection import chi2
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

Parameters = dict[str, Any]

_LOGISTIC, _RIDGE = LogisticRegression(), Ridge()
_TREE, _REGRESSION_TREE = DecisionTreeClassifier(max_depth=3), DecisionTreeRegressor(max_depth=3)
_CLASSIFIERS = [("linear", _LOGISTIC), ("bayes", GaussianNB())]
_REGRESSORS = [("linear", _RIDGE), ("tree", _REGRESSION_TREE)]
_SCALERS = [("standard", StandardScaler()), ("range", MinMaxScaler())]

# Keys are globs over class names. Every entry that matches applies, later ones last.
# Models are small, so that probes reach every split and the reference evaluator keeps up.
SETTINGS: dict[str, Parameters] = {
    "{Decision,Extra}Tree{Classifier,Regressor}": {"max_depth": 4},
    "{RandomForest,ExtraTrees,GradientBoosting}*": {"n_estimators": 4, "max_depth": 3},
    "AdaBoost*": {"n_estimators": 4},
    "BaggingClassifier": {"estimator": _TREE, "n_estimators": 3},
    "BaggingRegressor": {"estimator": _REGRESSION_TREE, "n_estimators": 3},
    "HistGradientBoosting*": {"max_iter": 4, "max_depth": 3, "min_samples_leaf": 5},
    "IsolationForest": {"n_estimators": 2, "max_samples": 16},
    "RandomTreesEmbedding": {"n_estimators": 3, "max_depth": 3, "sparse_output": False},
    "KBinsDiscretizer": {"encode": "onehot-dense"},
    "NearestNeighbors": {"radius": None},
    "{Voting,Stacking}Classifier": {"estimators": _CLASSIFIERS},
    "{Voting,Stacking}Regressor": {"estimators": _REGRESSORS},
    "VotingClassifier": {"voting": "soft", "flatten_transform": False},
    "Stacking*": {"cv": 2},
    "{CalibratedClassifierCV,TunedThresholdClassifierCV}": {"estimator": _LOGISTIC, "cv": 2},
    "{OneVs*,MultiOutputClassifier}": {"estimator": _LOGISTIC},
    "MultiOutputRegressor": {"estimator": _RIDGE},
    "{RFE,RFECV,SelectFromModel}": {"estimator": _LOGISTIC},
    "RFECV": {"cv": 2},
    "GridSearchCV": {"estimator": _LOGISTIC, "param_grid": {"C": [0.1, 1]}, "cv": 2},
    "Pipeline": {"steps": [_SCALERS[0], ("model", _LOGISTIC)]},
    "FeatureUnion": {"transformer_list": _SCALERS},
    "ColumnTransformer": {"transformers": [(*_SCALERS[0], [0, 3]), (*_SCALERS[1], [1])]},
    "{*ElasticNet,*Lasso}CV": {"cv": 2, "alphas": 5},
    "{Lars,LassoLars,OrthogonalMatchingPursuit}CV": {"cv": 2},
    "LogisticRegressionCV": {"cv": 2, "Cs": [0.1, 1]},
    "OrthogonalMatchingPursuit": {"n_nonzero_coefs": 3},
    "QuantileRegressor": {"alpha": 0.01},
    "TheilSenRegressor": {"max_subpopulation": 50},
    "MLP*": {"hidden_layer_sizes": (6, 4), "max_iter": 30, "learning_rate_init": 0.02},
    "{SVR,NuSVR}": {"C": 30},
    "NuSVC": {"nu": 0.3},
    "GaussianProcess*": {"kernel": ConstantKernel(2.0) * RBF(1.5), "optimizer": None},
    "GaussianProcessRegressor": {"alpha": 0.1},
    "RadiusNeighbors*": {"radius": 4.5},
    "LocalOutlierFactor": {"novelty": True, "n_neighbors": 5},
    "*KMeans": {"n_clusters": 3},
    "*GaussianMixture": {"n_components": 3},
    "{*PCA,TruncatedSVD,GaussianRandomProjection}": {"n_components": 3},
    "NeighborhoodComponentsAnalysis": {"n_components": 3, "max_iter": 5},
    "QuantileTransformer": {"n_quantiles": 12},
    "SelectKBest": {"k": 3},
    "SelectPercentile": {"percentile": 50},
    "GenericUnivariateSelect": {"mode": "k_best", "param": 3},
    "{SelectFdr,SelectFpr,SelectFwe}": {"alpha": 1e-9},
    "VarianceThreshold": {"threshold": 0.6},
    "Binarizer": {"threshold": 0.7},
    "FeatureHasher": {"n_features": 8, "input_type": "string"},
    "OneHotEncoder": {"handle_unknown": "ignore"},
}

# Where tags do not say which problems suit. The first is the one that variants use.
PROBLEMS: dict[str, list[str]] = {
    "{Count,Tfidf}Vectorizer": ["text"],
    "TfidfTransformer": ["counts"],
    "DictVectorizer": ["dicts"],
    "FeatureHasher": ["categories"],
    "{OneHot,Ordinal,Target}Encoder": ["categories", "codes"],
    "Label{Encoder,Binarizer}": ["names", "labels", "binary-labels"],
    "*Imputer": ["gaps"],
    "KernelCenterer": ["kernel"],
    "{RFE,RFECV}": ["multiclass"],
    "MultiOutputClassifier": ["multi-label", "multi-class-outputs"],
    "OneVsRestClassifier": ["binary", "multiclass", "string-labels", "multi-label", "counts"],
}

# Declared choices that change nothing in what a fitted estimator computes, or need other data.
INERT = {
    "batch_size",
    "check_inverse",
    "compute_inverse_components",
    "compute_labels",
    "compute_score",
    "copy",
    "copy_X",
    "copy_X_train",
    "copy_x",
    "cv",
    "decode_error",
    "feature_name_combiner",
    "feature_names_out",
    "fit_path",
    "gcv_mode",
    "input",
    "input_type",
    "iterated_power",
    "learning_rate",
    "n_init",
    "nesterovs_momentum",
    "novelty",  # without it there is no `predict`
    "oob_score",
    "power_iteration_normalizer",
    "precompute",
    "prefit",
    "quantile_method",
    "random_state",
    "refit",
    "scoring",
    "selection",
    "shrinking",
    "shuffle",
    "store_covariance",
    "store_cv_results",
    "verbose",
    "verbose_feature_names_out",
    "warm_start",
}

# Other parameters that a choice needs to be valid or have an effect, by (classes, choice).
COMPANIONS: dict[tuple[str, str], Parameters] = {
    ("LogisticRegression*", "dual=True"): {"solver": "liblinear"},
    ("LogisticRegression*", "penalty=l1"): {"solver": "saga"},
    ("LogisticRegression", "penalty=elasticnet"): {"solver": "saga", "l1_ratio": 0.5},
    ("LogisticRegressionCV", "penalty=elasticnet"): {"solver": "saga", "l1_ratios": [0.5]},
    ("HistGradientBoostingRegressor", "loss=quantile"): {"quantile": 0.8},
    ("NeighborhoodComponentsAnalysis", "init=lda"): {"n_components": 2},
    ("StackingClassifier", "stack_method=decision_function"): {
        "estimators": [("linear", _LOGISTIC), ("margins", LinearSVC())]
    },
    # Otherwise these learn one constant, and comparing that proves nothing.
    ("MLPRegressor", "solver=sgd"): {"learning_rate_init": 1e-4},
    ("GaussianProcessRegressor", "optimizer=*"): {"kernel": ConstantKernel() * RBF(1.5, (1, 5))},
    ("Ridge*", "solver=lbfgs"): {"positive": True},
    ("LinearSVR", "dual=False"): {"loss": "squared_epsilon_insensitive"},
    ("{SVC,NuSVC,SVR,NuSVR,OneClassSVM}", "kernel={poly,sigmoid}"): {"coef0": 0.5},
    ("TweedieRegressor", "link=log"): {"power": 1.5},
    ("LinearDiscriminantAnalysis", "shrinkage=auto"): {"solver": "lsqr"},
    ("QuadraticDiscriminantAnalysis", "shrinkage=auto"): {"solver": "eigen"},
    ("OneHotEncoder", "handle_unknown={infrequent_if_exist,warn}"): {"min_frequency": 15},
    ("OrdinalEncoder", "handle_unknown=use_encoded_value"): {"unknown_value": -1},
    ("GenericUnivariateSelect", "mode={fdr,fpr,fwe}"): {"param": 1e-9},
    ("GenericUnivariateSelect", "mode=percentile"): {"param": 50},
    ("{Count,Tfidf}Vectorizer", "analyzer=char*"): {"ngram_range": (2, 2)},
    ("*", "metric=mahalanobis"): {"metric_params": {"VI": np.diag([1, 0.3, 4, 1, 0.5])}},
    ("*", "metric=seuclidean"): {"metric_params": {"V": np.array([1, 4, 0.3, 1, 2])}},
    ("RadiusNeighbors*", "metric={cityblock,l1,manhattan}"): {"radius": 8.0},
    ("RadiusNeighbors*", "metric=sqeuclidean"): {"radius": 20.0},
    ("RadiusNeighbors*", "metric={cosine,correlation}"): {"radius": 0.8},
}

# Choices that need other data: (classes, choice) -> a problem, or a form of the usual one.
# None drops a choice that no data of the catalogue suits.
OTHER_DATA: dict[tuple[str, str], str | None] = {
    ("*", "kernel=precomputed"): "kernel",
    ("PowerTransformer", "method=box-cox"): "+positive",
    ("BernoulliNB", "binarize=None"): "+flags",
    ("*", "score_func=chi2"): "+positive",
    ("HistGradientBoosting*", "categorical_features=0"): "+codes",
    ("TargetEncoder", "target_type=multiclass"): None,
    ("*", "metric={precomputed,pyfunc,haversine}"): None,
    # Distances between sets of booleans.
    ("*", "metric={dice,jaccard,kulsinski,matching,rogerstanimoto,russellrao,sokal*,yule}"): None,
}

# Numbers and objects that change the arithmetic, which no estimator declares as choices.
VARIANTS: dict[str, dict[str, Parameters]] = {
    "{KNeighbors*,NearestNeighbors,RadiusNeighbors*,LocalOutlierFactor}": {"p=3": {"p": 3}},
    "NearestNeighbors": {"radius=1": {"radius": 1.0}},
    "KNeighbors{Classifier,Regressor}": {"n_neighbors=1": {"n_neighbors": 1}},
    "RadiusNeighborsClassifier": {
        "outlier_label=most_frequent": {"outlier_label": "most_frequent"}
    },
    "{SVC,NuSVC,SVR,NuSVR,OneClassSVM,KernelPCA}": {"degree=2": {"kernel": "poly", "degree": 2}},
    "KernelPCA": {"gamma=0.1": {"kernel": "rbf", "gamma": 0.1}},
    "Linear{SVC,SVR}": {"intercept_scaling=3": {"intercept_scaling": 3}},
    "TweedieRegressor": {"power=1.5": {"power": 1.5}, "power=3": {"power": 3}},
    "BernoulliNB": {"binarize=0.7": {"binarize": 0.7}, "binarize=None": {"binarize": None}},
    "QuadraticDiscriminantAnalysis": {"reg_param=0.3": {"reg_param": 0.3}},
    "AdaBoostClassifier": {"estimator=linear": {"estimator": _LOGISTIC}},
    "AdaBoostRegressor": {"estimator=linear": {"estimator": _RIDGE}},
    "{Bagging*,IsolationForest}": {"max_features=3": {"max_features": 3}},
    "IsolationForest": {"contamination=0.2": {"contamination": 0.2}},
    "LocalOutlierFactor": {"contamination=0.2": {"contamination": 0.2}},
    "HistGradientBoosting*": {"categorical_features=0": {"categorical_features": [0]}},
    "Voting*": {"weights=1-3": {"weights": [1, 3]}},
    "CalibratedClassifierCV": {
        "estimator=margins": {"estimator": LinearSVC()},
        "estimator=tree": {"estimator": _TREE},
    },
    "OneVs*": {
        "estimator=margins": {"estimator": LinearSVC()},
        "estimator=tree": {"estimator": _TREE},
    },
    "GaussianProcessRegressor": {
        "kernel=matern": {"kernel": Matern(1.5)},
        "kernel=dot-white": {"kernel": DotProduct() + WhiteKernel()},
        "kernel=rbf-per-feature": {"kernel": RBF([1.0, 2.0, 1.5, 3.0, 1.0])},
    },
    "FeatureUnion": {"weights": {"transformer_weights": {"standard": 2, "range": 0.5}}},
    "ColumnTransformer": {"weights": {"transformer_weights": {"standard": 2, "range": 0.5}}},
    "SelectKBest": {"score_func=chi2": {"score_func": chi2}},
    "MinMaxScaler": {"feature_range=-2..3": {"feature_range": (-2, 3)}},
    "PolynomialFeatures": {"degree=3": {"degree": 3}, "degree=2..2": {"degree": (2, 2)}},
    "SimpleImputer": {"fill_value=7": {"strategy": "constant", "fill_value": 7}},
    "LabelBinarizer": {"labels=-1..2": {"neg_label": -1, "pos_label": 2}},
    "{OneHot,Ordinal}Encoder": {
        "min_frequency=15": {"min_frequency": 15},
        "max_categories=3": {"max_categories": 3},
    },
    "Tfidf*": {"norm=None": {"norm": None}},
    "{Count,Tfidf}Vectorizer": {
        "ngram_range=1..2": {"ngram_range": (1, 2)},
        "ngram_range=2..3": {"ngram_range": (2, 3), "max_features": 60},
        "stop_words-bigrams": {"stop_words": ["and", "the"], "ngram_range": (1, 2)},
        "token_pattern=letters": {"token_pattern": r"[a-z]+"},
    },
}

# Converter options, tried on every estimator whose converter declares the first key.
OPTIONS: dict[str, Parameters] = {
    "zipmap": {"zipmap": True},
    "zipmap-columns": {"zipmap": "columns"},
    "output_class_labels": {"output_class_labels": True},
    "raw_scores": {"raw_scores": True},
    "decision_path": {"decision_path": True},
    "decision_leaf": {"decision_leaf": True},
    "score_samples": {"score_samples": True},
    "return_std": {"return_std": True},
    "return_cov": {"return_cov": True},
    "cdist": {"optim": "cdist"},
    "nan": {"nan": True},
    "keep_empty_string": {"keep_empty_string": True},
    "no-gemm": {"gemm": False},
    "div": {"div": "div"},
    "div_cast": {"div": "div_cast"},
}

# These export without `ai.onnx.ml` arithmetic when it is forbidden, which gives a GPU real work.
TENSOR_OPS = (
    "{StandardScaler,MaxAbsScaler,MinMaxScaler,RobustScaler,Normalizer,PCA,TruncatedSVD,KMeans,"
    "LinearRegression,Ridge,Lasso,LogisticRegression,SGDClassifier,GaussianNB,MLP*}"
)
ML_OPERATORS = (
    "Binarizer",
    "CastMap",
    "CategoryMapper",
    "DictVectorizer",
    "FeatureVectorizer",
    "Imputer",
    "LabelEncoder",
    "LinearClassifier",
    "LinearRegressor",
    "Normalizer",
    "OneHotEncoder",
    "SVMClassifier",
    "SVMRegressor",
    "Scaler",
    "TreeEnsemble",
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
    "ZipMap",
)

# One estimator of each family goes through these opsets, and the newest that skl2onnx supports.
OPSETS = (11, 13, 15, 18)
SWEPT = (
    "{CalibratedClassifierCV,KMeans,ColumnTransformer,PLSRegression,PCA,"
    "QuadraticDiscriminantAnalysis,RandomForestClassifier,TfidfVectorizer,SelectKBest,"
    "GaussianProcessRegressor,SimpleImputer,LogisticRegression,GaussianMixture,GridSearchCV,"
    "OneVsRestClassifier,MultiOutputRegressor,GaussianNB,KNeighborsClassifier,MLPClassifier,"
    "Pipeline,KBinsDiscretizer,GaussianRandomProjection,SVC,DecisionTreeRegressor}"
)
