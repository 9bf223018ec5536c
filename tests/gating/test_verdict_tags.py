"""Ordinary events must not make a version's tag, or the gate, say something false."""

import json
import re
import shlex
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow
import numpy as np
import onnx
import pytest
from outage import DOWN
from registry import (
    ONLY_THESE,
    ROWS,
    forest,
    register,
    ridge,
    sha256,
    tags,
    verdict,
    wrong_on_the_last_row,
)
from support import TESTS, cli, run_steps, suite_file

from onnx_parity.inputs import registered
from onnx_parity.runs.publishing import publish_run

pytestmark = pytest.mark.usefixtures("workers", "client")
DATA = ("--data", "rows.csv")
FEW = ("--data", "few.csv")


def night(name, keys="data = 'rows.csv'", suite=""):
    table = f"[[model]]\nestimator = 'models:/{name}*@champion'\ntrust = true\nrepairs = true\n"
    report = run_steps(suite_file(f"{suite or ONLY_THESE}{table}{keys}"))
    publish_run(report.run.id)
    return report


def exported(command, client, name, model, file="m.onnx", **saving):
    """Register a model and its file, both as champions."""
    source = register(name, model, **saving)
    done = command("export", source, *DATA, "-o", file, "--register", f"{name}-onnx")
    twin = re.search(r"Registered it as (\S+)\.", done.out)[1]
    client.set_registered_model_alias(f"{name}-onnx", "champion", twin.rpartition("/")[2])
    return source, twin


def test_fewer_rows_or_probes_do_not_clear_a_failure(name, command):
    uri = register(name, forest())
    assert cli("check", uri, *DATA, "--log", "--trust").code == 1
    failed = tags(uri)
    for rows in (FEW, DATA):
        done = command("check", uri, *rows, "--skip-probe", "*" if rows is FEW else "missing-*")
        assert (done.code, "stays tagged `fail`" in done.out) == (0, True)
        assert tags(uri) == failed
    shut = cli("gate", uri, "--allow-relaxed")
    assert (shut.code, "on missing-values" in shut.out, "80 rows" in shut.out) == (1, True, True)

    # The way out that the message gives.
    key = re.search(r"delete the tag (\S+)", shut.out)[1]
    mlflow.MlflowClient().delete_model_version_tag(name, "1", key)
    assert command("gate", uri, "--allow-relaxed").code == 1
    command("check", uri, *DATA, "--skip-probe", "missing-*")
    assert (verdict(uri), tags(uri)["parity.relaxed"]) == ("relaxed", "skipped missing-values")
    assert [command("gate", uri, *flag).code for flag in ((), ["--allow-relaxed"])] == [1, 0]


def test_a_failure_stands_until_its_rows_pass(name, command):
    uri = register(name, ridge())
    assert command("export", uri, *DATA, "-o", "m.onnx").code == 0
    wrong = wrong_on_the_last_row("m.onnx", "wrong.onnx")
    steps = [
        (FEW, 0, "pass"),
        (DATA, 1, "fail"),
        (FEW, 0, "fail"),
        ((*DATA, "--atol", 10), 0, "relaxed"),
        (FEW, 0, "relaxed"),
    ]
    for flags, code, expected in steps:
        assert (command("check", uri, wrong, *flags).code, verdict(uri)) == (code, expected)
        assert (command("gate", uri, wrong).code == 0) == (expected == "pass")
    assert command("gate", uri, "m.onnx").code == 0  # a verdict is about one file


@pytest.mark.parametrize("rows", ["shuffled.parquet", "more.csv"])
def test_the_same_rows_clear_it_in_any_order_or_among_others(name, command, rows):
    uri = register(name, ridge())
    ROWS.sample(frac=1, random_state=0).to_parquet("shuffled.parquet", index=False)
    (ROWS + 1).to_csv("others.csv", index=False)
    command("export", uri, *DATA, "-o", "m.onnx")
    strict = ("--atol", 1e-18, "--skip-probe", "*")
    assert (command("check", uri, "m.onnx", *DATA, *strict).code, verdict(uri)) == (1, "fail")
    assert command("check", uri, "m.onnx", "--data", "others.csv").code == 0
    assert verdict(uri) == "fail"
    command("check", uri, "m.onnx", "--data", rows)
    assert (verdict(uri), command("gate", uri, "m.onnx").code) == ("pass", 0)


