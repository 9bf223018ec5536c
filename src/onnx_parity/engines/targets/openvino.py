"""OpenVINO, on the CPU."""

import functools
import re
from typing import Any

import numpy as np
import onnx

from onnx_parity.core import protos
from onnx_parity.core.errors import ParityError
from onnx_parity.core.files import Source
from onnx_parity.core.plugins import extra
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import real_inputs

_UNSUPPORTED = re.compile(
    r"No conversion rule found for operations: [^\n]+"
    r"|Bad format for f8 conversion type: \w+"
    r"|[^\n:.]{0,80}(?i:unsupported|not supported|only supported"
    r"|(?:doesn't|does not) support|not implemented)[^\n]{0,80}"
)
# Source locations and dumps of nodes, which would fill a message before it comes to the cause.
_PREAMBLE = re.compile(
    r"(?:Exception from|Check '.*' failed at) \S+:\d+:\n(?=\S)"
    r"|While validating (?:ONNX node '<Node.*?>'|node '.*' with friendly_name '.*'):"
    r"|FrontEnd API failed with \w+:|Model wasn't fully converted\. Failed operations detailed log:"
)


@functools.cache
def _core() -> Any:
    return extra("openvino").Core()


def load(source: Source, spec: TargetSpec) -> Session:
    openvino, model = extra("openvino"), proto_of(source, with_data=False)
    inputs, outputs = real_inputs(model), list(model.graph.output)
    for value in (*inputs, *outputs):
        if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
            raise UnsupportedError(f"it passes tensors only, and no {kind.removesuffix('_type')}")
    # On recent CPUs it would compute in bfloat16.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": spec.threads}
    try:
        compiled = _core().compile_model(_core().read_model(source), "CPU", settings)
    except RuntimeError as error:
        message = _PREAMBLE.sub("", str(error))
        if found := _UNSUPPORTED.search(message):
            raise UnsupportedError(f"it says {found[0].strip()!r}") from error
        raise ParityError(" ".join(message.split())) from error
    request, order = compiled.create_infer_request(), [value.name for value in inputs]

    def run(feeds: Feeds) -> dict[str, object]:
        for position, port in enumerate(compiled.inputs):
            # It drops inputs that are not used, and can rename one that an Identity passes on.
            array = feeds[next((n for n in order if n in port.get_names()), order[position])]
            request.set_tensor(port, _tensor(openvino, array, port.get_element_type()))
        request.infer()
        tensors = zip(outputs, request.output_tensors, strict=True)
        return {value.name: _array(tensor, value) for value, tensor in tensors}

    return Session(run)


def _tensor(openvino: Any, array: Any, element_type: Any) -> Any:
    if array.dtype.kind == "O":
        return openvino.Tensor(array.astype(str))
    if array.dtype.isbuiltin == 1:
        return openvino.Tensor(array)
    tensor = openvino.Tensor(element_type, list(array.shape))
    tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(protos.to_raw(array), np.uint8)
    return tensor


def _array(tensor: Any, value: onnx.ValueInfoProto) -> Any:
    """Convert to NumPy. Types such as bfloat16 and int4 are decoded from their raw bytes."""
    name = tensor.element_type.get_type_name()
    if name == "string":
        return tensor.str_data
    if re.fullmatch(r"boolean|[fiu](16|32|64)|[iu]8", name):
        return tensor.data.copy()
    data_type = value.type.tensor_type.elem_type
    return protos.from_raw(tensor.data.tobytes(), data_type, list(tensor.shape))
