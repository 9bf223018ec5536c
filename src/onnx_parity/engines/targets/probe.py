"""An outside program that runs a model without inputs, and writes one output as raw bytes."""

from pathlib import Path

import onnx

from onnx_parity.core import protos
from onnx_parity.core.comparator.leaves import Array, kind_of
from onnx_parity.core.errors import ParityError
from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.commands import CommandError
from onnx_parity.engines.programs import call_program, program_session
from onnx_parity.engines.session import Exchange, Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import copy_of, real_inputs, to_text

_INITIALIZERS_NEED_NO_INPUT = 4  # since this IR version


def load(source: Source, spec: TargetSpec) -> Session:
    model, exchange = proto_of(source), Exchange()
    for value in (*real_inputs(model), *model.graph.output):
        is_text = value.type.tensor_type.elem_type == onnx.TensorProto.STRING
        if not value.type.HasField("tensor_type") or (is_text and value in model.graph.output):
            raise UnsupportedError(f"a probe cannot pass {value.name}, {to_text(value.type)}")

    def run(feeds: Feeds, folder: Path) -> dict[str, object]:
        path, outputs = folder / "model.onnx", {}
        onnx.save(_with_constant_inputs(model, feeds), path)
        for number, value in enumerate(model.graph.output):
            like = (exchange.like or {}).get(value.name)
            if like is None or kind_of(like) == "string":
                raise ParityError(f"a probe needs the expected shape of {value.name}, and has none")
            raw = folder / f"output_{number}.raw"
            printed = call_program(spec, exchange, folder, model=path, name=value.name, output=raw)
            outputs[value.name] = _read_raw(raw, value.name, like, printed)
        return dict(outputs)

    return program_session(run, spec, exchange)


def _with_constant_inputs(model: onnx.ModelProto, feeds: Feeds) -> onnx.ModelProto:
    baked = copy_of(model)
    del baked.graph.input[:]
    baked.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in feeds.items())
    baked.ir_version = max(baked.ir_version, _INITIALIZERS_NEED_NO_INPUT)
    return baked


def _read_raw(file: Path, name: str, like: Array, printed: str) -> Array:
    if not file.is_file():
        raise CommandError(f"it exited with 0, and wrote no file for the output {name}", printed)
    size, wanted = file.stat().st_size, len(protos.to_raw(like))
    if size != wanted:
        expected = f"{like.dtype} {list(like.shape)} takes {wanted}"
        raise CommandError(f"it wrote {size} bytes for the output {name}, and {expected}", printed)
    data_type = onnx.helper.np_dtype_to_tensor_dtype(like.dtype)
    return protos.from_raw(file.read_bytes(), data_type, like.shape)
