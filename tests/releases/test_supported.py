"""The product on the oldest and the newest releases that it supports, each in a new environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TESTS, cli, run, run_steps, suite_file

from onnx_parity.engines.environments.pythons import find_python

NEW_FOREST = """
import joblib, pandas as pd
from sklearn.ensemble import RandomForestRegressor
rows = pd.DataFrame({"town": list("abcd") * 25, "size": range(100)})
model = RandomForestRegressor(3, categorical_features=["town"]).fit(rows, rows["size"] % 8)
joblib.dump(model, "model.joblib")
rows.to_csv("rows.csv", index=False)
"""
EXPORT = ("export", "model.joblib", "--data", "rows.csv", "-o", "model.onnx")


def installed(needs, folder, python, resolution):
    """Return the `bin` folder of an environment that has the package and its boosting extras."""
    uv, extras = needs(os.environ.get("UV", "uv")), f"{ROOT}[xgboost,lightgbm,catboost]"
    subprocess.run([uv, "venv", "-q", "--no-project", "--python", python, folder], check=True)
    install = [uv, "pip", "install", "-q", "--no-config", "--python", folder]
    subprocess.run([*install, "--resolution", resolution, "-e", extras], check=True)
    subprocess.run([*install, "pytest", "hypothesis"], check=True)
    return folder / "bin"


def passes(programs, *files):
    paths = [TESTS / "releases" / name for name in ("test_private_names.py", *files)]
    command = [programs / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *paths]
    done = subprocess.run([*command, "--basetemp", "inner"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr


@pytest.fixture(scope="module")
def newest(needs, tmp_path_factory):
    python = needs("Python 3.13", lambda _: find_python("3.13"))
    return installed(needs, tmp_path_factory.mktemp("newest"), python, "highest")


def test_everyday_models_on_the_oldest_releases(needs, index, tmp_path):
    python = needs("Python 3.11", lambda _: find_python("3.11"))
    passes(installed(needs, tmp_path / "oldest", python, "lowest-direct"), "everyday_models.py")


def test_everyday_models_on_the_newest_releases(index, newest):
    passes(newest, "everyday_models.py", "newest_features.py")


def test_the_default_suite_on_the_newest_releases(index, newest):
    outcome = run(command=newest / "onnx-parity")
    assert (outcome.code, outcome.report["verdict"]) == (0, "pass"), outcome.out + outcome.err


def test_a_release_that_needs_a_newer_python_runs_in_one(index, newest):
    subprocess.run([newest / "python", "-c", NEW_FOREST], check=True)
    flag = ("--with", "scikit-learn==1.10.0")
    assert " ".join(flag) in cli(*EXPORT).err
    done = cli(*EXPORT, *flag)
    assert (done.code, Path("model.onnx").exists()) == (0, True), done.out + done.err
    assert "ran with scikit-learn 1.10.0" in " ".join(done.out.split())

    upgrade = (
        f"requirements = ['{flag[1]}']\nagainst_installed = true\ncases = ['sklearn/*/smoke-iris']"
    )
    assert run_steps(suite_file(upgrade)).verdict == "pass"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python takes scikit-learn 1.10")
def test_without_a_newer_python_the_message_says_so(index, tmp_path):
    hidden = {"PATH": str(tmp_path), "PYENV_ROOT": str(tmp_path)}
    hidden["UV_PYTHON_INSTALL_DIR"] = str(tmp_path)
    done = cli(*EXPORT, "--with", "scikit-learn==1.10.0", env=os.environ | hidden)
    assert done.code
    assert "needs Python 3.12" in done.err
    assert "this machine has none" in done.err


def test_a_pin_that_no_python_takes_is_the_one_that_is_named(index):
    done = cli(*EXPORT, "--with", "scikit-learn==1.10.0", "--with", "numpy==1.19.0")
    assert "numpy==1.19.0" in done.err.partition("cannot be made")[2]
