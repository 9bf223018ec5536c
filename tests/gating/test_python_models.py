"""An MLflow `PythonModel` is asked as MLflow asks it, and its registered file answers alike."""

import re
import sys
from pathlib import Path

import mlflow
import numpy as np
import onnx
import pandas as pd
import pytest
from written_files import passes, total

import onnx_parity
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.sources import load_model, source_of
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.jobs.data_rows import read_rows

ROWS = pd.DataFrame({"a": [1.5, -3, 7391826.5], "b": [2, 0.25, 8]})
DATA = ("--data", "rows.csv")


def save(folder, model, **saving):
    mlflow.pyfunc.save_model(folder, python_model=model, pip_requirements=[], **saving)
    return folder


def weighted():
    """A class that is made here is pickled with its code, as that of a script is."""

    class Weighted(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            self.weight = float(Path(context.artifacts["weight"]).read_text())

        def predict(self, context, model_input, params=None):
            return model_input.iloc[:, 0] + self.weight * params["sign"] * model_input.iloc[:, 1]

    return Weighted()


def saved_with_weight(folder, weight):
    Path("weight.txt").write_text(str(weight))
    signature = mlflow.models.infer_signature(ROWS, params={"sign": -1})
    return save(folder, weighted(), artifacts={"weight": "weight.txt"}, signature=signature)


@pytest.fixture(autouse=True)
def files(home, client):
    ROWS.assign(id=[1, 2, 3])[["id", "b", "a"]].to_csv("rows.csv", index=False)
    onnx.save(total(), "model.onnx")


def test_a_saved_model_gets_its_artifacts_its_params_and_the_columns_of_its_signature():
    assert passes(saved_with_weight("right", -1))
    assert not passes(saved_with_weight("wrong", 1))


def test_in_python_a_model_needs_no_folder_unless_it_reads_artifacts():
    class Constant(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            self.weight = 1

        def predict(self, context, model_input):
            return model_input["a"] + self.weight * model_input["b"]

    assert onnx_parity.check(model := Constant(), ROWS, total()).verdict == "pass"
    assert vars(model) == {}
    loaded = mlflow.pyfunc.load_model(saved_with_weight("right", -1))
    report = onnx_parity.check(loaded, ROWS[["b", "a"]], total())
    assert (report.verdict, "default `params`" in " ".join(report.notes)) == ("pass", True)
    with pytest.raises(UsageError, match="gets no context here"):
        onnx_parity.check(weighted(), ROWS, total())


def test_models_from_code_each_get_their_own_modules():
    Path("script.py").write_text(
        "import mlflow, own_factor\n"
        "def predict(model_input): return model_input.a + own_factor.VALUE * model_input.b\n"
        "mlflow.models.set_model(predict)\n"
    )
    for factor in (1, -1):
        Path(f"code{factor}").mkdir()
        (module := Path(f"code{factor}/own_factor.py")).write_text(f"VALUE = {factor}")
        sys.path.insert(0, str(module.parent.absolute()))
        save(f"model{factor}", "script.py", code_paths=[str(module)])
        del sys.path[0], sys.modules["own_factor"]
    assert [passes(f"model{factor}") for factor in (1, -1)] == [True, False]


def test_a_signature_gives_the_types_of_a_data_file():
    Path("typed.csv").write_text("zip,day,size\n007,2024-01-31,1\n010,2024-02-01,2\n")
    rows = pd.read_csv("typed.csv", dtype={"zip": str, "size": "f4"}, parse_dates=["day"])
    signature = mlflow.models.infer_signature(rows)
    save("typed", lambda model_input: model_input, signature=signature)
    source = source_of(load_model("typed", "", Path("scratch"), False, []))
    [found] = read_rows(Path("typed.csv"), source, None, ReadOptions(), [])
    pd.testing.assert_frame_equal(found, rows)


def test_a_logged_model_needs_trust_and_its_file_is_served_as_it_answers(name, command, client):
    def code(model_input):
        return model_input.assign(total=model_input["a"] + model_input["b"])[["total", "day"]]

    rows = ROWS.assign(day=pd.to_datetime(["1987-06-05 04:03:02", None, "1969-12-31 00:00:00"]))
    rows.assign(unread="canary").to_csv("rows.csv", index=False)
    run = client.create_run("0").info
    signature = mlflow.models.infer_signature(rows.dropna())
    client.log_artifacts(run.run_id, save("saved", code, signature=signature), "model")
    source = f"runs:/{run.run_id}/model"
    with pytest.raises(UsageError, match="--trust"):
        load_model(source, "", Path("scratch"), False, [])

    done = command("export", source, *DATA, "-o", "m.onnx", "--register", name)
    assert done.code == 0, done
    uri = re.search(r"Registered it as (\S+)\.", done.out)[1]
    served = mlflow.pyfunc.load_model(uri)
    as_json = rows.assign(day=rows["day"].astype(str).where(rows["day"].notna()))
    for request in (rows, rows.astype({"day": "M8[s]"}), as_json):
        pd.testing.assert_frame_equal(served.predict(request), code(rows))
    assert np.all(served.predict(served.input_example)["day"].dt.year == 2020)
    with pytest.raises(ValueError, match="without a time zone"):
        served.predict(rows.assign(day=rows["day"].dt.tz_localize("UTC")))
    stored = Path(mlflow.artifacts.download_artifacts(uri, dst_path="stored"))
    text = b"".join(path.read_bytes() for path in stored.rglob("*") if path.is_file())
    assert not re.search(rb"1987-06|7391826|canary", text)
    assert command("check", source, uri, *DATA).code == 0
