"""ONNX files that are written by hand, in the text format, and a quick check against one."""

from pathlib import Path

import onnx
import onnx.parser

from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.schema import OwnModel
from onnx_parity.jobs.model_files import examine_entry


def written(signature, *nodes, exported=False):
    """With `exported`, the file is marked as one of `export`."""
    head = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 4]>'
    model = onnx.parser.parse_model(f"{head} written {signature} {{ {chr(10).join(nodes)} }}")
    if exported:
        model.producer_name = "onnx-parity"
        onnx.helper.set_model_props(model, {"onnx_parity.format": "1"})
    return model


def total(operator="Add", output="variable", **marks):
    """Return `a + b`, or with another operator a file that is wrong for that."""
    signature = f"(double[N,1] a, double[N,1] b) => (double[N,1] {output})"
    return written(signature, f"{output} = {operator}(a, b)", **marks)


def passes(model, *plugins):
    """Check a model against model.onnx, on rows.csv alone and in this process."""
    suite = adhoc_suite("check").model_copy(update={"probes": [], "explain_seconds": 0})
    files = {"estimator": model, "onnx": "model.onnx", "data": "rows.csv"}
    entry = OwnModel(name="m", plugins=list(plugins), **files)
    checks = examine_entry(suite, entry, str(Path.cwd())).checks
    return all(check.status in ("pass", "skipped") for check in checks)
