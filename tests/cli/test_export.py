"""`export`: the file that it writes, and when it writes none."""

import json
import os
import shlex
import signal
import subprocess
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import cli, finish, start, suite_file, wait_for

import onnx_parity
from onnx_parity.catalogue import plain
from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.build import built
from onnx_parity.catalogue.customers import customers, target_of
from onnx_parity.core.results import globs
from onnx_parity.core.suites.loading import builtin_expectations, load_suite

TABLE, FRESH = customers(200, 5), customers(300, 6)


def saved(name):
    fitted, rows = catalogue()[f"pipelines/{name}"].train(0)
    joblib.dump(fitted, "model.joblib")
    rows.to_csv("rows.csv", index=False)
    return fitted, rows


def inputs_of(path):
    return {v.name: (v.type, v.shape) for v in onnxruntime.InferenceSession(path).get_inputs()}


def test_the_command_that_check_recommends_writes_a_right_file():
    fitted, _ = saved("logistic")
    failed = cli("check", "model.joblib", "--data", "rows.csv", "--json", "report.json")
    command = shlex.split(failed.checks("error")[0]["message"].partition("Run: ")[2])
    done = cli(*command[1:], "--json", "report.json")
    assert (done.code, "text-imputer" in done.report["repairs"]) == (0, True)
    for text in (
        "Wrote exported.onnx",
        "Repairs: ",
        "Missing text in town, plan is the empty string",
    ):
        assert text in done.out
    assert plain.differing_rows(Path("exported.onnx").read_bytes(), fitted, FRESH) == 0

    assert cli(*command[1:-1], "again/other.onnx").code == 0
    assert Path("again/other.onnx").read_bytes() == Path("exported.onnx").read_bytes()


def test_the_file_follows_its_contract():
    rows = TABLE.rename(columns={"town": "label", "income": "a b", "tier": "a_b"})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["label", "member", "a_b"]),
        (StandardScaler(), ["a b"]),
    )
    fitted = make_pipeline(columns, LogisticRegression()).fit(rows, target_of(TABLE, "multiclass"))
    report = onnx_parity.export(fitted, rows, "model.onnx")
    kinds = {"a b": "double", "label": "string", "member": "bool", "a_b": "double"}
    assert inputs_of("model.onnx") == {
        n: (f"tensor({kind})", ["N", 1]) for n, kind in kinds.items()
    }
    model = onnx.load("model.onnx")
    assert [o.type.tensor_type.elem_type for o in model.graph.output] == [
        model.graph.input[1].type.tensor_type.elem_type,
        onnx.TensorProto.DOUBLE,
    ]
    facts = {p.key.removeprefix("onnx_parity."): p.value for p in model.metadata_props}
    assert json.loads(facts["repairs"]) == list(report.repairs)
    assert json.loads(facts["classes"]) == fitted.classes_.tolist()
    assert json.loads(facts["versions"])["scikit-learn"] == sklearn.__version__
    assert "empty string" in facts["rules"]
    assert onnx_parity.check(fitted, rows, "model.onnx", strict=True).verdict == "pass"


@pytest.mark.parametrize(
    ("estimator", "rows", "expected"),
    [
        (
            Ridge(),
            TABLE[["income", "tier"]].rename(columns={"tier": "X"}),
            ("tensor(double)", ["N", 2]),
        ),
        (Ridge(), TABLE[["income"]].to_numpy("f"), ("tensor(float)", ["N", 1])),
        (OneHotEncoder(), TABLE[["signed up"]] % 3 + 2**60, ("tensor(int64)", ["N", 1])),
        (TfidfVectorizer(), list(TABLE["note"]), ("tensor(string)", ["N"])),
    ],
)
def test_other_models_get_one_input(estimator, rows, expected):
    report = onnx_parity.export(estimator.fit(rows, TABLE["income"]), rows, "model.onnx")
    assert (report.verdict, inputs_of("model.onnx")) == ("pass", {"X": expected})


def test_an_unknown_category_that_the_model_refuses_stops_the_file():
    onnx_parity.export(OneHotEncoder().fit(TABLE[["plan"]]), TABLE[["plan"]], "model.onnx")
    with pytest.raises(Exception, match="unknown category in plan"):
        onnxruntime.InferenceSession("model.onnx").run(None, {"X": np.array([["gold"]])})


def test_the_global_setting_for_data_frames_reaches_the_worker():
    with sklearn.config_context(transform_output="pandas"):
        fitted = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["age"])))
        rows = TABLE[["income", "age"]]
        assert onnx_parity.export(fitted.fit(rows), rows, "model.onnx").verdict == "pass"


class Ranking(StandardScaler):
    def transform(self, X, copy=None):
        return super().transform(X.rank())


def test_a_refusal_or_failure_leaves_an_older_file():
    Path("model.onnx").write_bytes(b"older")
    rows = TABLE[["income"]]
    fitted = make_pipeline(make_column_transformer((Ranking(), ["income"])), Ridge())
    [check] = onnx_parity.export(fitted.fit(rows, rows), rows, "model.onnx").checks
    assert (check.step, check.failure) == ("columntransformer/ranking", "unsupported")
    assert "At test_export.py:" in check.message
    fitted, rows = saved("forest-on-gaps")
    assert onnx_parity.export(fitted, rows, "model.onnx", atol=0, rtol=1e-12).verdict == "fail"
    assert (
        onnx_parity.export(fitted, rows, "model.onnx", targets="ort-cuda").verdict == "incomplete"
    )
    assert Path("model.onnx").read_bytes() == b"older"


