"""A user's folder in ONNX's test layout."""

import functools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from onnx_parity.catalogue.operators.case import ONNX_TOLERANCE, Contents, OperatorCase
from onnx_parity.core import protos
from onnx_parity.core.errors import UsageError
from onnx_parity.core.storage.bundle import MODEL_FILE
from onnx_parity.core.suites.schema import TestFolder
from onnx_parity.graph.reading import real_inputs
from onnx_parity.inputs.readers.onnx_files import open_onnx

_SETS = "test_data_set_*"


def cases(entry: TestFolder, base: str) -> Iterator[OperatorCase]:
    """Yield a case per folder with a model or data, so that one lacking either is reported."""
    root = Path(base, Path(entry.path).expanduser())
    folders = sorted({path.parent for glob in (MODEL_FILE, _SETS) for path in root.rglob(glob)})
    if not folders:
        raise UsageError(
            f"{root} has no test case: no folder with a {MODEL_FILE} and a test_data_set_0. "
            f"Correct the `path` of {entry.name}."
        )
    for folder in folders:
        name = folder.relative_to(root).as_posix() if folder != root else "model"
        case = f"{entry.case}/{name.replace(':', '_')}"
        yield OperatorCase(case, entry.case, _operator(folder), functools.partial(_read, folder))


def _operator(folder: Path) -> str | None:
    try:
        nodes = open_onnx(folder / MODEL_FILE).proto.graph.node
    except UsageError:  # building the case reports it
        return None
    operators = {node.op_type for node in nodes} - {"Constant"}
    return operators.pop() if len(operators) == 1 else None


def _read(folder: Path) -> Contents:
    model, sets = open_onnx(folder / MODEL_FILE).whole(), []
    for data in sorted(folder.glob(_SETS), key=lambda p: int(re.sub(r"\D", "", p.name) or 0)):
        try:
            inputs = protos.read_values(data, "input", real_inputs(model))
            sets.append((inputs, protos.read_values(data, "output", model.graph.output)))
        except ValueError as error:
            raise UsageError(f"In {data}, {error}. Write that data set again.") from error
    if not sets:
        raise UsageError(f"{folder} has no test_data_set_0. Add one, or remove the folder.")
    return Contents(model, sets, own_tolerance=_tolerance(folder / "data.json"))


def _tolerance(file: Path) -> dict[str, float] | None:
    if not file.exists():
        return None
    try:
        given = json.loads(file.read_bytes())
        found = {key: float(given.get(key, usual)) for key, usual in ONNX_TOLERANCE.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        found = {}
    if not found or not all(math.isfinite(value) and value >= 0 for value in found.values()):
        raise UsageError(f'{file} must be JSON such as {{"atol": 1e-7, "rtol": 1e-3}}. Correct it.')
    return found
