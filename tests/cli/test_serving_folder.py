"""`export --serving` writes a whole folder, whose examples hold for any client."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from google.protobuf import text_format
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import ROOT, cli

import onnx_parity
from onnx_parity.engines.environments.index import uv

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        'âge "in years"': RNG.uniform(18, 80, 200),
        "visits": RNG.integers(0, 30, 200),
        "plan": RNG.choice(["free", "pro"], 200),
        "town": RNG.choice(["Bonn", "Köln", "007"], 200),
    }
)
AGE = ROWS.columns[0]
LEAVES = np.where((ROWS.plan == "free") & (ROWS[AGE] < 50), "leaves", "stays")
TYPES = {"FP32": "f4", "FP64": "f8", "INT64": "i8", "BOOL": "?", "BYTES": object}
FROZEN = ROOT / "tests/frozen/serving-format-1"
FILES = ["1/model.onnx", "config.pbtxt", "examples.json", "schema.json"]


def churn():
    columns = make_column_transformer(
        (SimpleImputer(), [AGE]),
        ("passthrough", ["visits"]),
        (OneHotEncoder(), ["plan"]),
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=500)).fit(ROWS, LEAVES), ROWS


def orders():
    def predict(rows):
        if (rows["amount"] < 0).any():
            raise ValueError("a negative amount")
        late = pd.to_datetime(rows["due"], format="%d.%m.%Y").dt.month > rows["sent"].dt.month
        mail = rows["mail"].str.endswith(".org")
        return pd.DataFrame({"late": late & rows["paid"], "fee": rows["amount"] * (1 + mail)})

    days = pd.date_range("1987-06-05 04:03:02", periods=200, freq="53h")
    rows = {"amount": RNG.uniform(0, 7391826, 200), "due": days[::-1].strftime("%d.%m.%Y")}
    rows |= {"sent": days, "paid": RNG.random(200) < 0.5}
    names = ("".join(RNG.choice(list("qwrtz"), 9)) for _ in days)
    return predict, pd.DataFrame(rows | {"mail": [f"{name}@a.org" for name in names]})


def of(first, rows):
    return make_pipeline(first, Ridge()).fit(rows, np.arange(len(rows)) % 7), rows


def wide():
    rows = RNG.normal(1e5, 5, (200, 40)).astype("f4")
    return RandomForestClassifier(5, random_state=0).fit(rows, rows[:, 30] > 1e5), rows


MODELS = {
    "churn": churn,
    "orders": orders,
    "wide": wide,
    "text": lambda: of(TfidfVectorizer(), [f"word{n % 7} Wört{n % 3}" for n in range(40)]),
    "dictionaries": lambda: of(DictVectorizer(), [{"a": "xy"[n % 2], "b": n} for n in range(40)]),
    "lists": lambda: of(
        FeatureHasher(16, input_type="string"), [list("abcde"[n % 4 :]) for n in range(40)]
    ),
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root, found = tmp_path_factory.mktemp("served"), {}

    def folder(kind):
        if kind not in found:
            found[kind] = model, rows = MODELS[kind]()
            report = onnx_parity.export(model, rows, serving=root / kind)
            assert report.verdict == "pass", report
        return root / kind, *found[kind]

    return folder


def document(folder, name):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / f"{name}.json").read_text(), parse_constant=refuse)


def array(tensor):
    return (
        np.array(tensor["data"], object).astype(TYPES[tensor["datatype"]]).reshape(tensor["shape"])
    )


def test_a_folder_of_format_1_is_replaced():
    shutil.copytree(FROZEN, "old")
    model, rows = MODELS["text"]()
    assert onnx_parity.export(model, rows, serving="old").verdict == "pass"


@pytest.mark.parametrize("kind", [*MODELS, "format 1"])
def test_plain_onnxruntime_gives_each_example_s_answer(written, kind):
    folder = written(kind)[0] if kind in MODELS else FROZEN
    session, answers = onnxruntime.InferenceSession(folder / "1/model.onnx"), set()
    for example in document(folder, "examples")["examples"]:
        feeds = {tensor["name"]: array(tensor) for tensor in example["inputs"]}
        if "stops" in example:
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                session.run(None, feeds)
            continue
        for tensor, actual in zip(example["outputs"], session.run(None, feeds), strict=True):
            assert (array(tensor).dtype, array(tensor).shape) == (actual.dtype, actual.shape)
            pairs = zip(array(tensor).ravel(), actual.ravel(), strict=True)
            for (ours, theirs), bound in zip(
                pairs, tensor.get("tolerance", [0] * 99), strict=False
            ):
                assert theirs == pytest.approx(ours, abs=bound, nan_ok=True) or ours == theirs
        answers.add(str(example["outputs"]))
    assert len(answers) >= 3


def test_the_answers_are_the_model_s_and_the_schema_has_its_rules(written):
    folder, model, _ = written("churn")
    examples = {own["name"]: own for own in document(folder, "examples")["examples"]}
    for name in ("the ordinary rows in one batch", f"{AGE} is missing", "town is unknown"):
        rows = pd.DataFrame({own["name"]: array(own)[:, 0] for own in examples[name]["inputs"]})
        assert array(examples[name]["outputs"][1]).tolist() == model.predict_proba(rows).tolist()
    assert "stops" in examples["plan is unknown"]
    schema = document(folder, "schema")
    columns = [column for own in schema["inputs"] for column in own["columns"]]
    assert {own["name"]: (own["missing"], own.get("unknown")) for own in columns} == {
        AGE: ("answered", None),
        "visits": ("undefined", None),
        "plan": ("stops", "stops"),
        "town": ("answered", "answered"),
    }
    assert columns[3]["categories"] == ["007", "Bonn", "Köln"]
    assert schema["outputs"][1]["classes"] == ["leaves", "stays"]


def test_no_real_cell_is_in_the_folder(written):
    folder, _, rows = written("orders")
    text = "".join((folder / name).read_text() for name in FILES[1:])
    cells = [
        *rows.mail,
        *rows.due,
        *rows.amount.astype(str),
        *rows.sent.astype("M8[ns]").astype(int),
    ]
    assert [cell for cell in map(str, cells) if cell[:14] in text] == []
    assert "ValueError at" in text


@pytest.mark.parametrize("kind", MODELS)
def test_node_replays_the_examples(written, needs, kind):
    tools = ROOT / "examples/outside-tools"
    needs("onnxruntime-web", lambda name: (tools / "node_modules" / name).exists())
    shutil.copytree(written(kind)[0], "alone")
    command = [needs("node"), tools / "replay.js", "alone"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    planted = document(Path("alone"), "examples")
    planted["examples"][0]["outputs"][-1]["data"][0] += (
        0.1 + planted["examples"][0]["outputs"][-1]["data"][0] / 100
    )
    Path("alone/examples.json").write_text(json.dumps(planted))
    assert "WRONG  ordinary row 1" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_config_parses_under_triton_s_schema_and_agrees_with_the_graph(written, index):
    uv("install", "--no-deps", "--target", "triton", "tritonclient")
    spec = importlib.util.spec_from_file_location(
        "pb", "triton/tritonclient/grpc/model_config_pb2.py"
    )
    spec.loader.exec_module(triton := importlib.util.module_from_spec(spec))
    names = {"FLOAT": "FP32", "DOUBLE": "FP64"}
    for folder, *_ in map(written, MODELS):
        config = text_format.Parse((folder / "config.pbtxt").read_text(), triton.ModelConfig())
        graph = onnx.load(folder / "1/model.onnx").graph
        assert (config.platform, config.max_batch_size) == ("onnxruntime_onnx", 0)
        for ours, theirs in zip(
            [*config.input, *config.output], [*graph.input, *graph.output], strict=True
        ):
            tensor = theirs.type.tensor_type
            element = onnx.TensorProto.DataType.Name(tensor.elem_type)
            assert triton.DataType.Name(ours.data_type) == f"TYPE_{names.get(element, element)}"
            dims = [dim.dim_value or -1 for dim in tensor.shape.dim]
            assert (ours.name, list(ours.dims)) == (theirs.name, dims)


def contents(folder):
    files = sorted(filter(Path.is_file, Path(folder).rglob("*")))
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_the_folder_is_replaced_whole_and_only_on_a_pass(monkeypatch):
    joblib.dump(churn()[0], "churn.joblib")
    ROWS.to_csv("rows.csv", index=False)
    done = cli(
        "export", "churn.joblib", "--data", "rows.csv", "--serving", "repo/m", "-o", "m.onnx"
    )
    before = contents("repo/m")
    assert (done.code, list(before), before[FILES[0]]) == (0, FILES, Path("m.onnx").read_bytes())

    numbers = ROWS[[AGE, "visits"]]
    assert onnx_parity.export(Isomap().fit(numbers), numbers, serving="repo/m").verdict == "fail"
    model, rename = Ridge().fit(numbers, ROWS.visits), Path.rename

    def full_disk(self, to):
        return rename(self, to) if self.suffix != ".partial" else rename(Path("absent"), to)

    with (
        monkeypatch.context() as patch,
        pytest.raises(onnx_parity.UsageError, match="Cannot write"),
    ):
        patch.setattr(Path, "rename", full_disk)
        onnx_parity.export(model, numbers, serving="repo/m")
    assert (contents("repo/m"), list(Path("repo").iterdir())) == (before, [Path("repo/m")])
    assert onnx_parity.export(model, numbers, serving="repo/m").verdict == "pass"
    assert all(contents("repo/m")[name] != before[name] for name in FILES)

    Path("repo/m/notes.txt").write_text("mine")
    Path("own").mkdir()
    Path("own/schema.json").write_text("{}")
    for folder, said in (
        ("own", "would be lost"),
        ("repo/m", "notes.txt, which would be lost"),
        (".", "would be lost"),
        ("absent/../own", "would be lost"),
        ("own/absent/..", "would be lost"),
        ("absent/../own/schema.json", "Cannot write"),
    ):
        with pytest.raises(onnx_parity.UsageError, match=said):
            onnx_parity.export(model, numbers, serving=folder)
    with pytest.raises(onnx_parity.UsageError, match="a folder of its own"):
        onnx_parity.export(model, numbers, "new/m.onnx", serving="new")
