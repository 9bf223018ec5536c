"""A registered file passes only as its own source, under the alias that it is served by."""

import json
from pathlib import Path

import joblib
import mlflow
import numpy as np
import onnx
import pytest
from registry import (
    DATA,
    FEW,
    ROWS,
    SIDES,
    exported,
    forest,
    night,
    register,
    ridge,
    sha256,
    tags,
    verdict,
)
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from onnx_parity.inputs import serving

pytestmark = pytest.mark.usefixtures("workers", "client")


def test_a_failure_of_a_file_reaches_every_version_that_holds_it(name, command, client):
    source, twin = exported(command, client, name, ridge())
    assert command("check", source, "m.onnx", *DATA, "--atol", 1e-18).code == 1
    assert [(verdict(uri), command("gate", uri).code) for uri in (source, twin)] == [
        ("fail", 1)
    ] * 2
    again = command("export", source, *FEW, "-o", "again.onnx", "--register", f"{name}-onnx")
    assert (again.code, "Nothing was registered" in again.err) == (1, True)
    assert len(client.search_model_versions(f"name = '{name}-onnx'")) == 1
    assert night(f"{name}-onnx").verdict == "pass"
    assert [verdict(uri) for uri in (source, twin)] == ["pass", "pass"]


def test_a_registered_file_that_no_longer_loads_fails(name, command, client):
    _, twin = exported(command, client, name, ridge())
    folder = client.get_logged_model(mlflow.models.get_model_info(twin).model_id).artifact_location
    Path(folder.removeprefix("file://"), "model.onnx").write_bytes(b"rot")
    assert (night(f"{name}-onnx").verdict, verdict(twin)) == ("fail", "fail")


def test_a_file_whose_source_has_moved_on_is_stale(name, command, client):
    source, twin = exported(command, client, name, forest())
    register(name, forest(1))
    shut = command("gate", f"models:/{name}-onnx@champion")
    assert (shut.code, "is stale" in shut.out) == (1, True)
    report = night(name)
    assert [(c.case, c.kind) for c in report.checks if c.fails] == [
        (f"models/{name}-onnx", "stale")
    ]
    assert (verdict(source), verdict(twin)) == ("pass", "fail")
    assert tags(twin)["parity.onnx_sha256"] == sha256("m.onnx")
    pair = [f"models:/{name}{end}@champion" for end in ("", "-onnx")]
    assert "is stale" in command("check", *pair, *DATA).out

    client.set_registered_model_alias(name, "champion", "1")
    assert (night(name).verdict, verdict(twin)) == ("pass", "pass")
    assert command("gate", f"models:/{name}-onnx@champion", "m.onnx").code == 0


def test_a_registered_file_answers_as_its_source_does(name, command, client):
    model = forest()
    source, twin = exported(command, client, name, model, pyfunc_predict_fn="predict_proba")
    theirs, ours = (mlflow.pyfunc.load_model(uri) for uri in (source, twin))
    np.testing.assert_allclose(ours.predict(ROWS), theirs.predict(ROWS), atol=1e-6)
    assert list(ours.predict(ROWS, params={"output": "label"})) == list(model.predict(ROWS))
    assert night(name).verdict == "pass"

    # As the last release registered it.
    folder = client.get_logged_model(ours.model_id).artifact_location.removeprefix("file://")
    described = Path(folder, "MLmodel")
    described.write_text(described.read_text().replace('"probabilities"', '"label"'))
    assert [c.kind for c in night(name).checks if c.fails] == ["served"]
    assert command("check", source, "m.onnx", *DATA).code == 0
    shut = command("gate", twin)
    assert (verdict(source), verdict(twin), shut.code) == ("pass", "fail", 1)
    assert f"export {source} --data ROWS -o model.onnx --register {name}-onnx" in shut.out


def test_a_source_that_no_output_stands_for_is_not_registered(name, command, client):
    uri = register(name, forest(), pyfunc_predict_fn="predict_log_proba")
    done = command("export", uri, *DATA, "-o", "m.onnx", "--register", f"{name}-onnx")
    assert (done.code, "answers with predict_log_proba" in done.err) == (2, True)
    assert not client.search_registered_models(f"name = '{name}-onnx'")


