"""Models in a real registry, and files of them with a fault that only some rows show."""

import hashlib
import re
import tempfile
from pathlib import Path

import mlflow
import numpy as np
import onnx
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from support import run_steps, suite_file

from onnx_parity.runs.publishing.publish import publish_run

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)).round(3), columns=list("abc"))
SIDES = (ROWS["a"] + ROWS["b"] ** 2 > 1).astype(int)
DATA, FEW = ("--data", "rows.csv"), ("--data", "few.csv")
ONLY_THESE = "targets = []\nreserializers = []\n"


def forest(seed=0):
    """Its stock conversion fails on `missing-values`, and the file of `export` passes."""
    return RandomForestClassifier(3, max_depth=3, random_state=seed).fit(ROWS, SIDES)


def ridge(alpha=1.0):
    return Ridge(alpha).fit(ROWS, ROWS["a"] - 2 * ROWS["c"] + SIDES)


def write_rows():
    ROWS.to_csv("rows.csv", index=False)
    ROWS.head(3).to_csv("few.csv", index=False)
    pd.concat([ROWS + 0.5, ROWS]).to_csv("more.csv", index=False)


def register(name, model, alias="champion", **saving):
    """Add a version, in a way that an MLflow 2 server takes too."""
    client = mlflow.MlflowClient()
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    run = client.create_run("0").info
    with tempfile.TemporaryDirectory() as scratch:
        saving |= {"pip_requirements": [], "serialization_format": "cloudpickle"}
        mlflow.sklearn.save_model(model, f"{scratch}/model", **saving)
        client.log_artifacts(run.run_id, f"{scratch}/model", "model")
    number = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id).version
    if alias:
        client.set_registered_model_alias(name, alias, number)
    return f"models:/{name}/{number}"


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


def tags(uri):
    return mlflow.MlflowClient().get_model_version(*uri.split("/")[1:]).tags


def verdict(uri):
    return tags(uri).get("parity.verdict")


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def wrong_on_the_last_row(source, target):
    """Copy a regressor's file, with 9 added where the cells have the product of that row's."""
    model, make = onnx.load(source), onnx.helper.make_node
    graph, output = model.graph, model.graph.output[0]
    kind = graph.input[0].type.tensor_type.elem_type
    for node in graph.node:
        node.output[:] = ["right" if name == output.name else name for name in node.output]
    for name, value, dtype in (
        ("product", ROWS.iloc[-1].prod(), kind),
        ("near", 1e-7, kind),
        ("nine", 9, output.type.tensor_type.elem_type),
    ):
        graph.initializer.append(onnx.helper.make_tensor(name, dtype, [], [value]))
    graph.initializer.append(onnx.helper.make_tensor("axis", onnx.TensorProto.INT64, [1], [1]))
    graph.node.extend(
        [
            make("ReduceProd", [graph.input[0].name, "axis"], ["own"]),
            make("Sub", ["own", "product"], ["gap"]),
            make("Abs", ["gap"], ["size"]),
            make("Less", ["size", "near"], ["is_it"]),
            make("Add", ["right", "nine"], ["wrong"]),
            make("Where", ["is_it", "wrong", "right"], [output.name]),
        ]
    )
    onnx.save(model, target)
    return target
