"""Lowers a file for `export --portable`, and says what a device still cannot run."""

from collections import Counter
from pathlib import Path

import onnx

from onnx_parity.core.errors import UsageError
from onnx_parity.engines.processes.child import guarded
from onnx_parity.graph.reading import all_nodes, element_types
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.transforms.lowering.model import can_lower, lowered
from onnx_parity.transforms.lowering.operator import CannotLowerError

_MAPS = ("CastMap", "DictVectorizer", "ZipMap")


def lower_file(path: Path) -> tuple[bytes, list[str]]:
    """Return the lowered form of a user's file, and notes on it."""
    model = open_onnx(path).whole()
    try:
        with guarded("lower"):
            onnx.checker.check_model(model)
            portable = lowered(model)
    except CannotLowerError as error:
        raise UsageError(
            f"Cannot lower {path}: {error}. Export the fitted model with --portable instead."
        ) from error
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        reason = " ".join(str(error).split())
        raise UsageError(f"{path} is invalid: {reason}. Export it again.") from error
    notes = [] if can_lower(model) else [f"{path} has nothing to lower, so the export is a copy."]
    return portable.SerializeToString(), notes + limits_of(portable)


def limits_of(model: onnx.ModelProto) -> list[str]:
    """Return a note for each part of a lowered model that some devices or engines cannot run."""
    types = element_types(model)
    parts: dict[str, Counter[str]] = {}
    for node in all_nodes(model):
        used = {types.get(name) for name in (*node.input, *node.output)}
        if node.op_type in _MAPS:
            note = "Maps stay on the CPU ({}), and only onnxruntime takes them."
        elif onnx.TensorProto.STRING in used or node.domain == "ai.onnx.ml":
            note = "Text stays on the CPU ({}). OpenVINO and tract do not take it."
        elif node.domain not in ("", "ai.onnx"):
            note = "These operators are not standard, and were left as they are: {}."
        elif onnx.TensorProto.DOUBLE in used and node.op_type != "Cast":
            note = "Some nodes work in float64 ({}), which CUDA has and WebGPU lacks."
        else:
            continue
        parts.setdefault(note, Counter())[node.op_type] += 1
    return [
        note.format(", ".join(name if n == 1 else f"{n} {name}" for name, n in found.most_common()))
        for note, found in parts.items()
    ]