def test_a_file_that_is_stale_under_one_alias_stays_right_under_another(name, command, client):
    _, twin = exported(command, client, name, ridge())
    client.set_registered_model_alias(f"{name}-onnx", "standby", "1")
    client.set_registered_model_alias(name, "standby", "1")
    register(name, ridge(9))
    assert (night(name).verdict, verdict(twin)) == ("fail", "pass")
    gates = (f"models:/{name}-onnx@{alias}" for alias in ("champion", "standby"))
    assert [command("gate", uri).code for uri in gates] == [1, 0]


def test_a_new_model_does_not_take_the_place_of_a_source_that_is_gone(name, command, client):
    source, twin = exported(command, client, name, ridge())
    client.rename_registered_model(name, f"old-{name}")
    shut = command("gate", served := f"models:/{name}-onnx@champion")
    assert (shut.code, "deleted or renamed" in shut.out) == (3, True)
    assert f"check MODEL {twin}" in command("gate", twin, "--max-age", 0).out

    assert register(name, ridge(9)) == source
    shut = command("gate", served)
    assert (shut.code, "is stale" in shut.out) == (1, True)
    assert (night(name).verdict, verdict(source), verdict(twin)) == ("fail", "pass", "fail")


def test_a_pass_against_a_model_in_a_file_clears_nothing(name, command, client):
    source, twin = exported(command, client, name, ridge())
    joblib.dump(ridge(), "copy.joblib")
    assert command("check", "copy.joblib", twin, *DATA, "--atol", 1e-18).code == 1
    assert (command("check", "copy.joblib", twin, *DATA).code, verdict(twin)) == (0, "fail")
    assert (command("check", source, twin, *DATA).code, verdict(twin)) == (0, "pass")


def test_a_file_of_the_last_release_gets_an_age_only_as_it_is_served(name, command, client):
    source, twin = exported(command, client, name, ridge())
    kept = ("verdict", "onnx_sha256", "source", "run", "run_id")
    for key in (key for key in tags(twin) if key.removeprefix("parity.") not in kept):
        client.delete_model_version_tag(f"{name}-onnx", "1", key)
    for file, code in (("m.onnx", 3), (twin, 0)):
        assert command("check", source, file, *DATA).code == 0
        assert command("gate", twin, "--max-age", 1).code == code


def test_a_logged_model_counts_as_its_version(name, command):
    with mlflow.start_run():
        keys = {"pip_requirements": [], "serialization_format": "cloudpickle"}
        logged = mlflow.sklearn.log_model(ridge(), name="m", registered_model_name=name, **keys)
    assert logged.model_uri.startswith("models:/m-")
    flags = ("-o", "m.onnx", "--register", f"{name}-onnx")
    assert command("export", logged.model_uri, *DATA, *flags).code == 0
    assert tags(f"models:/{name}-onnx/1")["parity.source"] == f"models:/{name}/1"
    assert command("check", f"models:/{name}/1", "m.onnx", *DATA, "--atol", 1e-18).code == 1
    assert "Nothing was registered" in command("export", logged.model_uri, *FEW, *flags).err


def test_files_that_different_releases_registered_load_in_one_process(
    name, command, client, monkeypatch
):
    _, first = exported(command, client, name, ridge())
    other = Path(serving.__file__).read_text().replace("serving.json", "other.json")
    Path("other_release.py").write_text(other)
    monkeypatch.setattr(serving, "__file__", "other_release.py")
    monkeypatch.setattr(serving, "LAYOUT", "other.json")
    _, second = exported(command, client, name, ridge(9))
    for uri, model in ((first, ridge()), (second, ridge(9))):
        np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(ROWS), model.predict(ROWS))