@pytest.mark.parametrize(
    ("flags", "relaxed"),
    [
        (("--strict",), None),
        (("--atol", 9e-7), None),
        (("--skip-probe", "padding"), None),
        (("--atol", 0.01), "atol=0.01"),
        (("--rtol", 0.01), "rtol=0.01"),
        (("--quantile", 0.9), "quantile=0.9"),
        (("--max-flips", 0.1), "max_flips=0.1"),
        (("--skip-probe", "far-values"), "skipped far-values"),
    ],
)
def test_only_settings_that_allow_more_make_a_pass_relaxed(name, command, flags, relaxed):
    uri = register(name, forest())
    command("export", uri, *DATA, "-o", "m.onnx", *flags)
    assert (verdict(uri), tags(uri).get("parity.relaxed")) == (
        "relaxed" if relaxed else "pass",
        relaxed,
    )


def test_an_expected_failure_is_relaxed(name, command):
    uri = register(name, forest())
    assert command("check", uri, *DATA).code == 1
    symptom = "checks = ['*:*:*:*']\nstatus = 'fail'\ncause = 'wrong'\nmax_abs_error = 1"
    keys = f"[[expectation]]\nname = 'nan'\nreason = 'r'\n[[expectation.symptom]]\n{symptom}"
    assert command("check", uri, *DATA, "--suite", suite_file(keys)).code == 0
    assert (verdict(uri), tags(uri)["parity.relaxed"]) == ("relaxed", "expectation nan")


def test_other_checks_leave_the_pass_of_a_shipped_file(name, command, client):
    source, twin = exported(command, client, name, forest())
    before = tags(source)
    assert (before["parity.verdict"], before["parity.onnx_sha256"]) == ("pass", sha256("m.onnx"))
    for words, code in (
        (("check", source, *DATA), 1),
        (("check", source, *DATA, "--skip-probe", "*"), 0),
        (("check", source, "m.onnx", *FEW, "--skip-probe", "*"), 0),
        (("check", source, "m.onnx", *DATA, "--target", "ort-cuda"), 3),
        (("check", source, "m.onnx", *DATA, "--reserializer", "planted:add_500"), 1),
        (("export", source, *DATA, "-o", "p.onnx", "--portable", "--atol", 1e-18), 1),
    ):
        suite_file("")
        assert command(*words).code == code
        assert before.items() <= tags(source).items()
        assert [command("gate", uri, "m.onnx").code for uri in (source, twin)] == [0, 0]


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


def test_a_night_that_cannot_look_leaves_the_verdict_to_age(name, command, client):
    source, twin = exported(command, client, name, forest())
    never = register(f"{name}-new", ridge())
    before = [tags(uri) for uri in (source, twin)]
    ROWS.astype(object).assign(b="?!").to_csv("bad.csv", index=False)
    ROWS.assign(a=np.inf).to_csv("refused.csv", index=False)
    for keys in ("", *(f"data = '{file}.csv'" for file in ("absent", "bad", "refused"))):
        assert night(name, keys).verdict != "pass"
        assert [tags(uri) for uri in (source, twin)] == before
        assert (verdict(never), command("gate", never).code) == ("incomplete", 3)
    assert [command("gate", source, "--max-age", days).code for days in (1, 1e-6)] == [0, 3]

    started = datetime.now(UTC)
    assert night(name).verdict == "pass"
    for uri in (source, twin, never):
        checked = datetime.fromisoformat(tags(uri)["parity.checked_at"])
        assert (verdict(uri), checked >= started) == ("pass", True)
    old = (started - timedelta(days=3)).isoformat()
    client.set_model_version_tag(name, "1", "parity.checked_at", old)
    shut = command("gate", source, "m.onnx", "--max-age", 2)
    assert (shut.code, "3.0 days ago" in shut.out) == (3, True)
    advised = shlex.split(shut.out.partition("Run: ")[2].replace("ROWS", "rows.csv"))
    assert (command(*advised[1:]).code, command("gate", source, "--max-age", 2).code) == (0, 0)


def test_a_pass_from_a_clock_that_runs_ahead_has_no_age_and_outdates_no_failure(name, command):
    uri, now = register(name, ridge()), time.time
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + 86400)
        assert command("export", uri, *DATA, "-o", "m.onnx").code == 0
    assert [command("gate", uri, *flags).code for flags in ((), ("--max-age", 2))] == [0, 3]
    assert command("check", uri, "m.onnx", *DATA, "--atol", 1e-18).code == 1
    assert (verdict(uri), command("gate", uri, "m.onnx").code) == ("fail", 1)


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
    assert (verdict(source), verdict(twin), command("gate", twin).code) == ("pass", "fail", 1)


