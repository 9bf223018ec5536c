"""Builds the files to attach to a bug report. None of them imports this package."""

import contextlib
import io
import json
import platform
import shlex
from collections.abc import Iterator
from importlib import metadata, resources
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnx_parity.core import protos
from onnx_parity.core.comparator.diff import Diff
from onnx_parity.core.comparator.leaves import Leaves, kind_of
from onnx_parity.core.storage.bundle import MODEL_FILE
from onnx_parity.core.suites.names import ENGINE_OF
from onnx_parity.engines.environments.install import versions_in
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.engines.targets.onnxruntime import is_ort_format
from onnx_parity.graph.reading import real_inputs
from onnx_parity.verify.diagnosis.failed_check import FailedCheck
from onnx_parity.verify.diagnosis.nodes import Piece

Files = dict[str, bytes]
_SETTINGS = {"engine", "optimization", "disabled_optimizers", "provider", "provider_options"}
_SETTINGS |= {"plugin", "backend", "custom_op_libraries"}
_HOLDS_ROWS = (
    "This folder holds your model and values from your own rows. Look before you share it."
)


def reproduction(
    failed: FailedCheck,
    diff: Diff | None,
    piece: Piece | None,
    sentences: list[str],
    is_users: bool,
) -> Files:
    side, check = failed.candidate, failed.check
    files = _case(
        failed, side.file, side.own_feeds(failed.feeds), side.as_own(failed.expected), diff
    )
    if piece is not None and len(piece.model.graph.node) < len(side.model.graph.node):
        smallest = _case(
            failed, piece.model.SerializeToString(), piece.feeds, piece.expected, piece.diff
        )
        files |= {f"smallest/{name}": data for name, data in smallest.items()}
    if failed.reference_file is not None and failed.reference_file.file != side.file:
        files["original.onnx"] = failed.reference_file.file
    needed = ["numpy", *(p for p, engine in ENGINE_OF.items() if engine == side.spec.engine)]
    needed += [side.spec.plugin.replace("_", "-")] if side.spec.plugin else []
    if check.kind == "file" or side.spec.backend:
        needed.append("onnx")
    versions = _versions(side, [*needed, "onnx", "onnxruntime", "scikit-learn", "skl2onnx"])
    pins = [f"{name}=={versions[name]}" for name in dict.fromkeys(needed) if name in versions]
    if side.spec.command:
        how = ["The engine is the command below. The folder is in ONNX's test layout."]
        how += ["", f"    {shlex.join(side.spec.command)}"]
    else:
        how = ["    pip install -r requirements.txt", "    python reproduce.py", ""]
        how += ["It exits with 1 while the fault is there."]
        if "smallest/case.json" in files:
            how.append("`python reproduce.py smallest` runs the smallest subgraph.")
        files["reproduce.py"] = resources.files(__package__).joinpath("reproduce.py").read_bytes()
        files["requirements.txt"] = "\n".join([*pins, ""]).encode()
    lines = [check.id, "", check.message, *sentences, ""]
    lines.append(f"The expected outputs are those of {failed.reference_name}.")
    if is_users:
        lines.append(_HOLDS_ROWS)
    lines += ["", *how, "", f"Seen on {platform.system()} {platform.machine()} with:"]
    lines += [f"    {name} {version}" for name, version in versions.items()]
    return files | {"README.txt": "\n".join([*lines, ""]).encode(errors="backslashreplace")}


def _versions(side: OnnxRunner, packages: list[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found | versions_in(side.spec.requirements)


def _case(
    failed: FailedCheck, file: bytes, feeds: Feeds, expected: Leaves, diff: Diff | None
) -> Files:
    side = failed.candidate
    arrays: dict[str, Any] = {}

    def stored(value: Any) -> Any:
        """Return a value as JSON, with each array's key in its place."""
        if isinstance(value, list):
            return [
                {"map": list(item.items())} if isinstance(item, dict) else stored(item)
                for item in value
            ]
        if value is None:
            return None
        array = np.asarray(value)
        is_text, key = kind_of(array) == "string", f"array{len(arrays)}"
        if is_text:
            arrays[key] = array.astype(str)
        else:
            arrays[key] = array if array.dtype.isbuiltin == 1 else array.astype(float)
        return key

    bounds = (
        side.as_own({name: np.asarray(leaf.bound) for name, leaf in diff.leaves.items()})
        if diff
        else {}
    )
    case = {
        "target": side.spec.model_dump(include=_SETTINGS),
        "expected_by": failed.reference_name,
        "same_types": failed.tolerance.same_types and not failed.against_source,
        "is_invalid": failed.check.kind == "file",
        "inputs": {name: stored(value) for name, value in feeds.items()},
        "expected": {name: stored(leaf) for name, leaf in expected.items()},
        "allowed": {name: stored(bound) for name, bound in bounds.items()},
    }
    values = io.BytesIO()
    np.savez_compressed(values, **arrays)
    files = {MODEL_FILE: file, "case.json": json.dumps(case, indent=1).encode()}
    return files | {"values.npz": values.getvalue()} | dict(_test_layout(file, feeds, expected))


def _test_layout(file: bytes, feeds: Feeds, expected: Leaves) -> Iterator[tuple[str, bytes]]:
    with contextlib.suppress(DecodeError):  # the file may be what is broken
        model = onnx.ModelProto() if is_ort_format(file) else onnx.load_from_string(file)
        sides = {
            "input": (real_inputs(model), feeds),
            "output": (list(model.graph.output), expected),
        }
        for prefix, (declared, values) in sides.items():
            for position, value in enumerate(declared):
                if value.name in values:
                    data = protos.encode(value.name, values[value.name], value.type)[1]
                    yield f"test_data_set_0/{prefix}_{position}.pb", data