def test_a_version_that_is_an_onnx_file_is_told_to_name_its_model(name, command):
    source = register(name, ridge())
    command("export", source, *DATA, "-o", "m.onnx")
    with mlflow.start_run():
        keys = {"registered_model_name": f"{name}-own", "pip_requirements": []}
        mlflow.onnx.log_model(onnx.load("m.onnx"), name="m", save_as_external_data=False, **keys)
    own = f"models:/{name}-own/1"
    assert f"check MODEL {own}" in command("check", own, "m.onnx", *DATA).err
    assert (command("check", source, own, *DATA).code, command("gate", own).code) == (0, 0)


def native(flavor, classes, **settings):
    library, target = pytest.importorskip(flavor), ROWS["a"].rank().astype(int) % classes
    if flavor == "xgboost":
        return library.train(settings, library.DMatrix(ROWS, target), 3)
    return library.train({"verbose": -1, **settings}, library.Dataset(ROWS, target), 3)


def fitted(flavor, kind, *arguments, **settings):
    return getattr(pytest.importorskip(flavor), kind)(*arguments, **settings).fit(ROWS, SIDES)


QUIET = {"iterations": 3, "verbose": 0, "allow_writing_files": False}
BOOSTERS = {
    "xgboost binary": lambda: native("xgboost", 2, objective="binary:logistic"),
    "xgboost softprob": lambda: native("xgboost", 2, objective="multi:softprob", num_class=2),
    "xgboost softmax": lambda: native("xgboost", 3, objective="multi:softmax", num_class=3),
    "xgboost classifier": lambda: fitted("xgboost", "XGBClassifier", n_estimators=3),
    "xgboost regressor": lambda: fitted(
        "xgboost", "XGBRegressor", n_estimators=3, objective="binary:logistic"
    ),
    "lightgbm binary": lambda: native("lightgbm", 2, objective="binary"),
    "lightgbm multiclass": lambda: native("lightgbm", 3, objective="multiclass", num_class=3),
    "lightgbm classifier": lambda: fitted("lightgbm", "LGBMClassifier", n_estimators=3, verbose=-1),
    "catboost classifier": lambda: fitted("catboost", "CatBoostClassifier", **QUIET),
    "catboost plain": lambda: fitted("catboost", "CatBoost", QUIET | {"loss_function": "Logloss"}),
}


@pytest.mark.parametrize("kind", BOOSTERS)
def test_the_file_of_a_booster_answers_as_mlflow_serves_that(name, command, kind):
    with mlflow.start_run():
        keys = {"name": "m", "registered_model_name": name, "pip_requirements": []}
        getattr(mlflow, kind.split()[0]).log_model(BOOSTERS[kind](), **keys)
    source, twin = f"models:/{name}/1", f"models:/{name}-onnx/1"
    done = command("export", source, *DATA, "-o", "m.onnx", "--register", f"{name}-onnx")
    if kind == "catboost plain":
        assert (done.code, "answers with raw scores" in done.err) == (2, True)
        return
    theirs, ours = (mlflow.pyfunc.load_model(uri).predict(ROWS) for uri in (source, twin))
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert command("check", source, twin, *DATA).code == 0


@pytest.mark.parametrize(
    ("first", "rows", "requests"),
    [
        (
            DictVectorizer(),
            [{"town": "ab"[n % 2], "age": n / 7, "visits": n % 3} for n in range(40)],
            [{"town": "a", "age": 3}, {"age": 1.5}],
        ),
        (
            FeatureHasher(16, input_type="string"),
            [list("abcdef"[n % 3 : 3 + n % 4]) for n in range(40)],
            [["a"], list("abcdefgh")],
        ),
    ],
    ids=["dictionaries", "lists"],
)
def test_a_registered_file_takes_rows_of_any_keys_or_length(name, command, first, rows, requests):
    joblib.dump(model := make_pipeline(first, Ridge()).fit(rows, range(40)), "model.joblib")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = command(
        "export", "model.joblib", "--data", "rows.jsonl", "-o", "m.onnx", "--register", name
    )
    assert done.code == 0, done.err
    served = mlflow.pyfunc.load_model(f"models:/{name}/1")
    for batch in (rows, requests, requests[1:]):
        np.testing.assert_allclose(np.ravel(served.predict(batch)), model.predict(batch), rtol=1e-5)
