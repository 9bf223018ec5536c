"""Bad usage and bad input: exit 2, the cause and the fix, and no traceback."""

import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
import pytest
from sklearn.linear_model import Ridge
from support import cli

from onnx_parity.cli.main import main
from onnx_parity.convert.stock import export
from onnx_parity.core.errors import describe
from onnx_parity.core.suites.loading import load_suite


@pytest.fixture
def refused(capsys):
    def call(*arguments):
        assert main(arguments) == 2
        return capsys.readouterr().err

    return call


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["rnu"], "Did you mean 'run'?"),
        (["run", "smoek"], "Did you mean 'smoke'?"),
        (["run", "absent.toml"], "absent.toml does not exist"),
        (["run", "."], "Is a directory"),
        (["run", "--target", "ort-cpi"], "Did you mean 'ort-cpu'?"),
        (["run", "--reserializer", "jsno"], "Did you mean 'json'?"),
        (["run", "--reserializer", "cp {input}"], "must name both files"),
        (["run", "--reserializer", "no-such-tool {input} {output}"], "was not found"),
        (["run", "--strcit"], "Did you mean '--strict'?"),
        (["run", "--json", "."], "Cannot write"),
        (["publish"], "no finished run"),
        (["accept", "--reason", " "], "--reason is empty"),
    ],
)
def test_bad_arguments(arguments, text, refused):
    assert text in refused(*arguments)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("targest = []", "Unknown key 'targest'. Did you mean 'targets'?"),
        ("[[tolerance]]\nrtoll = 1", "In tolerance #1: Unknown key 'rtoll'. Did you mean 'rtol'?"),
        ('[tolerance]\ntarget = "refrence"', "Did you mean 'reference'?"),
        ('[target.x]\nengine = "onnxruntim"', "Did you mean 'onnxruntime'?"),
        ('probes = ["zeroes"]', "Did you mean 'zeros'?"),
        ("[tolerance]\natol = nan", "finite number"),
        ("[tolerance]\nquantile = 0", "greater than 0"),
        ('seed = "one"', "seed: Input should be a valid integer"),
        ("cases = [", "not valid TOML"),
        ('extends = "suite.toml"', "extends itself"),
        (
            '[[expectation]]\nname = "a"\nreason = "b"\n'
            '[[expectation.symptom]]\nchecks = ["*"]\nstatus = "fail"',
            "needs its `cause` and a ceiling",
        ),
    ],
)
def test_bad_suites(content, text, refused):
    Path("suite.toml").write_text(content)
    assert text in refused("run", "suite.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_saved_on_windows(encoding):
    Path("suite.toml").write_bytes('name = "café"\r\nseed = 3\r\n'.encode(encoding))
    suite = load_suite("suite.toml")
    assert (suite.name, suite.seed) == ("café", 3)


def test_a_suite_extends_another():
    Path("suite.toml").write_text('extends = "smoke"\ntargets = ["reference"]')
    suite = load_suite("suite.toml")
    assert (suite.cases, list(suite.targets)) == (load_suite("smoke").cases, ["reference"])


def test_a_parents_paths_stay_its_own():
    Path("base").mkdir()
    Path("base/suite.toml").write_text(
        "model = [{name = 'a', estimator = 'a.skops', data = 's3://b/c', plugins = ['p.py', 'q']},"
        "{name = 'b', estimator = 'models:/b@c'}, {name = 'c', estimator = 'module:make'}]\n"
        "test_folder = [{name = 'd', path = 'd'}]\n"
        "cut = [{name = 'e', onnx = 'e.onnx', operator = 'Add'}]"
    )
    Path("suite.toml").write_text("extends = 'base/suite.toml'")
    suite, base = load_suite("suite.toml"), Path("base").absolute()
    assert [m.estimator for m in suite.models] == [f"{base}/a.skops", "models:/b@c", "module:make"]
    assert (suite.models[0].data, suite.models[0].plugins) == ("s3://b/c", [f"{base}/p.py", "q"])
    assert (suite.test_folders[0].path, suite.cuts[0].onnx) == (f"{base}/d", f"{base}/e.onnx")


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "smoek"),
        ("compare", "absent.onnx", "absent.onnx"),
        ("check", "m.joblib", "--data", "rows.csv", "--target", "ort-cpi"),
    ],
)
def test_bad_input_leaves_no_earlier_pass(arguments):
    Path("report.json").write_text('{"verdict": "pass"}')
    outcome = cli(*arguments, "--json", "report.json", "--junit", "new.xml")
    assert (outcome.code, outcome.report["verdict"]) == (2, "incomplete")
    assert outcome.report["problems"][0] in outcome.err
    assert not Path("new.xml").exists()


def test_a_mistyped_filter_names_the_nearest_case():
    outcome = cli("run", "-k", "iris", "-k", "RandomForrestRegressor")
    assert outcome.code == 2
    assert "Did you mean 'RandomForestRegressor'?" in outcome.err


def test_list_shows_cases_targets_and_reserializers():
    outcome = cli("list", "-k", "*iris*")
    assert outcome.code == 0
    for text in ("Cases (3)", "sklearn/StandardScaler/smoke-iris", "reference", "external-data"):
        assert text in outcome.out


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "onnx_parity", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout or "Verdict: pass" in done.stdout
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    imported = imported_by("run", "--help")
    assert not imported & {"numpy", "onnx", "prefect", "mlflow", "pydantic", "rich"}


@pytest.mark.parametrize(
    "arguments",
    [("check", "m.joblib", "m.onnx", "--data", "rows.npy"), ("compare", *["m.onnx"] * 2)],
)
def test_only_the_worker_imports_the_stack(arguments):
    rows = np.random.default_rng(0).normal(size=(30, 2)).astype("f")
    ridge = Ridge().fit(rows, rows.sum(axis=1))
    joblib.dump(ridge, "m.joblib")
    np.save("rows.npy", rows)
    onnx.save(export(ridge, rows, "ridge", {}), "m.onnx")
    assert not imported_by(*arguments) & {"onnx", "onnxruntime", "sklearn", "pandas"}


def test_secrets_do_not_reach_messages(monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "admin:hunter2")
    error = OSError("no route to https://me:p%40ss@host/api with admin:hunter2")
    assert describe(error) == "OSError: no route to https://***@host/api with ***"
