"""Reproduces every shipped expectation with none of this project's code, and tries its workaround.

A test is named after its expectation. When one fails after an upgrade, the fault is fixed upstream.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_extraction,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    model_selection,
    multiclass,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.feature_extraction import text

onnxruntime.set_default_logger_severity(4)

RNG = np.random.default_rng(5)
X, ROWS = (RNG.normal(size=(rows, 4)).astype("f") for rows in (150, 60))
X64, WHOLE = X.astype("d"), np.rint(X * 4).astype(np.int64)
AMOUNT = np.exp(X[:, 0] / 2 - X[:, 1] / 3 + RNG.normal(0, 0.3, len(X)))
TWO, THREE, FOUR = (np.argsort(np.argsort(AMOUNT)) * count // len(X) for count in (2, 3, 4))
GAPS = np.where(RNG.random(X.shape) < 0.2, np.nan, X)
DOCS = np.array(["red wine and cheese", "white wine wine", "cheese and bread"], dtype=object)
WORDS = np.array([["a"], ["a"], ["a"], ["b"], ["b"], ["b"], ["c"], ["d"]], dtype=object)
LOGISTIC = linear_model.LogisticRegression()
TENSORS = {"zipmap": False}
LOCALE = {"locale": "C.UTF-8"}


class Export:
    def __init__(self, estimator, rows=X, target=None, opset=21, types=None, **options):
        self.estimator = clone(estimator).fit(*([rows] if target is None else [rows, target]))
        if types is None and rows.dtype == object:
            types = data_types.StringTensorType([None, *rows.shape[1:]])
        self.model = to_onnx(
            self.estimator,
            None if types else rows[:1],
            initial_types=types and [("X", types)],
            options=options or None,
            target_opset={"": opset, "ai.onnx.ml": 3},
        )

    def run(self, rows=ROWS):
        return onnxruntime.InferenceSession(self.model.SerializeToString()).run(None, {"X": rows})

    def agrees(self, method, rows=ROWS, output=-1):
        return close(getattr(self.estimator, method)(rows), self.run(rows)[output])

    def agrees_on_reference(self, rows=ROWS, output=-1):
        theirs = ReferenceEvaluator(self.model).run(None, {"X": rows})[output]
        return np.shape(theirs) == self.run(rows)[output].shape and close(
            self.run(rows)[output], theirs
        )


def close(expected, actual):
    expected = np.asarray(expected.toarray() if hasattr(expected, "toarray") else expected)
    if expected.size != actual.size:
        return False
    if expected.dtype == object:
        return (expected.ravel() == actual.ravel()).all()
    return np.allclose(expected.ravel(), actual.ravel(), 1e-4, 1e-4, equal_nan=True)


def fails(message, estimator, rows=X, target=None, **options):
    with pytest.raises(Exception, match=message):
        Export(estimator, rows, target, **options).run(rows)


def documents(*texts):
    return np.array(texts, dtype=object)


def test_every_expectation_is_reproduced():
    files = (Path(__file__).parents[2] / "configs" / "expectations").glob("*.toml")
    files = [file for file in files if file.stem in ("wrong-answers", "no-model", "tools")]
    names = {e["name"] for file in files for e in tomllib.loads(file.read_text())["expectation"]}
    tests = {name[5:].replace("_", "-") for name in globals() if name.startswith("test_")}
    assert names == tests - {"every-expectation-is-reproduced"}


def test_tree_nan_routing():
    forest = ensemble.RandomForestRegressor(5, random_state=0)
    assert Export(forest, X, AMOUNT).agrees("predict")
    assert not Export(forest, X, AMOUNT).agrees("predict", GAPS)
    assert not Export(ensemble.IsolationForest(n_estimators=3)).agrees("decision_function", GAPS)
    imputed = pipeline.make_pipeline(impute.SimpleImputer(), forest)
    assert Export(imputed, GAPS, AMOUNT).agrees("predict", GAPS)


def test_boosting_category_sets():
    codes = RNG.integers(0, 6, X.shape).astype("f")
    boosting = ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[0])
    assert not Export(boosting, codes, codes[:, 0] % 2).agrees("predict", codes)


@pytest.mark.parametrize("loss", ["gamma", "poisson"])
def test_boosting_link_ignored(loss):
    export = Export(ensemble.HistGradientBoostingRegressor(loss, max_iter=5), X, AMOUNT)
    assert not export.agrees("predict")
    assert close(export.estimator.predict(ROWS), np.exp(export.run()[0]))


def test_multi_output_tree_probabilities():
    targets = np.c_[THREE, np.roll(THREE, 1)]
    export = Export(tree.DecisionTreeClassifier(max_depth=2), X, targets, **TENSORS)
    assert not export.agrees("predict_proba")
    assert set(np.unique(export.run()[1])) <= {0, 1}
    forest = ensemble.RandomForestClassifier(1, max_depth=2)
    assert Export(forest, X, targets, **TENSORS).agrees("predict_proba")


def test_lda_two_classes():
    export = Export(discriminant_analysis.LinearDiscriminantAnalysis(), X, TWO, **TENSORS)
    assert not export.agrees("predict_proba")
    assert close(
        1 / (1 + np.exp(-2 * export.estimator.decision_function(ROWS))), export.run()[1][:, 1]
    )


def test_qda_label_shape():
    export = Export(discriminant_analysis.QuadraticDiscriminantAnalysis(), X, THREE, **TENSORS)
    assert export.run()[0].shape == (1, len(ROWS))
    assert export.agrees("predict", output=0)


def test_calibrated_pipeline():
    scaler, calibrated = preprocessing.StandardScaler(), calibration.CalibratedClassifierCV
    inside = calibrated(pipeline.make_pipeline(scaler, LOGISTIC))
    assert not Export(inside, X, TWO, **TENSORS).agrees("predict_proba")
    outside = pipeline.make_pipeline(scaler, calibrated(LOGISTIC))
    assert Export(outside, X, TWO, **TENSORS).agrees("predict_proba")


@pytest.mark.parametrize(("method", "agrees"), [("isotonic", False), ("sigmoid", True)])
def test_isotonic_calibration(method, agrees):
    calibrated = calibration.CalibratedClassifierCV(LOGISTIC, method=method)
    assert Export(calibrated, X, TWO, **TENSORS).agrees("predict_proba") == agrees


def test_tuned_threshold():
    export = Export(model_selection.TunedThresholdClassifierCV(LOGISTIC), X, FOUR == 3, **TENSORS)
    assert not export.agrees("predict", X, output=0)
    assert close(
        export.estimator.predict(X), export.run(X)[1][:, 1] >= export.estimator.best_threshold_
    )


def test_bayesian_ridge_std():
    export = Export(linear_model.BayesianRidge(), X[:15], AMOUNT[:15], return_std=True)
    assert not close(export.estimator.predict(ROWS, return_std=True)[1], export.run()[1])


def test_neighbours_distance_weights():
    export = Export(neighbors.KNeighborsRegressor(weights="distance"), X, AMOUNT)
    assert not export.agrees("predict")
    assert close(neighbors.KNeighborsRegressor().fit(X, AMOUNT).predict(ROWS), export.run()[0])


def test_one_vs_one_labels():
    pairs = multiclass.OneVsOneClassifier(LOGISTIC)
    assert not Export(pairs, X, THREE + 5, **TENSORS).agrees("predict", output=0)
    fails(r"tensor\(string\)", pairs, X, THREE.astype(str), **TENSORS)
    assert Export(pairs, X, THREE, **TENSORS).agrees("predict", output=0)


def test_one_vs_rest_margins():
    rest = multiclass.OneVsRestClassifier(svm.LinearSVC())
    assert not Export(rest, X, TWO, **TENSORS).agrees("predict", output=0)
    assert not Export(rest, X, THREE, **TENSORS).agrees("decision_function")
    assert Export(svm.LinearSVC(), X, THREE).agrees("decision_function")


def test_svm_break_ties():
    labels, rows = np.arange(len(X)) % 5, np.random.default_rng(0).normal(size=(999, 4)).astype("f")
    breaking = Export(svm.SVC(break_ties=True), X, labels, **TENSORS)
    assert not breaking.agrees("predict", rows, output=0)
    assert (breaking.run(rows)[1].argmax(axis=1) == breaking.estimator.predict(rows)).all()
    assert Export(svm.SVC(), X, labels, **TENSORS).agrees("predict", rows, output=0)


def test_modified_huber_labels():
    huber = linear_model.SGDClassifier("modified_huber", random_state=0)
    assert not Export(huber, X, FOUR, **TENSORS).agrees("predict", output=0)
    assert Export(huber, X, FOUR, raw_scores=True, **TENSORS).agrees("predict", output=0)


@pytest.mark.parametrize("imputer", [impute.SimpleImputer, impute.KNNImputer])
def test_imputer_indicator(imputer):
    export = Export(imputer(add_indicator=True), GAPS)
    assert (export.estimator.transform(ROWS).shape[1], export.run()[0].shape[1]) == (8, 4)


def test_max_abs_clip():
    assert not Export(preprocessing.MaxAbsScaler(clip=True)).agrees("transform", 3 * ROWS)


def test_normalizer_max():
    export = Export(preprocessing.Normalizer("max"))
    assert not export.agrees("transform")
    assert export.agrees("transform", np.abs(ROWS))


def test_zero_row_norm():
    zeros, cosine = np.zeros((1, 4), "f"), gaussian_process.kernels.PairwiseKernel(metric="cosine")
    assert not Export(preprocessing.Normalizer(), X64).agrees("transform", zeros.astype("d"))
    assert not Export(text.TfidfTransformer(), np.abs(X64)).agrees("transform", zeros.astype("d"))
    assert not Export(decomposition.KernelPCA(2, kernel="cosine")).agrees("transform", zeros)
    assert np.isnan(
        Export(neighbors.NearestNeighbors(radius=None, metric="cosine")).run(zeros)[1]
    ).all()
    process = gaussian_process.GaussianProcessRegressor(cosine, alpha=1, optimizer=None)
    assert not Export(process, X, AMOUNT).agrees("predict", zeros)


def test_power_transformer_nan():
    export = Export(preprocessing.PowerTransformer())
    assert np.isnan(export.estimator.transform(GAPS)).any()
    assert not np.isnan(export.run(GAPS)[0]).any()


def test_one_hot_float_codes():
    export = Export(preprocessing.OneHotEncoder(handle_unknown="ignore"), np.array([[0], [1]], "f"))
    assert not export.agrees("transform", np.array([[1.25]], "f"))


def test_ordinal_infrequent():
    rare_first = np.array([list("xxxyy"), list("abbcc")], dtype=object).T
    export = Export(preprocessing.OrdinalEncoder(min_frequency=2), rare_first)
    assert not export.agrees("transform", rare_first)
    fails("num_keys == num_values", preprocessing.OrdinalEncoder(max_categories=2), rare_first)
    one = rare_first[:, 1:]
    assert Export(preprocessing.OrdinalEncoder(min_frequency=2), one).agrees("transform", one)


def test_label_binarizer_unseen():
    export, labels = Export(preprocessing.LabelBinarizer(), TWO), np.array([0, 1, 7])
    assert (export.estimator.transform(labels).shape, export.run(labels)[0].shape) == (
        (3, 2),
        (3, 1),
    )


def test_tokenizer_non_ascii():
    export = Export(text.CountVectorizer(), DOCS, **LOCALE)
    assert export.agrees("transform", DOCS)
    assert not export.agrees("transform", documents("wineé bread"))
    unicode = Export(text.CountVectorizer(), DOCS, tokenexp=r"[\pL\pN_]{2,}", **LOCALE)
    assert unicode.agrees("transform", documents("wineé bread"))


def test_special_capitals():
    export = Export(text.CountVectorizer(analyzer="char"), documents("οδος", "wine"), **LOCALE)
    assert export.agrees("transform", documents("WINE"))
    for word in ("ΟΔΟΣ", "WİNE"):
        assert export.agrees("transform", documents(word.lower()))
    assert not export.agrees("transform", documents("ΟΔΟΣ"))
    export = Export(text.CountVectorizer(token_pattern="[a-z]+"), DOCS, **LOCALE)
    assert not export.agrees("transform", documents("WİNE"))


def test_character_ngram_spaces():
    export = Export(text.CountVectorizer(analyzer="char", ngram_range=(2, 2)), DOCS, **LOCALE)
    assert export.agrees("transform", documents("red wine"))
    assert not export.agrees("transform", documents("red\t wine"))


def test_tokenizer_short_words():
    bigrams, rows = text.CountVectorizer(ngram_range=(1, 2)), documents("red a wine")
    assert not Export(bigrams, DOCS, **LOCALE).agrees("transform", rows)
    assert Export(bigrams, DOCS, tokenexp=r"\w\w+", **LOCALE).agrees("transform", rows)


def test_stop_words_in_ngrams():
    bigrams = text.CountVectorizer(ngram_range=(1, 2), stop_words=["and"])
    assert not Export(bigrams, DOCS, **LOCALE).agrees("transform", DOCS)


def test_sublinear_tf():
    assert not Export(text.TfidfVectorizer(sublinear_tf=True), DOCS, **LOCALE).agrees(
        "transform", DOCS
    )


def test_tfidf_nan():
    assert np.isnan(Export(text.TfidfVectorizer(), DOCS, nan=True, **LOCALE).run(DOCS)[0]).all()


def test_class_labels_ignored():
    for estimator in (svm.LinearSVC(), linear_model.RidgeClassifier()):
        assert len(Export(estimator, X, TWO, output_class_labels=True).model.graph.output) == 2
    for estimator in (
        neighbors.RadiusNeighborsClassifier(),
        model_selection.TunedThresholdClassifierCV(LOGISTIC),
    ):
        assert (
            len(Export(estimator, X, TWO, output_class_labels=True, **TENSORS).model.graph.output)
            == 2
        )


def test_output_without_shape():
    for export in (
        Export(tree.DecisionTreeRegressor(), X, AMOUNT, decision_leaf=True),
        Export(linear_model.BayesianRidge(), X, AMOUNT, return_std=True),
        Export(ensemble.IsolationForest(n_estimators=2), score_samples=True),
    ):
        with pytest.raises(onnx.checker.ValidationError, match="Field 'shape' of 'type'"):
            onnx.checker.check_model(export.model)
        assert export.run()


def test_float64_trees():
    fails("does not match expected type", tree.DecisionTreeRegressor(), X64, AMOUNT)
    fails("does not match expected type", ensemble.GradientBoostingClassifier(), X64, TWO)


def test_float64_tree_hang():
    script = (
        "import numpy as np; from skl2onnx.common.tree_ensemble import sklearn_threshold\n"
        "print(flush=True); sklearn_threshold(np.inf, np.float64, 'BRANCH_LEQ')"
    )
    with subprocess.Popen(
        [sys.executable, "-Wignore", "-c", script], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(1)
        child.kill()


def test_float64_mixed_types():
    fails("bound to different types", preprocessing.PolynomialFeatures(), X64)
    fails("bound to different types", ensemble.AdaBoostRegressor(), X64, AMOUNT)
    fails("Conflicted constraint", preprocessing.PowerTransformer(), X64)
    fails("'<' not supported", mixture.GaussianMixture(2), X64)


def test_float64_no_kernel():
    fails("NOT_IMPLEMENTED.*SVMRegressor", svm.SVR(), X64, AMOUNT)
    fails("NOT_IMPLEMENTED.*Imputer", impute.SimpleImputer(), X64)


def test_int64_mixed_types():
    fails("Conflicted constraint", mixture.GaussianMixture(2), WHOLE)
    fails("bound to different types", text.TfidfTransformer(), np.abs(WHOLE))
    fails(
        "does not match expected type",
        ensemble.StackingRegressor([("a", linear_model.Ridge())]),
        WHOLE,
        AMOUNT,
    )


def test_input_type_refused():
    fails("with a wrong type", impute.KNNImputer(), X64)
    fails("with a wrong type", decomposition.KernelPCA(2), WHOLE)
    fails("not supported with double", svm.LinearSVC(), X64, TWO)


@pytest.mark.parametrize(("metric", "spelling"), [("l1", "manhattan"), ("l2", "euclidean")])
def test_neighbours_metrics(metric, spelling):
    fails("is not implemented", neighbors.KNeighborsRegressor(metric=metric), X, AMOUNT)
    assert Export(neighbors.KNeighborsRegressor(metric=spelling), X, AMOUNT).agrees("predict")


def test_radius_neighbours_index():
    fails("index is out of range", neighbors.RadiusNeighborsRegressor(2), X, AMOUNT)


def test_nearest_neighbours_radius():
    fails("radius and n_neighbors at the same time", neighbors.NearestNeighbors())
    export = Export(neighbors.NearestNeighbors(radius=None))
    assert close(export.estimator.kneighbors(ROWS)[1], export.run()[0])


def test_knn_imputer_empty_row():
    export, rows = Export(impute.KNNImputer(), GAPS), ROWS.copy()
    rows[1:20, 0] = np.nan
    assert export.agrees("transform", rows)
    rows[0] = np.nan
    with pytest.raises(Exception, match="GatherElements"):
        export.run(rows)


def test_gaussian_process_classifier():
    classifier = gaussian_process.GaussianProcessClassifier(optimizer=None)
    fails("Solve.* is not a registered function", classifier, X, TWO)
    fails("Only binary classification", classifier, X, THREE)


@pytest.mark.parametrize(("method", "target"), [("predict", THREE), ("decision_function", TWO)])
def test_stacking_method(method, target):
    stack = ensemble.StackingClassifier([("a", LOGISTIC), ("b", LOGISTIC)], stack_method=method)
    fails("coefficients size", stack, X, target)
    assert Export(stack.set_params(stack_method="auto"), X, target, **TENSORS).agrees(
        "predict_proba"
    )


def test_voting_weights_list():
    members = [("a", linear_model.Ridge()), ("b", linear_model.Lasso())]
    fails(
        "'list' object has no attribute",
        ensemble.VotingRegressor(members, weights=[1, 3]),
        X,
        AMOUNT,
    )
    assert Export(ensemble.VotingRegressor(members, weights=np.array([1, 3])), X, AMOUNT).agrees(
        "predict"
    )


def test_pipeline_steps():
    fails("__sklearn_tags__", pipeline.make_pipeline("passthrough", LOGISTIC), X, TWO)
    fails("at most 1 input", pipeline.make_pipeline(cluster.KMeans(2), LOGISTIC), X, TWO)


def test_pipeline_without_probabilities():
    margins = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.LinearSVC())
    fails("Option 'zipmap' not in", margins, X, THREE)
    fitted = margins.fit(X, THREE)
    assert to_onnx(fitted, X[:1], options={svm.LinearSVC: {"raw_scores": True}}).graph.output


def test_matern_kernel():
    kernel = gaussian_process.kernels.Matern(nu=2.5)
    fails(
        "has no attribute 'encode'",
        gaussian_process.GaussianProcessRegressor(kernel, optimizer=None),
        X,
        AMOUNT,
    )


def test_boosting_zero_init():
    fails(
        "base_values.size",
        ensemble.GradientBoostingClassifier(init="zero", n_estimators=2),
        X,
        THREE,
    )


def test_qda_old_opset():
    qda = discriminant_analysis.QuadraticDiscriminantAnalysis()
    fails("Unable to create node 'ReduceSum'", qda, X, THREE, opset=11)
    assert Export(qda, X, THREE, opset=13, **TENSORS).agrees("predict_proba")


def test_precomputed_kernel():
    fails("support_vectors", svm.SVC(kernel="precomputed"), X @ X.T, TWO)
    fails("kernel='precomputed'", decomposition.KernelPCA(2, kernel="precomputed"), X @ X.T)


def test_unknown_settings():
    fails(
        "out_of_bounds", calibration.CalibratedClassifierCV(LOGISTIC, method="temperature"), X, TWO
    )
    fails("'exp'", neural_network.MLPRegressor(loss="poisson", max_iter=2), X, AMOUNT)


def test_refused_settings():
    fails("strip_accents=None", text.CountVectorizer(strip_accents="ascii"), DOCS)
    fails("only tokenizer='word'", text.CountVectorizer(analyzer="char_wb"), DOCS)
    fails("Infrequent categories", preprocessing.OneHotEncoder(min_frequency=2), WORDS)
    fails("distance as metric", impute.KNNImputer(weights="distance"))
    fails("flatten_transform", ensemble.VotingClassifier([("a", LOGISTIC)]), X, TWO)
    fails(
        "'normal'", preprocessing.QuantileTransformer(n_quantiles=5, output_distribution="normal")
    )
    fails("_max_features", ensemble.IsolationForest(n_estimators=2, max_features=2))
    fails("sparse outputs", ensemble.RandomTreesEmbedding(2))
    fails("onehot encoding not supported", preprocessing.KBinsDiscretizer())
    with pytest.raises(NotImplementedError):
        Export(gaussian_process.GaussianProcessRegressor(), X, AMOUNT, return_cov=True)


def test_onnx_ir_maps():
    with pytest.raises(onnx_ir.serde.SerdeError):
        onnx_ir.from_proto(Export(LOGISTIC, X, TWO).model)
    assert onnx_ir.from_proto(Export(LOGISTIC, X, TWO, **TENSORS).model)


def test_reference_integer_inputs():
    assert not Export(preprocessing.StandardScaler(), WHOLE).agrees_on_reference(WHOLE)
    assert not Export(svm.SVC(), WHOLE, FOUR, **TENSORS).agrees_on_reference(WHOLE)
    with pytest.raises(TypeError):
        Export(preprocessing.Normalizer(), WHOLE).agrees_on_reference(WHOLE)


def test_reference_svm_probabilities():
    export = Export(svm.SVC(probability=True), X, THREE, **TENSORS)
    assert export.agrees("predict_proba")
    assert not export.agrees_on_reference()


def test_reference_two_class_margins():
    boosting = ensemble.GradientBoostingClassifier(n_estimators=3)
    export = Export(boosting, X, TWO, raw_scores=True, **TENSORS)
    assert export.agrees("predict", output=0)
    assert not export.agrees_on_reference()


def test_reference_decision_path():
    export = Export(
        tree.DecisionTreeClassifier(max_depth=3), X, THREE, decision_leaf=True, **TENSORS
    )
    assert export.agrees("apply")
    assert not export.agrees_on_reference()


def test_reference_dict_vectorizer():
    types = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    )
    export = Export(feature_extraction.DictVectorizer(), [{"a": 1.0, "b": 2.0}], types=types)
    assert not export.agrees_on_reference({"a": 3.0})


ON_WEBGPU = """
import json, sys
import numpy as np, onnx, onnxruntime as ort, onnxruntime_ep_webgpu as plugin

