"""Packs a built case as a reproducible zip file that contains no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnx_parity.core import protos
from onnx_parity.core.errors import FailureType
from onnx_parity.core.results.migration import failure_type_in
from onnx_parity.core.storage.backends import check_format

FORMAT = 1
_DESCRIBING = ("case", "methods", "classes", "oracle", "own_tolerance", "columns", "from_source")
_WHERE_GIVEN = ("times", "result", "stands_alone")
MODEL_FILE, _ROW_HASHES = "model.onnx", "row_hashes.bin"
STORED = "stored values"


@dataclass(frozen=True, eq=False)
class Batch:
    """One named set of inputs. In a bundle it also has the outputs that were recorded for it."""

    name: str
    rows: int
    feeds: dict[str, Any]
    expected: dict[str, Any] = field(default_factory=dict)  # the oracle's, as the model's outputs
    tied_rows: list[int] = field(default_factory=list)  # they have several equally right outputs
    answers: dict[str, Any] = field(default_factory=dict)  # the leaves of `ort-cpu`, for `replay`
    # For each leaf: its values in `tied_rows` under each other tie-break, stacked on a first axis.
    tie_breaks: dict[str, Any] = field(default_factory=dict)
    # These three are not stored.
    part: int = 0  # its position, where the inputs of one name come in several batches
    columns: list[Any] | None = None  # the rows as a list of columns
    given: Any = None  # the rows as the source model gets them


@dataclass(frozen=True)
class RewrittenModel:
    """A reserializer's result: the files that it wrote, or why there are none."""

    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    skipped: str | None = None
    log: str | None = None  # what a command that failed had printed
    failure: FailureType | None = None
    error_type: str | None = None


@dataclass(frozen=True)
class Bundle:
    case: str
    model: bytes
    methods: dict[str, str]  # for each output that has one, the method that it stands for
    classes: list[Any] | None  # the label of each column of scores
    batches: list[Batch]
    rewritten: dict[str, RewrittenModel] = field(default_factory=dict)
    oracle: str = STORED  # or the training library or the target that gave the expected outputs
    own_tolerance: dict[str, float] | None = None  # the `atol` and `rtol` of its stored values
    columns: dict[str, list[str]] = field(default_factory=dict)  # the user's names, by input
    from_source: bool = False  # the oracle is the model that was exported
    row_hashes: bytes = b""  # of all of a user's rows, where the batches have only the first
    times: dict[str, str] = field(default_factory=dict)  # pandas' type of each input of dates
    result: dict[str, Any] = field(default_factory=dict)  # how users' code returns the outputs
    # In an upgrade: the oracle's answers to the batches of real rows after the first.
    later_answers: list[dict[str, Any]] = field(default_factory=list)
    stands_alone: bool = False  # a whole model of a user's that has no source model

    @property
    def is_whole_model(self) -> bool:
        """Otherwise it is an operator case."""
        return self.from_source or self.stands_alone


def pack(bundle: Bundle) -> bytes:
    files = {MODEL_FILE: bundle.model}
    files |= {_ROW_HASHES: bundle.row_hashes} if bundle.row_hashes else {}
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
            "tie_breaks": add_values(f"ties/{n}/leaf", batch.tie_breaks, list(batch.tie_breaks)),
        }
        for n, batch in enumerate(bundle.batches)
    ]
    rewritten = {
        reserializer: {
            "error": result.error,
            "skipped": result.skipped,
            "log": result.log,
            "failure": result.failure,
            "error_type": result.error_type,
            "files": {
                name: add_file(f"reserialized/{n}/{name}", data)
                for name, data in result.files.items()
            },
        }
        for n, (reserializer, result) in enumerate(bundle.rewritten.items())
    }
    later = [
        add_values(f"later/{n}/leaf", own, list(own)) for n, own in enumerate(bundle.later_answers)
    ]
    manifest = {
        "format": FORMAT,
        **{key: getattr(bundle, key) for key in _DESCRIBING},
        **{key: getattr(bundle, key) for key in _WHERE_GIVEN if getattr(bundle, key)},
        "inputs": batches,
        "reserialized": rewritten,
        **({"later_answers": later} if later else {}),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in {"manifest.json": json.dumps(manifest).encode(), **files}.items():
            entry = zipfile.ZipInfo(path)  # dated 1980, whenever it is written
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack(data: bytes, more_rewritten: Mapping[str, RewrittenModel] | None = None) -> Bundle:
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
                values(b.get("tie_breaks", {})),
            )
            for b in manifest["inputs"]
        ]
        rewritten = {
            reserializer: RewrittenModel(
                {name: archive.read(path) for name, path in result["files"].items()},
                result["error"],
                result["skipped"],
                result.get("log"),
                result.get("failure", result["error"] and failure_type_in(result["error"])),
                result.get("error_type"),
            )
            for reserializer, result in manifest["reserialized"].items()
        }
        model = archive.read(MODEL_FILE)
        keys = {key: manifest[key] for key in (*_DESCRIBING, *_WHERE_GIVEN) if key in manifest}
        keys["later_answers"] = list(map(values, manifest.get("later_answers", ())))
        if _ROW_HASHES in archive.namelist():
            keys["row_hashes"] = archive.read(_ROW_HASHES)
    # The first bundles lack these two keys.
    keys.setdefault("from_source", keys.setdefault("oracle", "scikit-learn") == "scikit-learn")
    return Bundle(
        model=model, batches=batches, rewritten={**rewritten, **(more_rewritten or {})}, **keys
    )
