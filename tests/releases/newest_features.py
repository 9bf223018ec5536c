"""What needs scikit-learn 1.10, above all the `categorical_features` of trees and forests."""

import numpy as np
import onnx
import pandas as pd
import pytest
from plain_files import FILE, answers, assert_exports_rightly, refusal
from sklearn import ensemble, tree
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import onnx_parity
from onnx_parity.convert import table
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.frameworks.sklearn import tree_tables
from onnx_parity.frameworks.sources import source_of
from onnx_parity.jobs.conversion import convert
from onnx_parity.jobs.own_model import examine_objects

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "size": RNG.normal(size=400),
        "town": pd.Series([f"town {n}" for n in RNG.integers(70, size=400)]).mask(
            RNG.random(400) < 0.1
        ),
        "weight": np.where(RNG.random(400) < 0.1, np.nan, RNG.normal(size=400)),
        "code": RNG.choice([3, 10, 42, -1], 400),
    }
)
SCORE = ROWS["size"] + ROWS["town"].str[-1].isin(list("137")) * 2 + (ROWS["code"] == 10)
OTHERS = ROWS.assign(town=RNG.choice(["town 3", "unseen", "town 69"], 400), code=np.arange(400))
SETTINGS = {"categorical_features": ["town", "code"], "random_state": 0}


def fitted(model, rows=ROWS):
    return model.fit(rows, SCORE if is_regressor(model) else SCORE > 1)


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(**SETTINGS),
        tree.DecisionTreeClassifier(**SETTINGS),
        tree.ExtraTreeRegressor(**SETTINGS),
        ensemble.RandomForestRegressor(3, **SETTINGS),
        ensemble.RandomForestClassifier(3, **SETTINGS),
        ensemble.ExtraTreesClassifier(3, **SETTINGS),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_leaf_is_exact_and_verified(model):
    report = assert_exports_rightly(fitted(model), ROWS, pd.concat([ROWS, OTHERS]))
    [leaves] = [check.coverage["leaves"] for check in report.checks if check.coverage]
    count = sum(own.get_n_leaves() for own in getattr(model, "estimators_", [model]))
    assert (leaves["verified"], leaves["total"]) == (count, count)
    assert "tree-categories" in report.repairs


def test_a_forest_behind_other_steps():
    front = make_column_transformer((StandardScaler(), ["size"]), ("passthrough", ["town"]))
    forest = ensemble.RandomForestRegressor(3, categorical_features=[1], random_state=0)
    assert_exports_rightly(fitted(make_pipeline(front, forest)), ROWS, OTHERS)


def test_the_stock_export_fails_and_export_is_recommended():
    rows = ROWS[["size", "code"]].to_numpy("f")
    report = onnx_parity.check(
        fitted(tree.DecisionTreeRegressor(categorical_features=[1]), rows), rows
    )
    assert (report.verdict, "tree-categories" in repr(report)) == ("fail", True)


def test_a_file_that_sends_one_category_astray_fails():
    model = fitted(ensemble.ExtraTreesRegressor(3, **SETTINGS))
    assert_exports_rightly(model, ROWS)
    right, file = answers(ROWS), onnx.load(FILE)
    [trees] = [node for node in file.graph.node if node.op_type == "TreeEnsembleRegressor"]
    found = {attribute.name: attribute for attribute in trees.attribute}
    values = onnx.numpy_helper.to_array(found["nodes_values_as_tensor"].t).copy()
    values[np.flatnonzero(np.array(found["nodes_modes"].strings) == b"BRANCH_EQ")[-1]] = 999
    found["nodes_values_as_tensor"].t.CopyFrom(onnx.numpy_helper.from_array(values))
    onnx.save(file, FILE)
    unaffected = ROWS[(answers(ROWS) == right).ravel()]
    assert onnx_parity.check(model, unaffected, FILE).verdict == "fail"


def test_a_misread_hash_is_no_pass(monkeypatch):
    model = fitted(ensemble.ExtraTreesRegressor(2, max_depth=3, **SETTINGS))
    monkeypatch.setattr(tree_tables, "_mixed", lambda x: x)
    file = convert("models/m", source_of(model), ROWS, "repaired")
    checks = examine_objects(adhoc_suite("test"), "models/m", model, ROWS, file, "repaired").checks
    assert any("misread the model's trees" in check.message for check in checks)


def test_an_unknown_kind_of_split_is_refused():
    model = fitted(tree.DecisionTreeRegressor(**SETTINGS))
    state = model.tree_.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"]["split_kind"][0] = 3
    model.tree_.__setstate__(state)
    assert "splits of the kind 3" in refusal(model, ROWS)


def test_splines_of_a_constant_column():
    rows = ROWS[["size"]].assign(constant=2.0)
    assert_exports_rightly(SplineTransformer().fit(rows), rows)


def test_periodic_splines_with_uneven_knots():
    for seed in range(4):
        rows = np.random.default_rng(seed).uniform(0, 10, (200, 1))
        model = SplineTransformer(knots="quantile", extrapolation="periodic")
        assert_exports_rightly(model.fit(rows), rows)


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_trees_tell_large_ids_from_their_neighbours(classes, monkeypatch):
    rows = np.c_[RNG.choice(20240100 + np.arange(4) * 4, 400), ROWS["size"]]
    member = tree.DecisionTreeClassifier(max_depth=2, categorical_features=[0])
    model = ensemble.AdaBoostClassifier(member, n_estimators=3, random_state=0)
    model.fit(rows, (np.isin(rows[:, 0], [20240104, 20240108]) + (rows[:, 1] > 1)) % classes)
    assert_exports_rightly(model, rows, np.r_[rows, rows + np.array([1, 0])])
    monkeypatch.delitem(table.CONVERTERS, "AdaBoostClassifier")  # skl2onnx rounds to float32
    report = onnx_parity.export(model, rows, FILE)
    assert "unseen-categories" in [check.inputs for check in report.checks if check.fails]


def test_nullable_floats_as_categories():
    rows = ROWS.assign(code=(ROWS["code"] / 4).astype("Float64").mask(ROWS["size"] > 1))
    assert_exports_rightly(fitted(tree.DecisionTreeRegressor(max_depth=3, **SETTINGS), rows), rows)
