"""A registered file takes what people send, in Python and through MLflow's own server."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import joblib
import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from mlflow.exceptions import MlflowException
from registry import register, ridge
from services import HOST, answers, free_ports
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import wait_for

pytestmark = pytest.mark.usefixtures("client")
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "zip": RNG.choice(np.array(["007", "7", "1.50", np.nan], object), 80),
        "price": RNG.normal(20, 5, 80).round(2),
        "visits": RNG.integers(0, 9, 80),
        "member": RNG.random(80) < 0.5,
    }
)
SENT = pd.DataFrame(
    {
        "member": [True, False, True, False],
        "visits": [3, np.nan, 0, 1],
        "zip": ["007", "7", np.nan, "1.50"],
        "price": [20, 21, 7, 3],
    }
)


def shop(columns=tuple(ROWS), rows=ROWS):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(columns[:1])),
        (SimpleImputer(), list(columns[1:3])),
        ("passthrough", list(columns[3:])),
    )
    return make_pipeline(steps, Ridge()).fit(rows, RNG.normal(size=len(rows)))


def registered(command, name, model, rows=ROWS):
    joblib.dump(model, "model.joblib")
    rows.to_parquet("rows.parquet")
    flags = ("--data", "rows.parquet", "-o", "m.onnx", "--register", name)
    done = command("export", "model.joblib", *flags)
    return re.search(r"Registered it as (\S+)\.", done.out + done.err)[1]


def bodies(rows):
    records, split = (json.loads(rows.to_json(orient=own)) for own in ("records", "split"))
    by_column = {name: [row[name] for row in records] for name in rows}
    found = [{"dataframe_split": split}, {"dataframe_records": records}, {"instances": records}]
    return [*found, {"inputs": records}, {"inputs": by_column}]


def test_predict_takes_any_type_that_holds_the_values(name, command):
    served = mlflow.pyfunc.load_model(registered(command, name, model := shop()))
    for rows in (
        SENT,
        SENT.astype({"zip": "category", "price": "int32", "visits": "Int64"}).assign(more=1),
        SENT.to_dict("records"),
        SENT.to_dict("list"),
    ):
        np.testing.assert_allclose(served.predict(rows), model.predict(SENT))
    np.testing.assert_allclose(served.predict(SENT.iloc[0].to_dict()), model.predict(SENT[:1]))
    for rows, said in (
        (SENT.drop(columns="price"), "no column 'price'"),
        (SENT.to_numpy(), "no column 'zip'"),
        (SENT.assign(price="much"), "takes price as float64"),
        (SENT.assign(zip=[["a"]] * 4), "several values"),
    ):
        with pytest.raises(ValueError, match=said):
            served.predict(rows)


def test_other_models_keep_the_checks_of_their_signatures(name, command):
    mlflow.pyfunc.load_model(registered(command, name, shop()))
    rows = pd.DataFrame(dict.fromkeys("abc", (1.5, 2.5)))
    other = register(f"{name}-other", ridge(), signature=mlflow.models.infer_signature(rows))
    with pytest.raises(MlflowException, match="Can not safely convert"):
        mlflow.pyfunc.load_model(other).predict(rows.astype(int) * 5)


def scored(served, body):
    from mlflow.pyfunc.scoring_server import invocations

    kind, text = (
        ("text/csv", body) if isinstance(body, str) else ("application/json", json.dumps(body))
    )
    answer = invocations(text, kind, served, served.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


def test_a_text_is_not_taken_for_a_boolean(name, command):
    served = mlflow.pyfunc.load_model(registered(command, name, shop()))
    for body in bodies(SENT.assign(member="false")):
        with pytest.raises(MlflowException):
            scored(served, body)


@pytest.mark.parametrize("gap", [{"x": None}, {}], ids=["null", "absent"])
def test_an_absent_key_and_null_are_answered_rightly_or_refused(name, command, gap):
    rows = [{"town": "ab"[n % 2], **({"x": n % 5} if n % 3 else gap)} for n in range(60)]
    trees = HistGradientBoostingRegressor(min_samples_leaf=2, max_iter=5)
    model = make_pipeline(DictVectorizer(sparse=False), trees).fit(rows, np.arange(60) % 3)
    joblib.dump(model, "model.joblib")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command("export", "model.joblib", "--data", "rows.jsonl", "-o", "m.onnx", "--register", name)
    served, sent = mlflow.pyfunc.load_model(f"models:/{name}/1"), [{"town": "a"}, {"x": None}]
    if not gap:
        for with_null in (pd.DataFrame(sent), [sent.pop()]):
            with pytest.raises(ValueError, match="Leave that key out"):
                served.predict(with_null)
    for answer in (served.predict(sent), scored(served, {"inputs": sent})):
        np.testing.assert_allclose(answer, model.predict(sent), rtol=1e-6)
    whole = pd.DataFrame({"town": ["b", "a"], "x": [4.0, 1.0]})
    right = model.predict(whole.to_dict("records"))
    np.testing.assert_allclose(served.predict(whole), right, rtol=1e-6)
    with pytest.raises(ValueError, match="no column 'town'"):
        served.predict(whole.set_axis([0, 1], axis=1))


def test_dates_in_another_zone_are_refused(name, command):
    times = pd.date_range("2024-01-01", periods=40, freq="7h", tz="Europe/Berlin")
    (rows := pd.DataFrame({"at": times})).to_parquet("rows.parquet")
    Path("hours.py").write_text("def predict(rows): return rows['at'].dt.hour")
    command(
        "export", "hours.py:predict", "--data", "rows.parquet", "-o", "m.onnx", "--register", name
    )
    served = mlflow.pyfunc.load_model(f"models:/{name}/1")
    assert list(served.predict(rows)) == scored(served, rows.to_csv(index=False)) == [*times.hour]
    with pytest.raises(ValueError, match="in the zone Europe/Berlin"):
        served.predict(pd.DataFrame({"at": times.tz_convert("Asia/Tokyo")}))


def test_documents_are_a_row_each_in_every_kind_of_request(name, command):
    texts = pd.DataFrame({"text": [f"word{n % 7} 00{n % 3}" for n in range(40)]})
    model = make_pipeline(CountVectorizer(), Ridge()).fit(texts.text, range(40))
    served, sent = mlflow.pyfunc.load_model(registered(command, name, model, texts)), ["001", "002"]
    csv = pd.DataFrame({"text": sent}).to_csv(index=False)
    for body in ({"inputs": sent}, {"instances": sent}, {"dataframe_split": {"data": sent}}, csv):
        np.testing.assert_allclose(scored(served, body), model.predict(sent), rtol=1e-6)


def test_columns_without_names_are_taken_in_order(name, command):
    rows, sent = ROWS[["price", "visits", "zip"]], SENT[["price", "visits", "zip"]]
    model = shop((2, 0, 1), rows.to_numpy())
    served = mlflow.pyfunc.load_model(registered(command, name, model, rows))
    for body in (*bodies(sent)[:1], sent.to_csv(index=False)):
        np.testing.assert_allclose(scored(served, body), model.predict(sent.to_numpy()))
    assert scored(served, {"inputs": [[20, 3, "007"]]}) == pytest.approx(
        model.predict(sent[:1].to_numpy())
    )
    with pytest.raises(MlflowException):
        scored(served, {"inputs": [[20, 3, None]]})


@pytest.mark.e2e
def test_a_real_server_answers_json_and_csv_as_the_source_does(name, command, monkeypatch):
    uri, [port] = registered(command, name, model := shop()), free_ports(1)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    serve = ["mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "-h", HOST, "-p"]
    with subprocess.Popen([*serve, str(port)]) as server:
        try:
            wait_for(lambda: server.poll() is not None or answers(f"http://{HOST}:{port}/ping"))
            csv = {"content": SENT.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
            for request in (csv, *({"json": body} for body in bodies(SENT))):
                answer = httpx.post(f"http://{HOST}:{port}/invocations", trust_env=False, **request)
                assert answer.status_code == 200, (request, answer.text)
                np.testing.assert_allclose(answer.json()["predictions"], model.predict(SENT))
        finally:
            for process in (*psutil.Process(server.pid).children(recursive=True), server):
                process.kill()
