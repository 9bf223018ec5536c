"""Exports a model with rows from a data file, as the command line does."""

from pathlib import Path

import cloudpickle
import numpy as np
from plain_files import FILE, answers

from onnx_parity.cli.main import main


def exported(model, rows, data="rows.csv"):
    Path("model.joblib").write_bytes(cloudpickle.dumps(model))
    if data.endswith("jsonl"):
        rows.to_json(data, orient="records", lines=True)
    else:
        rows.to_parquet(data) if data.endswith("parquet") else rows.to_csv(data, index=False)
    return main(["export", "model.joblib", "--data", data, "-o", FILE])


def assert_right(model, rows, fed=None):
    found = answers(rows if fed is None else fed).ravel()
    np.testing.assert_allclose(found, model.predict(rows), atol=1e-5)
