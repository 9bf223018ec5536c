"""Evidence excuses what is no bug, and nothing else."""

import numpy as np
import onnx
import pytest
from sklearn import datasets, ensemble, linear_model, naive_bayes, neural_network, svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import export_checks, worst

from onnx_parity.convert.stock import export
from onnx_parity.graph.reading import repack

TENSORS = {"zipmap": False}
RNG = np.random.default_rng(3)
X = RNG.normal(size=(300, 3)).astype("f")
AMOUNT = X @ [1.0, 2.0, -1.0] + RNG.normal(size=300)
GRID = RNG.integers(5, size=(300, 3)).astype("f")


def floats(model, name):
    return next(a.floats for node in model.graph.node for a in node.attribute if a.name == name)


def scale_weights(model, name, factor):
    for tensor in model.graph.initializer:
        if tensor.name == name:
            repack(tensor, onnx.numpy_helper.to_array(tensor) * np.float32(factor))
            return
    floats(model, name)[:] = [value * factor for value in floats(model, name)]


def spoil_one_row(model, row, by):
    """Add `by` to the last output wherever the input equals `row`."""
    output = model.graph.output[-1].name
    for node in model.graph.node:
        node.output[:] = ["sound" if name == output else name for name in node.output]
    constants = {"row": row, "by": np.float32(by), "columns": np.array([1])}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
    )
    node = onnx.helper.make_node
    model.graph.node.extend(
        [
            node("Equal", ["X", "row"], ["same"]),
            node("Cast", ["same"], ["ones"], to=onnx.TensorProto.FLOAT),
            node("ReduceMin", ["ones", "columns"], ["hit"]),
            node("Mul", ["hit", "by"], ["extra"]),
            node("Add", ["sound", "extra"], [output]),
        ]
    )
    return model


@pytest.mark.parametrize("scale", [1e-7, 1.0, 1e6])
@pytest.mark.parametrize(
    ("estimator", "weights"),
    [
        (linear_model.Ridge(), "coefficients"),
        (ensemble.GradientBoostingRegressor(n_estimators=10), "target_weights"),
    ],
)
def test_the_scale_of_the_target_changes_no_verdict(estimator, weights, scale):
    fitted = clone(estimator).fit(X, AMOUNT * scale)
    model = export(fitted, X, "test", {})
    assert worst(export_checks(fitted, X, model))[0] in ("pass", "warn")
    scale_weights(model, weights, 1.002)
    assert worst(export_checks(fitted, X, model)) == ("fail", {"wrong"})


