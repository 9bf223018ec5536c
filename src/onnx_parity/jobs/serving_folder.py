"""Makes the files of `export --serving`. docs/serving.md describes them."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf import text_encoding

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.results.check import Check
from onnx_parity.graph.metadata import PREFIX, gaps_of_keys, takes_keys
from onnx_parity.inputs.records import TermLists
from onnx_parity.inputs.serving import NOT_A_TIME, Input
from onnx_parity.jobs.messages import SERVING_FILES
from onnx_parity.verify.examples import Example, Examples
from onnx_parity.verify.export import Export

FORMAT = 1
# The names of the Open Inference Protocol, which Triton and KServe speak.
_DATATYPES = {"float32": "FP32", "float64": "FP64", "int64": "INT64", "int32": "INT32"}
_DATATYPES |= {"bool": "BOOL", "object": "BYTES"}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_LARGEST_IN_JSON = 2**53  # beyond it, a reader that has only doubles would round
_ABOUT_KEYS = "An absent key is fed as a missing value, unless its `missing_stands_for` is null."
_MEANINGS = {
    "answered": "The file answers as the model does.",
    "stops": "The run ends with an error, for the whole batch.",
    "undefined": "The model refuses it, and the file's answer means nothing. Do not send it.",
    "impossible": "The input's type has no such value.",
}


def serving_files(export: Export) -> tuple[dict[str, bytes], Check]:
    """Return the folder's files by their paths, and the check of its examples."""
    examples, file = Examples(export), export.file
    check = examples.check()
    header = {"format": FORMAT, "sha256": hashlib.sha256(file.file).hexdigest()}
    contents = (
        _json(header | _schema(export, examples), indent=2),
        _examples_text(header, examples.found),
        "".join(_triton_config(file.model)).encode(),
        file.file,
    )
    return dict(zip(SERVING_FILES, contents, strict=True)), check


def _json(value: object, indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n"


def _in_json(value: Any) -> Any:
    """What JSON has no number for is a string, as in protobuf's JSON."""
    if isinstance(value, float) and not math.isfinite(value):
        return _NOT_FINITE[str(value)]
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_IN_JSON else value


def _described(value: onnx.ValueInfoProto) -> dict[str, Any]:
    tensor = value.type.tensor_type
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    shape = [dim.dim_value or -1 for dim in tensor.shape.dim]
    return {"name": value.name, "datatype": _DATATYPES[dtype.name], "shape": shape}


def _schema(export: Export, examples: Examples) -> dict[str, Any]:
    model, runner = export.file.model, export.runner
    facts = {entry.key.removeprefix(PREFIX): entry.value for entry in model.metadata_props}
    fed = {own.name: own for own in runner.feeder.inputs}
    rules = [facts["rules"]]
    rules += [_ABOUT_KEYS] if takes_keys(model) else []
    outputs = []
    for value in model.graph.output:
        role = runner.roles[value.name]
        outputs.append(_described(value) | {"stands_for": role.describe()})
        if "classes" in facts:
            classes = json.loads(facts["classes"])
            outputs[-1]["classes"] = list(map(_in_json, classes))
    return {
        "inputs": [
            _described(value) | _about_input(export, examples, fed[value.name])
            for value in model.graph.input
        ],
        "outputs": outputs,
        "rules": rules + json.loads(facts["warnings"]),
        "meanings": _MEANINGS,
    }


def _about_input(export: Export, examples: Examples, fed: Input) -> dict[str, Any]:
    feeder = export.runner.feeder
    if isinstance(feeder.table.rows, TermLists):
        return {"padding_value": "", "unknown": examples.unknown.get(0, "answered")}
    names = feeder.column_names(export.titles).get(fed.name, [None] * len(fed.columns))
    about: dict[str, Any] = {}
    if times := feeder.times().get(fed.name):
        is_date = times.startswith("datetime")
        about["unit"] = "nanoseconds" + " since 1970" * is_date + " in UTC" * ("," in times)
        about |= {"zone": times.partition(", ")[2].rstrip("]")} if "," in times else {}
    if kind := gaps_of_keys(export.file.model).get(fed.name):
        about["missing_stands_for"] = kind
    if times or fed.dtype.kind in "fO":
        gap = "" if fed.dtype == object else math.nan
        about["missing_value"] = _in_json(int(NOT_A_TIME) if times else gap)
    columns: list[dict[str, Any]] = []
    for name, n in zip(names, fed.columns, strict=True):
        columns.append({"name": name, "missing": examples.missing.get(n)})
        if n in examples.unknown:
            columns[-1]["unknown"] = examples.unknown[n]
        if known := examples.categories.get(n):
            spelt = map(str, known) if fed.dtype == object else np.array(known, fed.dtype).tolist()
            columns[-1]["categories"] = list(map(_in_json, spelt))
    return about | {"columns": columns}


def _tensor(name: str, array: Array, bound: Array | None = None) -> dict[str, Any]:
    datatype = _DATATYPES["object" if array.dtype.kind == "U" else array.dtype.name]
    data = list(map(_in_json, array.ravel().tolist()))
    tensor = {"name": name, "datatype": datatype, "shape": list(array.shape), "data": data}
    if bound is not None:  # in two digits, and never less than it is
        tensor["tolerance"] = [float(f"{own * 1.05:.2g}") for own in bound.ravel().tolist()]
    return tensor


def _examples_text(header: dict[str, Any], examples: Sequence[Example]) -> bytes:
    """Write an example on each line, since indenting would give each number one."""
    lines = []
    for own in examples:
        inputs = [_tensor(name, value) for name, value in own.feeds.items()]
        outputs = [_tensor(name, v, own.bounds.get(name)) for name, v in own.expected.items()]
        answer = {"outputs": outputs} if own.stop is None else {"stops": own.stop}
        lines.append(_json({"name": own.name, "inputs": inputs, **answer}).rstrip())
    return _json(header).rstrip(b"}\n") + b', "examples": [\n' + b",\n".join(lines) + b"\n]}\n"


def _triton_config(model: onnx.ModelProto) -> Iterator[str]:
    """It has no `name`, so Triton takes the folder's."""
    yield 'platform: "onnxruntime_onnx"\n'
    yield "# Requests are not joined, since a row on which the file stops would fail the others.\n"
    yield "max_batch_size: 0\n"
    for kind, values in (("input", model.graph.input), ("output", model.graph.output)):
        for own in map(_described, values):
            name = text_encoding.CEscape(own["name"].encode(), as_utf8=False)
            datatype = own["datatype"].replace("BYTES", "STRING")
            yield f'{kind} {{ name: "{name}" data_type: TYPE_{datatype} dims: {own["shape"]} }}\n'
    yield "# The file was verified on the CPU.\ninstance_group { kind: KIND_CPU }\n"
