"""Gaussian processes and Bayesian regressors, and their deviation as the output `std`."""

import joblib
import numpy as np
import onnx
import onnxruntime
import pytest
from editing import with_last_node
from plain_files import FILE, answers, assert_exports_function, assert_exports_rightly, refusal
from sklearn.datasets import load_wine
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as k
from sklearn.linear_model import ARDRegression, BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import onnx_parity
from onnx_parity.cli.main import main

X, FRESH = (np.random.default_rng(seed).normal(3, size=(60, 3)) for seed in (0, 1))
Y = np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(2).normal(scale=0.1, size=60)


def process(kernel=None, **settings):
    return GaussianProcessRegressor(kernel, optimizer=None, **settings)


MODELS = {
    "default": process(),
    "smooth, without noise": process(k.RBF(4.0)),
    "sum and product": process(2 * k.RBF([1, 2, 3]) + k.WhiteKernel(0.1) + 3, normalize_y=True),
    "matern": process(
        k.Matern(nu=0.5) + k.Matern(2, nu=1.5) * k.Matern(nu=2.5) + k.Matern(nu=np.inf)
    ),
    "rational and dot": process(k.RationalQuadratic(2, 0.5) + k.DotProduct(0.5) ** 2, alpha=0.01),
    "periodic": process(k.ExpSineSquared(3, 40), alpha=1),
    "ridge": make_pipeline(PolynomialFeatures(), StandardScaler(), BayesianRidge()),
    "ridge off centre": GridSearchCV(BayesianRidge(), {"fit_intercept": [True]}, cv=2),
    "relevance": ARDRegression(),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "f8") for name in MODELS), ("default", "f4"), ("ridge", "f4")]
)
def test_the_second_output_is_the_deviation(name, dtype):
    model, fresh = MODELS[name].fit(X.astype(dtype), Y), FRESH.astype(dtype)
    report = onnx_parity.export(model, X.astype(dtype), FILE, with_std=True)
    assert report.verdict == "pass", report
    found = onnxruntime.InferenceSession(FILE).run(["variable", "std"], {"X": fresh})
    expected = getattr(model, "best_estimator_", model).predict(fresh, return_std=True)
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-4, atol=1e-5)


def test_several_targets():
    model = process(k.RBF() + k.WhiteKernel(), normalize_y=True).fit(X, np.c_[Y, 5 * Y**2])
    assert onnx_parity.export(model, X, FILE, with_std=True).verdict == "pass"
    np.testing.assert_allclose(answers(FRESH), model.predict(FRESH, return_std=True)[1])


@pytest.mark.parametrize("name", ["default", "sum and product", "ridge"])
def test_check_compares_it(name):
    joblib.dump(model := MODELS[name].fit(X, Y), "model.joblib")
    np.save("rows.npy", X)
    assert main(["export", "model.joblib", "--data", "rows.npy", "-o", FILE, "--with-std"]) == 0
    assert onnx_parity.check(model, X, FILE).verdict == "pass"
    faulty = with_last_node(onnx.load(FILE), "std", "Mul", 1.001)
    assert onnx_parity.check(model, X, faulty).verdict == "fail"


def test_inside_a_function():
    model = MODELS["ridge"].fit(X, Y)

    def upper_bound(rows):
        mean, deviation = model.predict(rows, return_std=True)
        return mean + 2 * deviation

    assert_exports_function(upper_bound, X, FRESH)


def test_a_model_without_one_is_a_usage_error():
    with pytest.raises(onnx_parity.UsageError, match="which the Ridge does not"):
        onnx_parity.export(Ridge().fit(X, Y), X, FILE, with_std=True)


def test_an_unknown_kernel_is_refused_by_name():
    assert "Matern with nu=0.7" in refusal(process(k.Matern(nu=0.7)).fit(X, Y), X)


@pytest.mark.parametrize("edges", [[3], [2.5, 3.5]])
def test_a_classifier(edges):
    model = GaussianProcessClassifier(3 * k.RBF(2.0), optimizer=None)
    assert_exports_rightly(model.fit(X, np.digitize(Y, edges)), X, FRESH)


def test_far_from_its_training_rows_a_classifier_breaks_ties_as_the_model_does():
    rows, labels = load_wine(return_X_y=True)
    model = GaussianProcessClassifier(optimizer=None).fit(rows[::2], labels[::2])
    assert_exports_rightly(model, rows[::2], rows)
    [found] = onnxruntime.InferenceSession(FILE).run(["label"], {"X": rows})
    assert list(found) == list(model.predict(rows))
