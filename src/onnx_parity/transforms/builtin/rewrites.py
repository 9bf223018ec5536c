"""The built-in rewrites. They may change the arithmetic, and so are held to tolerance."""

import contextlib
import functools
from pathlib import Path

import onnx

from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.core.plugins import extra
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.targets import onnxruntime as ort
from onnx_parity.transforms.builtin import NothingToDoError, register
from onnx_parity.transforms.lowering.model import can_lower, lowered

ORT_FILE = "model.ort"
# The last level makes layouts for one processor, and onnxruntime warns against saving those.
_PORTABLE = TargetSpec(engine="onnxruntime", optimization="extended")
_TRIAL = '<ir_version: 8, opset_import: ["": {}]> g (float[1] X) => (float[1] Y) {{ Y = Abs(X) }}'


@register("ort-optimized")
def _ort_optimized(source: Path, target: Path) -> None:
    ort.load(source.read_bytes(), _PORTABLE, keep_optimized=target)


@register("ort-format")
def _ort_format(source: Path, target: Path) -> None:
    _ort_optimized(source, target.with_name(ORT_FILE))  # the suffix chooses the format
    target.with_name(ORT_FILE).rename(target)


@functools.cache
def _newest_opset() -> int:
    for opset in range(onnx.defs.onnx_opset_version(), 1, -1):
        with contextlib.suppress(RowsRefusedError), asking_a_model():
            ort.load(onnx.parser.parse_model(_TRIAL.format(opset)).SerializeToString(), _PORTABLE)
            return opset
    return 1


@register("version-converter")
def _version_converter(source: Path, target: Path) -> None:
    model, newest = onnx.load(source), _newest_opset()
    if not any(not entry.domain and entry.version < newest for entry in model.opset_import):
        raise NothingToDoError(f"the model has no standard opset older than {newest}")
    onnx.save(onnx.version_converter.convert_version(model, newest), target)


@register("lowered")
def _lowered(source: Path, target: Path) -> None:
    if not can_lower(model := onnx.load(source)):
        raise NothingToDoError("the model has no ai.onnx.ml operator that computes")
    onnx.save(lowered(model), target)


@register("onnxslim")
def _onnxslim(source: Path, target: Path) -> None:
    onnx.save(extra("onnxslim").slim(onnx.load(source)), target)


@register("onnxscript")
def _onnxscript(source: Path, target: Path) -> None:
    onnx.save(extra("onnxscript").optimizer.optimize(onnx.load(source)), target)