ort.register_execution_provider_library("webgpu", plugin.get_library_path())
rows = np.array(json.loads(sys.argv[2]), "f")
text = '<ir_version: 8, opset_import: ["": 13]> g (float[N, M] X) => (float[A, B] Y) {%s}'
model = onnx.parser.parse_model(text % sys.argv[1]).SerializeToString()
options = ort.SessionOptions()
devices = [d for d in ort.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
options.add_provider_for_devices(devices, {})
for given in (ort.SessionOptions(), options):
    try:
        print(ort.InferenceSession(model, given).run(None, {"X": rows})[0].tolist())
    except Exception:
        print("raises")
"""


def on_cpu_and_webgpu(nodes, rows, settings):
    command = [sys.executable, "-c", ON_WEBGPU, nodes, rows]
    return subprocess.check_output(command, env=os.environ | settings, text=True).splitlines()


def test_webgpu_log_sum_exp(software_gpu):
    nodes = "Y = ReduceLogSumExp <axes = [1]> (X)"
    found = on_cpu_and_webgpu(nodes, "[[-200, -300], [200, 0]]", software_gpu)
    assert found == ["[[-200.0], [200.0]]", "[[-inf], [inf]]"]


def test_webgpu_inexact_powers(software_gpu):
    nodes = "three = Constant <value = float {3}> () Y = Pow(X, three)"
    cpu, gpu = (
        float(text.strip("[]")) for text in on_cpu_and_webgpu(nodes, "[[389.5]]", software_gpu)
    )
    assert (cpu, abs(gpu - cpu) > 10 * np.spacing(np.float32(cpu))) == (np.float32(389.5**3), True)


def test_webgpu_clip_nan(software_gpu):
    nodes = "low = Constant <value = float {0}> () Y = Clip(X, low)"
    assert on_cpu_and_webgpu(nodes, "[[NaN]]", software_gpu) == ["[[nan]]", "[[0.0]]"]


def test_webgpu_small_half_losses(software_gpu):
    nodes = "half = Cast <to = 10> (X) logs = LogSoftmax(half) Y = Cast <to = 1> (logs)"
    found = on_cpu_and_webgpu(nodes, "[[0, -9]]", software_gpu)
    assert (found[0].startswith("[[-0.00012"), found[1]) == (True, "[[0.0, -9.0]]")


def test_webgpu_empty_reduction(software_gpu):
    nodes = "Y = ReduceMax <axes = [1]> (X)"
    assert on_cpu_and_webgpu(nodes, "[[]]", software_gpu) == ["[[-inf]]", "raises"]
