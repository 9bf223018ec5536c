"""Tests whether a target works on this machine, by running a trivial model."""

import os

import numpy as np
import onnx

from onnx_parity.core.errors import describe
from onnx_parity.core.plugins import resolve
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines import cuda
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.processes.commands import why_absent
from onnx_parity.engines.session import UnavailableError

_HEADER = '<ir_version: 8, opset_import: ["": 18]>'
_PRODUCT = "trial (float[2, 2] X) => (float[2, 2] Y) { Y = MatMul(X, X) }"
# These need cuBLAS, onnxruntime's own code for the card, and cuDNN.
_ON_CUDA = """trial (float[1, 1, 2, 2] X) => (float[1, 1, 1, 1] Y) {
    product = MatMul(X, X)
    size = Abs(product)
    Y = Conv(size, X)
}"""


def try_out(spec: TargetSpec, folder: str | None) -> str:
    """Return the device's name, or raise. Wrong answers are for the checks to find and report."""
    if spec.command and (problem := why_absent(spec)):
        raise UnavailableError(problem)
    if spec.backend and not spec.requirements:
        resolve(spec.backend, folder)
    if spec.is_outside and not spec.requirements:  # it may not support MatMul
        return "its own device" if spec.on_device else "cpu"
    if spec.provider != cuda.PROVIDER:
        return _run(spec, folder, _PRODUCT, (2, 2))
    try:
        return _run(spec, folder, _ON_CUDA, (1, 1, 2, 2))
    except Exception as error:
        if spec.requirements or not (advice := cuda.advice(spec.device_id)):
            raise
        raise UnavailableError(f"{describe(error).rstrip('.')}. {advice}") from error


def _run(spec: TargetSpec, folder: str | None, graph: str, shape: tuple[int, ...]) -> str:
    model = onnx.parser.parse_model(_HEADER + graph)
    session = open_session(spec, model.SerializeToString(), folder)
    if spec.provider is not None and (session.placement is None or session.placement.cpu):
        raise UnavailableError(
            f"a matrix product could not be shown to run on {spec.provider}. Upgrade onnxruntime."
        )
    session({"X": np.ones(shape, np.float32)})
    return session.device


def device_key(device_id: int) -> str:
    """Return a name that is the same for one device in every process of this machine."""
    card = cuda.card(device_id)
    return card.uuid if card else f"{os.environ.get('CUDA_VISIBLE_DEVICES', '')}-{device_id}"