@pytest.mark.parametrize(
    "estimator",
    [
        naive_bayes.MultinomialNB(),
        naive_bayes.GaussianNB(),
        naive_bayes.ComplementNB(),
        linear_model.LogisticRegression(max_iter=50),
        OneVsRestClassifier(linear_model.LogisticRegression(max_iter=50)),
        neural_network.MLPClassifier(max_iter=20, random_state=0),
        svm.SVC(kernel="poly"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_lost_digits_on_unscaled_features_are_no_failure(estimator, load):
    rows, target = load(return_X_y=True)
    fitted = clone(estimator).fit(rows.astype("f"), target)
    assert worst(export_checks(fitted, rows.astype("f"), **TENSORS))[0] in ("pass", "warn")


def test_one_wrong_row_among_many_ties_is_wrong():
    fitted, rows = KNeighborsClassifier().fit(GRID, AMOUNT > 0), np.unique(GRID, axis=0)
    assert export_checks(fitted, rows, **TENSORS)["data"].cause == "tie"
    for row in rows[::60]:
        model = spoil_one_row(export(fitted, rows, "test", TENSORS), row, 0.03)
        check = export_checks(fitted, rows, model, **TENSORS)["data"]
        assert (check.status, check.cause) == ("fail", "wrong")
        assert "By cause: wrong 1, tie" in check.message


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (FunctionTransformer(), ("warn", "tie")),
        (StandardScaler(), ("fail", "boundary")),  # its rounding orders them, for scikit-learn
    ],
    ids=str,
)
def test_ties_are_found_inside_a_pipeline_and_an_ensemble(step, expected):
    inner = make_pipeline(step, KNeighborsRegressor())
    fitted = ensemble.VotingRegressor([("a", inner), ("b", linear_model.Ridge())]).fit(GRID, AMOUNT)
    check = export_checks(fitted, GRID)["data"]
    assert (check.status, check.cause) == expected


def test_one_wrong_row_among_lost_digits_is_wrong():
    fitted = linear_model.LinearRegression().fit(X + 3000.0, AMOUNT)
    rows = X + np.float32(3000)
    assert export_checks(fitted, rows)["data"].cause == "precision"
    model = spoil_one_row(export(fitted, rows, "test", {}), rows[7], 0.5)
    assert export_checks(fitted, rows, model)["data"].cause == "wrong"


def test_swapped_labels_of_one_target_among_several_are_wrong():
    fitted = MultiOutputClassifier(linear_model.LogisticRegression()).fit(X, (X > 0).astype(int))
    model = export(fitted, X, "test", TENSORS)
    labels = next(a for n in model.graph.node for a in n.attribute if "classlabels" in a.name)
    labels.ints.reverse()
    assert worst(export_checks(fitted, X, model, **TENSORS)) == ("fail", {"wrong"})


def test_weights_that_went_through_float16_are_wrong():
    fitted = linear_model.Ridge().fit(X, AMOUNT)
    model = export(fitted, X, "test", {})
    floats(model, "coefficients")[:] = fitted.coef_.astype("f2").tolist()
    assert worst(export_checks(fitted, X, model)) == ("fail", {"wrong"})


def test_stored_neighbours_that_went_through_float16_are_wrong():
    fitted = KNeighborsRegressor().fit(X[:250], AMOUNT[:250])
    model = export(fitted, X, "test", {})
    assert worst(export_checks(fitted, X[250:260], model))[0] == "pass"
    stored = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [250, 3])
    repack(stored, X[:250].astype("f2").astype("f"))
    checks = export_checks(fitted, X[250:260], model)
    assert (checks["data"].status, checks["boundaries"].status) == ("pass", "fail")


def test_a_threshold_one_step_off_is_a_boundary_and_further_off_is_wrong():
    fitted = ensemble.GradientBoostingRegressor(n_estimators=3).fit(X, AMOUNT)
    assert worst(export_checks(fitted, X))[0] == "pass"
    for move, verdict in (
        (lambda value: np.nextafter(np.float32(value), np.float32(9)), ("warn", {"boundary"})),
        (lambda value: value + 1e-3, ("fail", {"wrong"})),
    ):
        model = export(fitted, X, "test", {})
        floats(model, "nodes_values")[1] = move(floats(model, "nodes_values")[1])
        checks = export_checks(fitted, X, model)
        assert (worst(checks), checks["data"].status) == (verdict, "pass")


def test_rounded_splits_do_not_hide_one_that_moved():
    fitted = ensemble.HistGradientBoostingRegressor(max_iter=2, max_depth=3)
    fitted.fit(X[:200], AMOUNT[:200])  # so few that each split lies halfway between two of them
    model = export(fitted, X, "test", {})
    checks = export_checks(fitted, X, model)
    assert (checks["boundaries"].status, checks["firm-boundaries"].status) == ("warn", "pass")
    modes = next(a.strings for a in model.graph.node[0].attribute if a.name == "nodes_modes")
    splits = [n for n, mode in enumerate(modes) if mode != b"LEAF"]
    assert len(splits) > 8
    for split in splits:
        model = export(fitted, X, "test", {})
        values = floats(model, "nodes_values")
        values[split] = np.nextafter(np.float32(values[split]), np.float32(np.inf))
        assert export_checks(fitted, X, model)["firm-boundaries"].cause in ("boundary", "wrong")


def test_a_wrong_leaf_that_only_a_boundary_probe_reaches_is_wrong():
    fitted = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, AMOUNT)
    for leaf in range(fitted.get_n_leaves()):
        model = export(fitted, X, "test", {})
        floats(model, "target_weights")[leaf] += 0.01
        assert export_checks(fitted, X[:1], model)["boundaries"].cause == "wrong"