def test_a_source_that_no_output_stands_for_is_not_registered(name, command, client):
    uri = register(name, forest(), pyfunc_predict_fn="predict_log_proba")
    done = command("export", uri, *DATA, "-o", "m.onnx", "--register", f"{name}-onnx")
    assert (done.code, "answers with predict_log_proba" in done.err) == (2, True)
    assert not client.search_registered_models(f"name = '{name}-onnx'")


def test_the_hash_covers_external_data(name, command):
    uri = register(name, ridge())
    command("export", uri, *DATA, "-o", "m.onnx")
    saving = {"save_as_external_data": True, "location": "weights", "size_threshold": 16}
    onnx.save(onnx.load("m.onnx"), "split.onnx", **saving)
    assert [command("check", uri, "split.onnx", *DATA).code, command("gate", uri).code] == [0, 0]
    assert command("gate", uri, "split.onnx").code == 0
    Path("weights").write_bytes(Path("weights").read_bytes()[::-1])
    assert command("gate", uri, "split.onnx").code == 1


def test_a_late_run_does_not_tag_a_new_model_of_the_same_name(name, client):
    uri = register(name, ridge())
    table = f"[[model]]\nname = 'm'\nestimator = '{uri}'\ntrust = true\ndata = 'rows.csv'"
    report = run_steps(suite_file(ONLY_THESE + table))
    client.delete_registered_model(name)
    assert register(name, forest()) == uri
    publish_run(report.run.id)
    assert (report.verdict, tags(uri)) == ("pass", {})


def frozen_tags(client, name, file):
    uri = register(name, forest())
    for key, value in json.loads((TESTS / "frozen" / file).read_text()).items():
        client.set_model_version_tag(name, "1", key, value)
    shutil.copy(TESTS / "frozen" / "exported-format-1.onnx", "old.onnx")
    return uri


def test_the_tags_of_the_last_release_keep_working_with_an_unknown_age(name, command, client):
    uri = frozen_tags(client, name, "version-tags-1.json")
    before = tags(uri)
    for _ in range(2):
        opened = command("gate", uri, "old.onnx")
        assert (opened.code, "at an unknown time" in opened.out) == (0, True)
        assert command("gate", uri, "old.onnx", "--max-age", 9999).code == 3
        assert command("check", uri, *DATA).code == 1
        assert before.items() <= tags(uri).items()


def test_the_records_of_this_format_keep_working(name, command, client):
    uri = frozen_tags(client, name, "version-tags-2.json")
    assert command("gate", uri, "old.onnx").code == 0
    command("check", uri, *FEW, "--skip-probe", "*")
    assert sum('"fail"' in value for value in tags(uri).values()) == 1
    client.set_model_version_tag(name, "1", "parity.format", "3")
    assert "newer release" in command("gate", uri).err


def test_the_gate_says_what_is_wrong_with_its_input(name, command, home, monkeypatch):
    uri = register(name, ridge())
    never = cli("gate", uri)
    assert (never.code, f"onnx-parity export {uri}" in never.out) == (3, True)
    assert not home.exists()
    for words, text in (
        ((f"models:/{name}@nobody",), "Cannot fetch"),
        (("model.joblib",), "not a registered version"),
        ((uri, "absent.onnx"), "Cannot read absent.onnx"),
        ((uri, "--max-age", "nan"), "number of days"),
    ):
        done = command("gate", *words)
        assert (done.code, text in done.err) == (2, True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{DOWN}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    down = command("gate", uri)
    assert (down.code, "Cannot reach MLflow" in down.err) == (3, True)


def test_it_keeps_to_the_documented_limits_of_unity_catalog(name, command, client, monkeypatch):
    """A real registry stands in for it, without the aliases in its search results."""
    search = mlflow.MlflowClient.search_registered_models

    def without_aliases(*arguments, **keywords):
        for model in (found := search(*arguments, **keywords)):
            model._aliases = {}
        return found

    monkeypatch.setattr(registered, "is_unity_catalog", lambda: True)
    monkeypatch.setattr(mlflow.MlflowClient, "search_registered_models", without_aliases)
    source, twin = exported(command, client, name, forest())
    assert [v.uri for v in registered.matching(f"models:/{name}*@champion")] == [source, twin]
    command("check", source, "m.onnx", *DATA, "--skip-probe", "*", "--atol", 1, "--max-flips", 1)
    assert command("gate", twin, "m.onnx").code == 0
    assert command("check", source, "m.onnx", *DATA, "--atol", 1e-18).code == 1
    assert (tags(source)["parity_verdict"], command("gate", twin).code) == ("fail", 1)
    for key, value in (tags(source) | tags(twin)).items():
        assert (re.search("[.,=/:-]", key), len(value) <= 1000) == (None, True)
