"""`onnx-parity check`, and users' models in a suite."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
import sklearn
import skops.io
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from support import ROOT, cli, mlflow_runs, parents, run, run_steps, suite_file

from onnx_parity.catalogue.custom.from_operators import Winsorizer
from onnx_parity.core.storage.backends import open_backend

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"Net weight": RNG.normal(size=40), "code": RNG.choice(["007", "NA"], 40)})
COLUMNS = make_column_transformer((SimpleImputer(), ["Net weight"]), (OneHotEncoder(), ["code"]))
MODEL = make_pipeline(COLUMNS, Ridge()).fit(FRAME, RNG.normal(size=40))


@pytest.fixture(autouse=True)
def files(home):
    joblib.dump(MODEL, "model.joblib", compress=3)
    FRAME.assign(target=1).to_csv("rows.csv", sep=";", decimal=",", index=False)


def check(*arguments):
    return cli("check", *arguments, "--data", "rows.csv", "--json", "report.json")


def test_a_converted_model_passes_and_its_changed_file_fails(home):
    outcome = check(
        "model.joblib", "--dump", "kept", "--target", "reference", "--reserializer", "json"
    )
    assert (outcome.code, outcome.err, home.exists()) == (0, "", False)
    assert {c["stage"] for c in outcome.checks("pass")} == {"export", "reserialize", "runtime"}
    kept = Path("kept/models/model")
    assert (kept / "optimized.ort-cpu.onnx").exists()
    assert (kept / "reserialized/json/model.onnx").exists()

    model = onnx.load(kept / "model.onnx")
    next(
        a for n in model.graph.node for a in n.attribute if a.name == "imputed_value_floats"
    ).floats[0] += 1
    onnx.save(model, "changed.onnx")
    skops.io.dump(MODEL, "model.skops")
    outcome = check("model.skops", "changed.onnx")
    assert (outcome.code, [c["inputs"] for c in outcome.checks("fail")]) == (1, ["missing-values"])
    assert "The 40 real rows agree" in outcome.out
    assert check("model.skops", "changed.onnx", "--skip-probe", "missing-values").code == 0


def test_the_smallest_input_is_in_the_names_of_the_files_header():
    rows = RNG.normal(size=(60, 2))
    joblib.dump(DecisionTreeRegressor(random_state=0).fit(rows, rows[:, 1] ** 3), "tree.joblib")
    pd.DataFrame(rows, columns=["age", "bmi"]).to_csv("rows.csv")
    assert "bmi=NaN" in check("tree.joblib").out


def test_a_plugin_and_another_patch_of_scikit_learn(monkeypatch):
    FRAME[["Net weight"]].to_csv("rows.csv")
    with monkeypatch.context() as older:
        older.setattr("sklearn.base.__version__", f"{sklearn.__version__.rpartition('.')[0]}.99")
        steps = make_pipeline(Winsorizer(), Ridge()).fit(FRAME[["Net weight"]], range(40))
        Path("model.pkl").write_bytes(pickle.dumps(steps))
    outcome = check("model.pkl")
    assert (outcome.code, "--plugin" in outcome.out) == (1, True)
    outcome = check("model.pkl", "--plugin", "onnx_parity.catalogue.custom.from_operators")
    assert outcome.code == 0


def test_the_flag_for_an_output_is_advised_and_taken():
    rows = RNG.normal(size=(40, 2)).astype("f")
    joblib.dump(fitted := LogisticRegression().fit(rows, rows[:, 0] > 0), "logistic.joblib")
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    margins = to_onnx(fitted, rows, options={"zipmap": False, "raw_scores": True})
    onnx.save(margins, "margins.onnx")
    given = ("logistic.joblib", "margins.onnx", "--skip-probe", "*")
    flag, outcome = ("--output", "probabilities=decision_function"), check(*given)
    assert (outcome.code, " ".join(flag) in " ".join(outcome.out.split())) == (1, True)
    assert check(*given, *flag).code == 0
    assert "as NAME=METHOD" in check(*given, "--output", "report.json").err


def test_bad_files_get_one_message():
    joblib.dump(Ridge(), "unfitted.joblib")
    Path("short.joblib").write_bytes(Path("model.joblib").read_bytes()[:90])
    for arguments, text in {
        ("unfitted.joblib",): "not fitted",
        ("short.joblib",): "cut short",
        ("model.joblib", "rows.csv"): "not an ONNX model",
        ("model.joblib", "--atol", "-1"): "greater than or equal to 0",
    }.items():
        outcome = check(*arguments)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert text in outcome.err


class RunsCode:
    def __reduce__(self):
        return os.mkdir, (str(Path("ran").absolute()),)


def test_models_in_a_suite(s3):
    bucket = open_backend(s3)
    bucket.write("rows.csv", Path("rows.csv").read_bytes())
    bucket.write("model.joblib", Path("model.joblib").read_bytes())
    bucket.write("hostile.pkl", pickle.dumps(RunsCode()))
    entries = {
        "local": 'estimator = "model.joblib"\ndata = "rows.csv"',
        "remote": f'estimator = "{s3}/model.joblib"\ndata = "{s3}/rows.csv"\ntrust = true',
        "untrusted": f'estimator = "{s3}/hostile.pkl"\ndata = "rows.csv"',
        "trained": 'estimator = "planted:forest"',
    }
    tables = "".join(f'[[model]]\nname = "{name}"\n{keys}\n' for name, keys in entries.items())
    report = run_steps(suite_file('reserializers = ["json"]\n' + tables))
    failing = {c.case: c for c in report.checks if c.status in ("fail", "error", "known")}
    assert [case.id for case in report.cases] == [f"models/{name}" for name in entries]
    assert {name: c.status for name, c in failing.items()} == {
        "models/untrusted": "error",
        "models/trained": "fail",
    }
    assert "trust = true" in failing["models/untrusted"].message
    assert not Path("ran").exists()


@pytest.mark.e2e
@pytest.mark.slow
def test_the_example_guards_a_registered_model(servers):
    shutil.copytree(ROOT / "examples/registered-model", ".", dirs_exist_ok=True)
    subprocess.run([sys.executable, "register.py"], check=True, capture_output=True)
    outcome = run("guard.toml")
    assert outcome.code == 0, outcome.out
    assert {found.info.run_name.split()[-1] for found in mlflow_runs()} >= {"models/progression"}

    command = ("check", "models:/progression@champion", "--data", "held-out.csv")
    refused = cli(*command)
    assert (refused.code, "--trust" in refused.err) == (2, True)
    assert cli(*command, "--trust", "--log").code == 0
    assert {(r.data.tags["suite"], r.data.tags["verdict"]) for r in parents(mlflow_runs())} == {
        ("guard", "pass"),
        ("check", "pass"),
    }


def test_a_logged_check_is_not_taken_for_a_damaged_store():
    assert check("model.joblib", "--log").code == 0
    for command in (["explain"], ["accept", "--reason", "why"]):
        outcome = cli(*command)
        assert (outcome.code, "of a single check" in outcome.err) == (2, True), outcome.err


def test_refused_rows_come_with_how_the_file_was_decoded():
    Path("rows.csv").write_bytes("Net weight,code\n1,Zoë\n".encode("cp1252"))
    assert "read as cp1252" in check("model.joblib").err
    assert "as utf-8" in check("model.joblib", "--encoding", "utf-8").err


def test_a_suites_module_is_found_beside_it():
    Path("other").mkdir()
    Path("other/mine.py").write_text("def same(model):\n    return model")
    Path("other/suite.toml").write_text("probes = []\n[reserializer.mine]\nfunction = 'mine:same'")
    outcome = check("model.joblib", "--suite", "other/suite.toml")
    assert outcome.code == 0, outcome
    assert "mine" in {found["reserializer"] for found in outcome.checks("pass")}
