"""`--with`: a model is loaded, asked and converted by the releases that saved it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, run_steps, suite_file

from onnx_parity.engines.environments.install import (
    BUILD_STACK,
    make,
    settings_for,
    with_fitting_releases,
)

pytestmark = pytest.mark.e2e
TRAIN = """
import joblib, numpy as np, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

rng = np.random.default_rng(0)
rows = pd.DataFrame({"town": rng.choice(list("abc"), 200), "age": rng.normal(40, 9, 200)})
rows["visits"] = rng.poisson(3, 200)
rows.loc[::7, "age"] = np.nan
columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["town"]),
    (make_pipeline(SimpleImputer(), StandardScaler()), ["age"]),
    remainder="passthrough",
)
members = [LogisticRegression(), RandomForestClassifier(3), Boosting(max_iter=3)]
voting = VotingClassifier(list(zip("abc", members)), voting="soft")
model = make_pipeline(columns, voting).fit(rows, (rows.visits > 2) ^ (rows.town == "a"))
joblib.dump(model, "model.joblib")
rows.to_csv("rows.csv", index=False)
"""
IN_A_TEST = """
import onnx_parity, sklearn
assert sklearn.__version__ == "1.4.0"
assert onnx_parity.export(model, rows, "model.onnx").verdict == "pass"
onnx_parity.assert_parity(model, rows, "model.onnx")
onnx_parity.assert_parity(LogisticRegression().fit(rows[["visits"]], rows.town), rows[["visits"]])
"""


def python_with(release):
    folder = make(with_fitting_releases([f"scikit-learn=={release}"], False), beside=BUILD_STACK)
    return os.environ | settings_for(folder)


def test_a_pipeline_of_an_older_release_is_exported_and_checked(index, home):
    subprocess.run([sys.executable, "-c", TRAIN], env=python_with("1.5.2"), check=True)
    made = {path: path.stat().st_mtime for path in (home / "environments").glob("*/")}
    given, flag = ("model.joblib", "--data", "rows.csv"), ("--with", "scikit-learn==1.5.2")
    refused = cli("export", *given, "-o", "model.onnx")
    assert (refused.code, " ".join(flag) in refused.err) == (2, True), refused.err

    done = cli("export", *given, "-o", "model.onnx", *flag)
    assert (done.code, Path("model.onnx").exists()) == (0, True), done.out + done.err
    assert "ran with scikit-learn 1.5.2" in " ".join(done.out.split())
    offline = os.environ | {"UV_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    assert cli("check", given[0], "model.onnx", *given[1:], *flag, env=offline).code == 0
    assert made == {path: path.stat().st_mtime for path in (home / "environments").glob("*/")}

    entry = "name = 'old'\nestimator = 'model.joblib'\nonnx = 'model.onnx'\ndata = 'rows.csv'"
    keys = "reserializers = []\ntargets = []"
    suite = suite_file(f"{keys}\n[[model]]\n{entry}\nrequirements = ['{flag[1]}']")
    assert run_steps(suite).verdict == "pass"


def test_the_package_works_beside_the_oldest_scikit_learn(index):
    settings = python_with("1.4.0")
    subprocess.run([sys.executable, "-c", TRAIN + IN_A_TEST], env=settings, check=True)
    listed = cli("list", env=settings)
    assert (listed.code, "needs scikit-learn 1.9" in listed.err) == (2, True), listed.err
