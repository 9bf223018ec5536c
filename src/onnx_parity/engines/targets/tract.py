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
from onnx_parity.core.graphs import real_inputs, to_text
from onnx_parity.core.plugins import extra
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, proto_of

_UNSUPPORTED = re.compile(
    r"Unimplemented\(\w+\)|(?i:(?:unsupported|not supported|not implemented)[^\n]{0,80})"
)
_TYPES = {"float": "f", "int": "i", "uint": "u"}


def load(source: Source, spec: TargetSpec) -> Session:
    tract, model = extra("tract"), proto_of(source)
    inputs, names = real_inputs(model), [value.name for value in model.graph.output]
    for value in (*inputs, *model.graph.output):
        data_type = value.type.tensor_type.elem_type
        if not data_type or onnx.helper.tensor_dtype_to_np_dtype(data_type).kind not in "fiub":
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
            if "panicked" not in message and (found := _UNSUPPORTED.search(message)):
                raise UnsupportedError(f"it says {found[0]!r}") from error
            raise ParityError(" ".join(message.split())) from None

    return Session(run)


def _fact(array: Any) -> str:
    name = re.sub(r"^[a-z]+", lambda kind: _TYPES.get(kind[0], kind[0]), array.dtype.name)
    return ",".join([*map(str, array.shape), name])


def _array(tract: Any, tensor: Any) -> Any:
    if tensor.datum_type() not in list(tract.DatumType):  # sizes, which tract keeps as symbols
        tensor = tensor.convert_to(tract.DatumType.I64)
    return np.asarray(tensor.to_numpy())