def test_an_interrupted_export_leaves_an_older_file():
    joblib.dump(Ridge().fit(TABLE[["income"]], TABLE["tier"]), "model.joblib")
    TABLE.to_csv("rows.csv")
    Path("out.onnx").write_bytes(b"older")
    suite = suite_file('[target.slow]\nengine = "planted:hangs_on_one_row"')
    flags = ["--data", "rows.csv", "-o", "out.onnx", "--suite", suite, "--target", "slow"]
    process = start("export", "model.joblib", *flags)
    wait_for(Path("hanging").exists)
    process.send_signal(signal.SIGINT)
    assert (finish(process).code, Path("out.onnx").read_bytes()) == (130, b"older")


@pytest.mark.parametrize("output", ["model.joblib", "./rows.csv", ".", "rows.csv/out.onnx"])
def test_a_bad_destination_is_named_before_any_work(output):
    for name in ("model.joblib", "rows.csv"):
        Path(name).write_text("mine")
    done = cli("export", "model.joblib", "--data", "rows.csv", "-o", output)
    assert (done.code, str(Path(output)) in done.err) == (2, True)
    assert {path.read_text() for path in Path().iterdir()} == {"mine"}


@pytest.mark.parametrize("case", ["generated/001", "generated/005", "pipelines/native-categories"])
def test_a_pipeline_is_confirmed_on_fresh_rows(case):
    _, checks = built(load_suite("smoke").model_copy(update={"reserializers": []}), case)
    assert not any(check.fails for check in checks)
    assert [c.status for c in checks if c.inputs == "fresh-rows"] == ["pass"]


def test_the_plain_comparison_can_fail():
    case = catalogue()["pipelines/logistic"]
    fitted, rows = case.train(0)
    other = case.convert(case, case.train(1)[0], rows)
    assert plain.differing_rows(other.SerializeToString(), fitted, FRESH) > 250


def test_no_expectation_excuses_a_repaired_file():
    every = (g for e in builtin_expectations() for s in e.symptom for g in s.checks)
    patterns = {g.partition(":")[0] for g in every if ":runtime:reference:" not in g}
    families = ("repaired/", "pipelines/", "generated/")
    assert not [p for p in patterns for family in families if globs.may_start_with(p, family)]


@pytest.mark.e2e
def test_the_file_needs_only_onnxruntime_and_numpy(needs):
    uv = needs(os.environ.get("UV", "uv"))
    fitted, rows = saved("with-text")
    assert onnx_parity.export(fitted, rows, "model.onnx").verdict == "pass"
    feeds = plain.feeds_for(onnxruntime.InferenceSession("model.onnx"), FRESH)
    np.savez(
        "feeds.npz", **{k: v.astype(str) if v.dtype == object else v for k, v in feeds.items()}
    )
    script = """
import importlib.util, numpy, onnxruntime
assert not importlib.util.find_spec("onnx")
_, found = onnxruntime.InferenceSession("model.onnx").run(None, dict(numpy.load("feeds.npz")))
numpy.save("found.npy", found)
"""
    command = [
        uv,
        "run",
        "--isolated",
        "--no-project",
        "--with",
        f"onnxruntime=={version('onnxruntime')}",
    ]
    subprocess.run([*command, "python", "-c", script], check=True, env=os.environ | {"LC_ALL": "C"})
    np.testing.assert_allclose(np.load("found.npy"), fitted.predict_proba(FRESH), atol=1e-6)


def test_a_gap_in_a_file_is_none_to_a_model_that_learnt_none():
    rows = pd.DataFrame(
        {"town": pd.Series(["a", None, "b"] * 9, dtype=object), "x": np.arange(27.0)}
    )
    text = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(
        make_column_transformer((text, ["town"]), remainder="passthrough"), Ridge()
    )
    joblib.dump(model.fit(rows, rows["town"].isna() + rows["x"]), "model.joblib")
    rows.to_csv("rows.csv", index=False)
    done = cli("export", "model.joblib", "--data", "rows.csv", "-o", "model.onnx")
    assert (done.code, "Warning" in done.out) == (0, False), done.out
    assert plain.differing_rows(Path("model.onnx").read_bytes(), model, rows) == 0


@pytest.mark.parametrize(("name", "is_warned"), [("rows.csv", True), ("rows.parquet", False)])
def test_a_text_file_cannot_say_that_the_model_runs_on_float32(name, is_warned):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"time": 1e9 + rng.uniform(0, 500, 100)})
    joblib.dump(make_pipeline(StandardScaler(), Ridge()).fit(rows, rows["time"] - 1e9), "m.joblib")
    rows.to_csv("rows.csv", index=False)
    rows.to_parquet("rows.parquet")
    done = cli("export", "m.joblib", "--data", name, "-o", "m.onnx")
    assert ("On float32 the model itself" in done.out) == is_warned


def test_a_csv_of_booleans_with_gaps_reaches_an_encoder_as_pandas_reads_it():
    Path("flags.csv").write_text("flag,size\n" + "True,1\nFalse,2\n,4\nTrue,3\n" * 5)
    rows = pd.read_csv("flags.csv")
    columns = make_column_transformer((OneHotEncoder(), ["flag"]), remainder="passthrough")
    joblib.dump(make_pipeline(columns, Ridge()).fit(rows, rows["size"] ** 2), "flags.joblib")
    done = cli("export", "flags.joblib", "--data", "flags.csv", "-o", "flags.onnx")
    assert done.code == 0, done.out + done.err
