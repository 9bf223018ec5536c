"""Everyday models on scikit-learn's bundled data sets, whole and unscaled: the smoke suite."""

from collections.abc import Iterator
from typing import Any

from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

from onnx_parity.catalogue.case import Case, GraphRules, family_of
from onnx_parity.frameworks.sklearn.parts import last_part

_TENSORS = {"zipmap": False}


def _scaled(estimator: Any) -> Any:
    return make_pipeline(preprocessing.StandardScaler(), estimator)


def _case(estimator: Any, data: str, *, named_for: Any = None, **more: Any) -> Case:
    main = named_for or last_part(estimator).estimator
    variant = data.replace("_", "-") + ("-f64" if more.get("dtype") == "float64" else "")
    case_id = f"sklearn/{type(main).__name__}/smoke-{variant}"
    return Case(case_id, family_of(type(main)), estimator, data, **more)


def cases() -> Iterator[Case]:
    yield _case(preprocessing.StandardScaler(), "iris", showcase=True)
    yield _case(_scaled(linear_model.LogisticRegression()), "iris", options=_TENSORS, showcase=True)
    forest = ensemble.RandomForestClassifier(10, max_depth=4)
    yield _case(forest, "iris", graph=GraphRules(has=("ZipMap",)), showcase=True)

    yield _case(linear_model.LinearRegression(), "diabetes")
    yield _case(linear_model.Ridge(), "diabetes", dtype="float64")
    yield _case(linear_model.PoissonRegressor(alpha=0.01), "diabetes")
    yield _case(_scaled(linear_model.SGDClassifier()), "breast_cancer", options=_TENSORS)
    yield _case(tree.DecisionTreeClassifier(max_depth=5), "wine", options=_TENSORS)
    yield _case(tree.DecisionTreeRegressor(max_depth=5), "diabetes")
    yield _case(ensemble.RandomForestRegressor(10, max_depth=4), "diabetes")
    yield _case(ensemble.ExtraTreesClassifier(8, max_depth=4), "digits", options=_TENSORS)
    yield _case(
        ensemble.GradientBoostingClassifier(n_estimators=15), "breast_cancer", options=_TENSORS
    )
    yield _case(ensemble.GradientBoostingRegressor(n_estimators=15), "diabetes")
    yield _case(ensemble.HistGradientBoostingClassifier(max_iter=10), "wine", options=_TENSORS)
    yield _case(_scaled(svm.SVC()), "wine", options=_TENSORS)
    yield _case(svm.SVR(C=100), "diabetes")
    yield _case(svm.LinearSVC(), "wine")
    yield _case(neural_network.MLPClassifier((16,), max_iter=150), "digits", options=_TENSORS)
    yield _case(
        neural_network.MLPRegressor(hidden_layer_sizes=(16,), solver="lbfgs", max_iter=60),
        "diabetes",
    )
    yield _case(naive_bayes.GaussianNB(), "wine", options=_TENSORS)
    yield _case(_scaled(neighbors.KNeighborsClassifier()), "wine", options=_TENSORS)
    yield _case(decomposition.PCA(5), "wine")
    yield _case(_scaled(cluster.KMeans(3)), "wine")

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["age", "bmi", "blood pressure"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["sex", "glucose"]),
    )
    mixed = make_pipeline(columns, linear_model.LogisticRegression())
    yield _case(mixed, "frame", named_for=columns, options=_TENSORS)
    yield _case(text.CountVectorizer(), "text")
    tfidf = text.TfidfVectorizer(ngram_range=(1, 2))
    yield _case(
        make_pipeline(tfidf, naive_bayes.MultinomialNB()), "text", named_for=tfidf, options=_TENSORS
    )
