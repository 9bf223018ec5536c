"""A built case as one zip file, the same bytes for the same content. It holds no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnx_parity import protos
from onnx_parity.storage.store import check_format

FORMAT = 1
_DESCRIBING = ("case", "methods", "classes", "oracle", "own_tolerance", "columns")
MODEL_FILE = "model.onnx"
ESTIMATOR, STORED = "scikit-learn", "stored values"


@dataclass(frozen=True)
class Batch:
    """One named set of inputs, with the oracle's answers in the form of the model's outputs."""

    name: str
    rows: int
    feeds: dict[str, Any]
    expected: dict[str, Any]
    tied_rows: list[int] = field(default_factory=list)  # they have several equally right answers
    answers: dict[str, Any] = field(default_factory=dict)  # the baseline's leaves, for `replay`


@dataclass(frozen=True)
class Form:
    """What a reserializer made of the model: its files, or why there are none."""

    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    skipped: str | None = None
    log: str | None = None  # what a command that failed had printed


@dataclass(frozen=True)
class Bundle:
    case: str
    model: bytes
    methods: dict[str, str]  # for each output that has one, the method that it stands for
    classes: list[Any] | None  # the label of each column of scores
    batches: list[Batch]
    forms: dict[str, Form] = field(default_factory=dict)
    oracle: str = ESTIMATOR  # or STORED, or the target that gave the expected outputs
    own_tolerance: dict[str, float] | None = None  # the `atol` and `rtol` of its stored values
    columns: dict[str, list[str]] = field(default_factory=dict)  # the user's names, by input


def pack(bundle: Bundle) -> bytes:
    files = {MODEL_FILE: bundle.model}
    graph = onnx.load_from_string(bundle.model).graph
    outputs = [value.name for value in graph.output]
    types = {value.name: value.type for value in (*graph.input, *graph.output)}

    def add_values(prefix: str, values: dict[str, Any], order: list[str]) -> dict[str, Any]:
        entries = {}
        for name, value in values.items():
            path = f"{prefix}_{order.index(name)}.pb"
            kind, files[path] = protos.encode(name, value, types.get(name, onnx.TypeProto()))
            entries[name] = {"file": path, "kind": kind}
        return entries

    def add_file(path: str, data: bytes) -> str:
        if data == bundle.model:
            return MODEL_FILE
        files[path] = data
        return path

    batches = [
        {
            "name": batch.name,
            "rows": batch.rows,
            "tied_rows": batch.tied_rows,
            "inputs": add_values(f"test_data_set_{n}/input", batch.feeds, list(batch.feeds)),
            "outputs": add_values(f"test_data_set_{n}/output", batch.expected, outputs),
            "answers": add_values(f"answers/{n}/leaf", batch.answers, list(batch.answers)),
        }
        for n, batch in enumerate(bundle.batches)
    ]
    forms = {
        reserializer: {
            "error": form.error,
            "skipped": form.skipped,
            "log": form.log,
            "files": {
                name: add_file(f"reserialized/{n}/{name}", data)
                for name, data in form.files.items()
            },
        }
        for n, (reserializer, form) in enumerate(bundle.forms.items())
    }
    manifest = {
        "format": FORMAT,
        **{key: getattr(bundle, key) for key in _DESCRIBING},
        "inputs": batches,
        "reserialized": forms,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in {"manifest.json": json.dumps(manifest).encode(), **files}.items():
            entry = zipfile.ZipInfo(path)  # dated 1980, whenever it is written
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack(data: bytes, more_forms: Mapping[str, Form] | None = None) -> Bundle:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        check_format(manifest["format"], FORMAT, "The bundle")

        def values(entries: dict[str, Any]) -> dict[str, Any]:
            return {
                name: protos.decode(entry["kind"], archive.read(entry["file"]))
                for name, entry in entries.items()
            }

        batches = [
            Batch(
                b["name"],
                b["rows"],
                values(b["inputs"]),
                values(b["outputs"]),
                b["tied_rows"],
                values(b.get("answers", {})),
            )
            for b in manifest["inputs"]
        ]
        forms = {
            reserializer: Form(
                {name: archive.read(path) for name, path in form["files"].items()},
                form["error"],
                form["skipped"],
                form.get("log"),
            )
            for reserializer, form in manifest["reserialized"].items()
        }
        model = archive.read(MODEL_FILE)
    keys = {key: manifest[key] for key in _DESCRIBING if key in manifest}
    return Bundle(model=model, batches=batches, forms={**forms, **(more_forms or {})}, **keys)
