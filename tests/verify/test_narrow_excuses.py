"""A tie or a boundary does not hide a fault in somebody else's file."""

import numpy as np
import onnxruntime
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsRegressor
from xgboost import XGBRegressor

import onnx_parity
from onnx_parity.convert.stock import stock_file
from onnx_parity.frameworks.sources import source_of

RNG = np.random.default_rng(0)


def stock(model, rows):
    return stock_file(source_of(model), rows, "test")[0]


def named(file, name):
    return next(a for node in file.graph.node for a in node.attribute if a.name == name)


def verdict_of_a_wrong_file(model, rows, file, witness):
    [answers, *_] = onnxruntime.InferenceSession(file.SerializeToString()).run(None, {"X": witness})
    assert np.abs(answers.ravel() - model.predict(witness)).max() > 0.5
    return onnx_parity.check(model, rows, file).verdict


def test_many_ties_do_not_excuse_another_number_of_neighbours():
    rows = RNG.integers(0, 2, (600, 3)).astype("f")
    target = rows @ [1, 2, 4] + RNG.normal(0, 5, 600)
    model, other = (KNeighborsRegressor(k).fit(rows, target) for k in (5, 15))
    assert verdict_of_a_wrong_file(model, rows[:100], stock(other, rows), rows) == "fail"


def test_a_flip_at_a_whole_number_is_no_rounding():
    rows = np.arange(200, dtype="f")[:, None]
    model = XGBRegressor(n_estimators=4, max_depth=1).fit(rows, (rows[:, 0] >= 100) * 10)
    file = stock(model, rows)
    assert onnx_parity.check(model, rows[1::2], file).verdict == "pass"
    modes = named(file, "nodes_modes").strings
    modes[:] = [mode.replace(b"_LT", b"_LEQ") for mode in modes]
    assert verdict_of_a_wrong_file(model, rows[1::2], file, rows) == "fail"


def test_a_date_that_is_some_days_off_is_no_rounding():
    rows = np.arange(20240300, 20240332, 2, dtype="f")[:, None]
    model = GradientBoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1)
    file = stock(model.fit(rows, (rows[:, 0] > 20240305) * 100), rows)
    named(file, "nodes_values").floats[0] += 16
    ends = np.float32([[20230101], [20250101]])
    assert verdict_of_a_wrong_file(model, ends, file, rows) == "fail"


def test_a_lost_weight_of_a_column_that_the_rows_leave_at_zero():
    rows = np.c_[RNG.normal(size=200), np.r_[np.zeros(100), RNG.uniform(0, 1e6, 100)]]
    model = Ridge().fit(rows, rows @ [1000, 1e-3] + 1e5)
    file = stock(model, rows := rows.astype("f"))
    named(file, "coefficients").floats[1] = 0
    assert verdict_of_a_wrong_file(model, rows[:100], file, rows) == "fail"


def test_a_wrong_label_of_a_class_that_no_row_gets():
    rows = np.eye(12, dtype="f")
    model = LogisticRegression(C=100).fit(rows, np.arange(12) + 10)
    file = stock(model, rows)
    named(file, "classlabels_ints").ints[7] = 99
    report = onnx_parity.check(model, rows[:4], file, skip_probes="*")
    assert (report.verdict, "index 7" in report.checks[-1].message) == ("incomplete", True)


def test_each_category_of_naive_bayes_is_tried():
    rows = RNG.integers(0, 9, (300, 2))
    report = onnx_parity.check(CategoricalNB().fit(rows, rows[:, 0] % 2), rows[:3])
    assert report.coverage["categories"]["verified"] == 18
