"""tract, through its Python package."""

import functools
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.errors import ParityError
from onnx_parity.core.files import Source
from onnx_parity.core.plugins import extra
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import real_inputs, to_text

_UNSUPPORTED = re.compile(
    r"Unimplemented\(\w+\)|Unknown DatumType \w+|Unknown scatter reduction: \w+"
    r"|\w+ does not support [FIU]\d+"
    r"|[^\n:]{0,80}(?i:unsupported|not supported|not implemented)[^\n]{0,80}"
)
# How tract refuses axes, shapes and the like that are not constants. Making constants of them
# would check another file than the one that was given.
_NEEDS_CONSTANT = re.compile(
    r"(?:expected axes as|Need (?:axes|splits) to be|(?:Axes|Pad constant input) must be)"
    r"(?: a)? constant"
    r"|Expect (?:padding to be constant|constant input size|all inputs to be constants)"
    r"|(?:y_scale must be|Axis expected to be|StridedSlice is typable only if \w+ is) a const"
    r"|Params are not const|shape input is variable|Axis input must be a known scalar"
    r"|STFT expects a constant (?:frame length|window)|Expected dim and value to be determined"
    r"|Neither sizes nor scales makes sense(?=.*scale: None, sizes: None)"
)
_TYPES = {"float": "f", "int": "i", "uint": "u"}
# By name, because NumPy's kind of float8_e5m2 is "f" too, and the package would pass it as a float.
_PASSABLE = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)")


def load(source: Source, spec: TargetSpec) -> Session:
    tract, model = extra("tract"), proto_of(source)
    inputs, names = real_inputs(model), [value.name for value in model.graph.output]
    for value in (*inputs, *model.graph.output):
        data_type = value.type.tensor_type.elem_type
        name = onnx.helper.tensor_dtype_to_np_dtype(data_type).name if data_type else ""
        if not _PASSABLE.fullmatch(name):
            kind = to_text(value.type, with_shape=False)
            raise UnsupportedError(f"its Python package cannot pass a {kind}")

    @functools.cache
    def runnable(facts: tuple[str, ...]) -> Any:
        """Build a plan for these input shapes and types, since tract needs fixed shapes."""
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            Path(file.name).write_bytes(model.SerializeToString())
            loaded = tract.onnx().load(file.name)
        for position, fact in enumerate(facts):
            loaded.set_input_fact(position, fact)
        for position, value in enumerate(model.graph.output):
            if not all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim):
                loaded.set_output_fact(position, None)
        return loaded.into_model().into_runnable()

    def run(feeds: Feeds) -> dict[str, object]:
        arrays = [feeds[value.name] for value in inputs]
        try:
            outputs = runnable(tuple(map(_fact, arrays))).run(arrays)
            return {name: _array(tract, out) for name, out in zip(names, outputs, strict=True)}
        except tract.TractError as error:
            message = str(error).partition("Stack backtrace:")[0]
            if refusal := _refusal(message):
                raise UnsupportedError(refusal) from error
            raise ParityError(" ".join(message.split())) from None

    return Session(run)


def _refusal(message: str) -> str | None:
    """Return what tract says that it lacks, or None if `message` reports a fault."""
    if "panicked" in message:
        return None
    message = re.sub(r'(#\d+) "[^"\n]*"', r"\1", message)  # a node's name can hold any words
    if found := _UNSUPPORTED.search(message):
        return f"it says {found[0].strip()!r}"
    if found := _NEEDS_CONSTANT.search(message):
        return f"it needs an input to be a constant, and says {found[0]!r}"
    return None


def _fact(array: Any) -> str:
    name = re.sub(r"^[a-z]+", lambda kind: _TYPES.get(kind[0], kind[0]), array.dtype.name)
    return ",".join([*map(str, array.shape), name])


def _array(tract: Any, tensor: Any) -> Any:
    try:
        tensor.datum_type()
    except tract.TractError as error:
        if "TDim" not in str(error):  # the type in which tract keeps sizes
            raise
        tensor = tensor.convert_to(tract.DatumType.I64)
    return np.asarray(tensor.to_numpy())
