"""No cell of a user's rows reaches an alert, Prefect or MLflow, unless the user shares them."""

import json
import os
from pathlib import Path

import joblib
import mlflow
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from registry import register
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import mlflow_runs, run, suite_file

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.layout import Column, ReadOptions
from onnx_parity.inputs.readers.tables import read_table
from onnx_parity.runs.store.objects import Store

# Every number starts with one of these, however it is written in a message.
CANARIES = (b"7391826", b"7.391826", b"7.392e+11", b"anary")
RANDOM = np.random.default_rng(0)
TRAINING = pd.DataFrame(
    {"pay": RANDOM.uniform(7e11, 7.3e11, 60), "town": RANDOM.choice(["Ayr", "Rye"], 60)}
)
SECRET = pd.DataFrame(
    {"pay": 7.3918262e11 + np.arange(40) * 100.5, "town": [f"canary{n}" for n in range(40)]}
)


def mixed(last, unknown="ignore"):
    encoder = OneHotEncoder(handle_unknown=unknown, sparse_output=False)
    columns = make_column_transformer((encoder, ["town"]), ("passthrough", ["pay"]))
    return make_pipeline(columns, last).fit(TRAINING, TRAINING["pay"] % 7)


def canaries_in(*places):
    files = [file for place in places for file in (place, *place.rglob("*")) if file.is_file()]
    assert files
    return {(file.name, word) for file in files for word in CANARIES if word in file.read_bytes()}


@pytest.fixture
def suite():
    """Models that fail on their rows, in each way in which a message can quote one."""
    SECRET.to_csv("secret.csv", index=False)
    SECRET.assign(pay="canary").to_csv("bad.csv", index=False)
    SECRET.to_csv("headless.csv", index=False, header=["canary", "Canary"])
    Path("words.txt").write_text("\n".join(f"canaryİ{n} İzmir canary" for n in range(9)))
    identity = StandardScaler(with_mean=False, with_std=False).fit(TRAINING[["pay"]])
    file = skl2onnx.to_onnx(identity, np.zeros((1, 1)))
    for node in file.graph.node:
        node.output[:] = ["right" if name == "variable" else name for name in node.output]
    file.graph.node.append(onnx.helper.make_node("Sub", ["right", "right"], ["variable"]))
    onnx.save(file, "zeros.onnx")
    Path("documents.csv").write_text(Path("words.txt").read_text())
    Path("money.csv").write_text("$7391826.5\n$7391826.6\n")
    Path("eager.py").write_text("float('canary')")
    words = make_pipeline(TfidfVectorizer(), LogisticRegression())
    models = {
        "copied": (identity, "secret.csv", "onnx = 'zeros.onnx'"),
        "forest": (mixed(RandomForestRegressor(3, random_state=0)), "secret.csv", ""),
        "words": (words.fit(["İzmir one", "two words"], [0, 1]), "words.txt", ""),
        "documents": (words, "documents.csv", ""),
        "money": (StandardScaler().fit([[0], [1]]), "money.csv", ""),
        "plugged": (identity, "secret.csv", "plugins = ['eager.py']"),
        "refusing": (mixed(Ridge(), "error"), "secret.csv", ""),
        "bad-cell": (mixed(Ridge()), "bad.csv", ""),
        "headless": (mixed(Ridge()), "headless.csv", "columns = ['canary', 'absent']"),
    }
    text = "targets = ['reference']\nreserializers = ['planted:add_500']\n"
    for name, (model, rows, more) in models.items():
        joblib.dump(model, f"{name}.joblib")
        text += (
            f"[[model]]\nname = '{name}'\nestimator = '{name}.joblib'\ndata = '{rows}'\n{more}\n"
        )
    return suite_file(text)


