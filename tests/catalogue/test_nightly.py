"""The catalogue, and the nightly suite."""

import pytest
from sklearn.base import BaseEstimator
from support import run, run_steps, suite_file

from onnx_parity.catalogue import estimators
from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.case import GraphRules, convert
from onnx_parity.core.results import globs
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.runs.planning.selection import select_cases


def test_a_newly_registered_estimator_without_a_recipe_is_reported(monkeypatch):
    class Novel(BaseEstimator):
        __module__ = "sklearn.novel"

        def __init__(self, required):
            self.required = required

    monkeypatch.setitem(estimators.operator_names, Novel, "SklearnNovel")
    assert [c.id for c in estimators.cases() if c.estimator is None] == ["sklearn/Novel/no-case"]


def test_variants_come_from_declared_choices():
    assert {
        "sklearn/SVR/kernel=sigmoid",
        "sklearn/MLPClassifier/multiclass-activation=tanh",
        "sklearn/StandardScaler/with_mean=False",
        "sklearn/RandomForestRegressor/decision_path",
        "sklearn/LogisticRegression/multiclass-opset-newest",
    } <= set(catalogue())


def test_each_assertion_on_a_graph_can_fail():
    case = catalogue()["sklearn/Ridge/f32"]
    model = convert(case, *case.train(0))
    assert GraphRules(("LinearRegressor",), ("MatMul",), ("variable",), 0).unmet_by(model) == []
    assert len(GraphRules(("MatMul",), ("LinearRegressor",), ("y",), 1).unmet_by(model)) == 4


@pytest.mark.parametrize("name", ["pipelines/target-encoded", "generated/010"])
def test_a_pipeline_with_a_target_encoder_trains_the_same_each_time(name):
    case = catalogue()[name]
    assert case.convert(case, *case.train(0)) == case.convert(case, *case.train(0))


def test_the_custom_converters_pass(workers):
    report = run_steps("nightly", "custom/*")
    assert (report.verdict, len(report.cases)) == ("pass", 4)
    assert set(report.counts) <= {"pass", "skipped"}


@pytest.mark.e2e
def test_a_sample_of_nightly_is_green_and_repeatable(servers, workers):
    """Every estimator and operator, and every 75th case. `make nightly` runs them all."""
    ids = [case.id for case in select_cases(load_suite("nightly"), [])[0]]
    firsts = {
        case.rpartition("/")[0]: case
        for case in reversed(ids)
        if not case.startswith(("lowered/", "repaired/"))
    }
    repeated = ["*/train-f32", "sklearn/Pipeline/*"]
    chosen = [*map(globs.escape, {*firsts.values(), *ids[::75]}), *repeated]
    outcome = run(suite_file(f"extends = 'nightly'\ncases = {chosen}"), seconds=900)
    report = outcome.report
    assert outcome.code == 0, outcome.out
    assert report["stale_expectations"] == []
    names = {check["case"].split("/")[1] for check in report["checks"]}
    assert len(estimators.registered()) == 139
    assert names >= {cls.__name__ for cls in estimators.registered()}

    again = run_steps(suite_file(f"extends = 'nightly'\ncases = {repeated}", "again.toml"))
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert all(statuses[check.id] == check.status for check in again.checks)
    bundles = {case["id"]: case["bundle"] for case in report["cases"]}
    assert all(bundles[case.id] == case.bundle for case in again.cases)