def test_integer_inputs_on_a_split_are_a_boundary():
    rows = RNG.integers(200, size=(3000, 3))
    steps = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0))
    check = export_checks(steps.fit(rows[:400], rows[:400] @ [1, 2, 3]), rows)["data"]
    assert (check.status, check.cause) == ("fail", "boundary")


def test_clipped_probabilities_make_no_tie():
    huber = linear_model.SGDClassifier("modified_huber", random_state=0)
    check = export_checks(huber.fit(X, np.digitize(AMOUNT, [-2, 0, 2])), X, **TENSORS)["data"]
    assert (check.status, check.cause, check.differences) == ("fail", "wrong", ("label:values",))


def test_truncating_floats_to_integers_is_wrong():
    fitted = StandardScaler().fit(X)
    model = export(fitted, X, "test", {})
    model.graph.node[-1].output[0] = "floats"
    model.graph.node.append(onnx.helper.make_node("Cast", ["floats"], ["variable"], to=7))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    assert export_checks(fitted, X, model)["data"].cause == "wrong"


@pytest.mark.parametrize("options", [{}, TENSORS])
def test_naive_bayes_on_long_documents_loses_digits_and_is_not_wrong(options):
    rng = np.random.default_rng(0)
    words = [f"word{number}" for number in range(30)]
    texts = np.array([" ".join(rng.choice(words, 1500)) for _ in range(200)], dtype=object)
    steps = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())
    check = export_checks(steps.fit(texts, rng.integers(3, size=200)), texts, **options)["data"]
    assert check.cause == "precision"


def test_a_large_column_does_not_hide_the_ruin_of_its_neighbour():
    rows = np.column_stack([RNG.normal(2e6, 1e5, 200), RNG.normal(1.7e9, 20, 200)])
    fitted = make_column_transformer((StandardScaler(), [1]), remainder="passthrough").fit(rows)
    check = export_checks(fitted, rows, export(fitted, rows.astype("f"), "test", {}))["data"]
    assert (check.status, check.cause) == ("fail", "precision")


@pytest.mark.parametrize(
    ("centre", "spread", "status"), [(48.8, 0.02, "warn"), (1.7e9, 300, "fail")]
)
def test_float64_rows_lose_precision_in_a_smooth_float32_model(centre, spread, status):
    rows = centre + spread * X.astype("d") + 1e-9
    fitted = make_pipeline(StandardScaler(), linear_model.LogisticRegression()).fit(
        rows, AMOUNT > 0
    )
    checks = export_checks(fitted, rows, export(fitted, rows.astype("f"), "test", {}))
    assert (checks["data"].status, checks["data"].cause) == (status, "precision")
    assert {check.cause for check in checks.values()} <= {None, "precision"}


def test_many_flips_in_one_row_of_a_forest_are_a_boundary():
    rows, target = datasets.load_diabetes(return_X_y=True, scaled=False)
    forest = ensemble.RandomForestRegressor(30, random_state=0)
    fitted = make_pipeline(SimpleImputer(), StandardScaler(), forest)
    checks = export_checks(fitted.fit(rows[:300].astype("f"), target[:300]), rows[300:].astype("f"))
    assert worst(checks) == ("fail", {"boundary"})


def test_a_wrong_fill_value_is_found_at_the_imputers_own_marker():
    fitted = make_pipeline(SimpleImputer(missing_values=-999.0), linear_model.Ridge()).fit(
        X + 1, AMOUNT
    )
    model = export(fitted, X, "test", {})
    floats(model, "imputed_value_floats")[1] = 1.01 * floats(model, "imputed_value_floats")[1]
    checks = export_checks(fitted, X, model)
    assert (worst(checks), checks["data"].status) == (("fail", {"wrong"}), "pass")


def test_rare_events_are_judged_by_their_own_scale():
    fitted = linear_model.LogisticRegression(C=1e-3).fit(X, AMOUNT > 0)
    fitted.intercept_[:] = -13
    model = export(fitted, X, "test", TENSORS)
    assert worst(export_checks(fitted, X, model, **TENSORS))[0] == "pass"
    floats(model, "intercepts")[:] = [12, -12]
    assert export_checks(fitted, X, model, **TENSORS)["data"].cause == "wrong"