@pytest.mark.e2e
def test_every_cell_stays_on_the_machine(suite, webhook, home, monkeypatch):
    def outside():
        Path("alerts.json").write_text(json.dumps(webhook))
        databases = [*home.glob("mlflow.db*"), *home.glob("prefect/prefect.db*")]
        assert {"mlflow.db", "prefect.db"} <= {file.name for file in databases}
        return canaries_in(Path("alerts.json"), home / "mlartifacts", *databases)

    outcome = run(suite, "--html", "local.html")
    failing = {check["case"] for check in outcome.checks("fail", "error")}
    assert (outcome.code, len(failing), len(webhook)) == (1, 9, 1)
    assert outside() == set()
    said = (home / "prefect" / "prefect.db").read_bytes() + b"".join(
        file.read_bytes() for file in home.glob("prefect/prefect.db-wal")
    )
    assert b"line 2 has a value in the column 'pay'" in said
    assert "line 2 has 'canary' in the column 'pay'" in outcome.out
    page = Path(Store().page_url(outcome.report["run"]["id"]).removeprefix("file://"))
    for local in (Path("local.html"), Path("report.json"), page):
        assert {word for _, word in canaries_in(local)} >= {b"7391826", b"anary"}

    monkeypatch.setenv("ONNX_PARITY_SHARE_VALUES", "1")
    Path(suite).rename("shared.toml")
    run("shared.toml")
    found = {file.partition("-wal")[0] for file, _ in outside()}
    assert found >= {"alerts.json", "mlflow.db", "prefect.db", "report.html", "results.json"}


def test_check_and_export_log_none_either(suite, client, command, home):
    assert command("check", "copied.joblib", "zeros.onnx", "--data", "secret.csv").code == 1
    flags = ["--data", "secret.csv", "-o", "m.onnx", "--register", name := "private"]
    assert command("export", "forest.joblib", *flags).code == 0
    database = Path(os.environ["MLFLOW_TRACKING_URI"].removeprefix("sqlite:///"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    joblib.dump(encoder.fit([["Ayr"], ["Rye"]]), "towns.joblib")
    SECRET["town"].to_csv("towns.csv", index=False, header=False)
    for model in ("towns", "documents"):  # the first line of each could be a header
        flags = ["--data", f"{model}.csv", "-o", "other.onnx", "--register", model]
        assert command("export", f"{model}.joblib", *flags).code == 0
    assert canaries_in(database, home / "mlartifacts") == set()
    figures = (r.data.metrics for r in mlflow_runs())
    errors = [value for own in figures for key, value in own.items() if "error." in key]
    assert any(errors)
    assert errors == [float(f"{error:.3g}") for error in errors]
    served = mlflow.pyfunc.load_model(f"models:/{name}/1")
    expected = joblib.load("forest.joblib").predict(served.input_example)
    np.testing.assert_allclose(served.predict(served.input_example), expected, rtol=1e-5)


def test_the_example_of_a_file_that_refuses_unknown_text_has_its_own_categories(
    client, command, name
):
    source, examples = register(name, mixed(Ridge(), "error")), []
    for number, (_, rows) in enumerate(TRAINING.groupby("town"), 1):
        rows.to_csv("training.csv", index=False)
        flags = ["--data", "training.csv", "-o", "m.onnx", "--register", f"{name}-onnx"]
        assert command("export", source, *flags).code == 0
        examples.append(mlflow.pyfunc.load_model(f"models:/{name}-onnx/{number}").input_example)
    pd.testing.assert_frame_equal(*examples)  # so it tells nothing of the rows
    assert set(examples[0]["town"]) <= {"Ayr", "Rye"}
    assert not examples[0]["pay"].isin(TRAINING["pay"]).any()


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,canary\n",
        "a;b\n73918,5;1\n73918.5;2\n",
        "a;b\n73.918;1\n",
        "canary,Canary\n1,2\n",
        'a,b\n1,"canary"x\n',
        "a,b\n1,2\n1,2\n1,2,canary\n",
    ],
)
def test_a_reader_s_error_can_be_shared_without_the_cell(text):
    Path("rows.csv").write_text(text)
    with pytest.raises(UsageError) as caught:
        list(read_table(Path("rows.csv"), [Column("a"), Column("b")], ReadOptions(), []))
    assert [word for word in ("anary", "918") if word in caught.value.shareable] == []
