"""Ordinary events must not make a version's tag, or the gate, say something false."""

import json
import re
import shlex
import shutil
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import joblib
import mlflow
import numpy as np
import onnx
import pytest
from outage import DOWN
from registry import (
    DATA,
    FEW,
    ONLY_THESE,
    ROWS,
    exported,
    forest,
    night,
    register,
    ridge,
    sha256,
    tags,
    verdict,
    wrong_on_the_last_row,
)
from skl2onnx import to_onnx
from support import TESTS, cli, mlflow_runs, parents, run_steps, suite_file

from onnx_parity.inputs import registered
from onnx_parity.reporting.gating.records import Record
from onnx_parity.reporting.gating.standing import shown, with_added
from onnx_parity.reporting.mlflow.version_descriptions import describe_version
from onnx_parity.runs.publishing.publish import publish_run
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.usefixtures("workers", "client")


def test_fewer_rows_or_probes_do_not_clear_a_failure(name, command):
    uri = register(name, forest())
    assert cli("check", uri, *DATA, "--log", "--trust").code == 1
    failed = tags(uri)
    for rows in (FEW, DATA):
        done = command("check", uri, *rows, "--skip-probe", "*" if rows is FEW else "missing-*")
        assert (done.code, "stays tagged `fail`" in done.out) == (0, True)
        assert tags(uri) == failed
        stands = f"An earlier failure of {uri} still stands."
        assert (stands in done.out, "Feed it" in done.out) == (True, False)
        run = mlflow.get_run(parents(mlflow_runs())[0].info.run_id)
        [model] = mlflow.MlflowClient().search_logged_models(
            [run.info.experiment_id], f"source_run_id = '{run.info.run_id}'"
        )
        assert all(stands in own["mlflow.note.content"] for own in (run.data.tags, model.tags))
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


def test_other_probes_do_not_clear_a_failure_on_a_probe(name, command):
    uri = register(name, ridge())
    ROWS.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    command("export", uri, *DATA, "-o", "m.onnx")
    seeded = ("--suite", suite_file("seed = 7"))
    assert command("check", uri, "m.onnx", *DATA, *seeded, "--atol", 1e-18, "--strict").code == 1
    for flags in (("--data", "shuffled.csv", *seeded), DATA):
        assert command("check", uri, "m.onnx", *flags).code == 0
        shut = command("gate", uri, "m.onnx")
        assert shut.code == 1
        assert "same order, with a --suite that has `seed = 7`" in shut.out
    command("check", uri, "m.onnx", *DATA, *seeded)
    assert command("gate", uri, "m.onnx").code == 0


def test_a_late_failure_is_cleared_by_a_pass_that_a_smaller_one_has_followed():
    def record(verdict, time, rows):
        facts = {"rows": rows, "rows_hash": str(rows), "inputs": ["data"] * (verdict == "fail")}
        return Record(verdict, time, str(time), "", "A", "given", is_shipped=True, **facts)

    records = []
    for new in (record("pass", 2, 80), record("pass", 3, 3), record("fail", 1, 80)):
        records = with_added(records, [new], lambda *_: False)
    assert shown(records) == record("pass", 3, 3)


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
        (
            (
                "check",
                source,
                "m.onnx",
                *DATA,
                "--output=label=none",
                "--output=probabilities=none",
            ),
            2,
        ),
        (("check", source, "m.onnx", *DATA, "--target", "ort-cuda"), 3),
        (("check", source, "m.onnx", *DATA, "--reserializer", "planted:add_500"), 1),
        (("export", source, *DATA, "-o", "p.onnx", "--portable", "--atol", 1e-18), 1),
    ):
        suite_file("")
        assert command(*words).code == code
        assert before.items() <= tags(source).items()
        assert [command("gate", uri, "m.onnx").code for uri in (source, twin)] == [0, 0]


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


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_logged_model_tells_of_a_later_failure_in_whichever_order_runs_are_published(order):
    joblib.dump(forest(), "forest.joblib")
    model = "[[model]]\nname = 'f'\nestimator = 'forest.joblib'\nonnx = 'forest.onnx'\n"
    model += "data = 'rows.csv'"
    onnx.save(to_onnx(forest(), ROWS.to_numpy("f")[:1]), "forest.onnx")
    reports = [
        run_steps(suite_file(f"{keys}{ONLY_THESE}{model}")) for keys in ("probes = []\n", "")
    ]
    assert [report.verdict for report in reports] == ["pass", "fail"]
    passed = reports[0]
    Store().put_report(
        passed.run.id, replace(passed, cases=(replace(passed.cases[0], showcase=True),))
    )
    for number in order:
        publish_run(reports[number].run.id)
    [logged] = mlflow.MlflowClient().search_logged_models(
        [mlflow_runs()[0].info.experiment_id], "tags.verdict = 'pass'"
    )
    assert "fail, in a later check" in logged.tags["mlflow.note.content"]


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ({"parity.verdict": "fail"}, "onnx-parity: fail"),
        ({"parity.verdict": "pass", "parity.onnx_sha256": "a" * 64}, "did not record the settings"),
    ],
)
def test_the_verdict_of_the_last_release_is_described_as_that(name, client, old, said):
    uri = register(name, ridge())
    for key, value in old.items():
        client.set_model_version_tag(name, "1", key, value)
    describe_version(registered.version_of(uri))
    text = client.get_model_version(name, "1").description
    assert (said in text, "verified" in text) == (True, False)
