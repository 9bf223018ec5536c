"""The built-in round trips. Each reads one file and writes another; all are lossless."""

from collections.abc import Callable
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from onnx_parity.core.errors import ParityError
from onnx_parity.graph.reading import all_nodes, all_tensors, repack
from onnx_parity.transforms.builtin import NothingToDoError, register

DATA_FILE = "model.data"
_SHAPE_TYPES = (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
_LARGEST_SHAPE = 16
_SIZES_FROM = {"OneHot": 1, "Range": 0, "Resize": 1, "Upsample": 1}  # inputs that may be floats


def _through(format_name: str) -> Callable[[Path, Path], None]:
    def round_trip(source: Path, target: Path) -> None:
        serializer = onnx.serialization.registry.get(format_name)
        written = serializer.serialize_proto(onnx.load(source))
        onnx.save(serializer.deserialize_proto(written, onnx.ModelProto()), target)

    return round_trip


def _is_movable(tensor: onnx.TensorProto) -> bool:
    """Whether a tensor can be external. Strings cannot, nor what shape inference may read."""
    if tensor.data_type == onnx.TensorProto.STRING or 0 in tensor.dims:
        return False
    could_be_shape = len(tensor.dims) <= 1 and sum(tensor.dims) <= _LARGEST_SHAPE
    return not (tensor.data_type in _SHAPE_TYPES and could_be_shape)


@register("external-data")
def _external_data(source: Path, target: Path) -> None:
    model = onnx.load(source)
    sizing = [node for node in all_nodes(model) if node.op_type in _SIZES_FROM]
    sizes = {name for node in sizing for name in node.input[_SIZES_FROM[node.op_type] :]}
    movable = [t for name, t in all_tensors(model) if _is_movable(t) and name not in sizes]
    if not movable:
        raise NothingToDoError("the model has no tensor to move to a data file")
    for tensor in movable:
        repack(tensor)  # onnx moves raw_data only, and skl2onnx writes the typed fields
        set_external_data(tensor, DATA_FILE)
    onnx.save(model, target)
    if not target.with_name(DATA_FILE).is_file():
        raise ParityError("onnx wrote no data file")


@register("onnx-ir")
def _onnx_ir(source: Path, target: Path) -> None:
    import onnx_ir

    onnx_ir.save(onnx_ir.load(source), target)


for _format in ("protobuf", "textproto", "json", "onnxtxt"):
    register(_format)(_through(_format))
