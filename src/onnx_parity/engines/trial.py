"""Tests whether a target works on this machine, by running a trivial model."""

import numpy as np
import onnx

from onnx_parity.core.plugins import resolve
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.commands import why_absent
from onnx_parity.engines.session import UnavailableError, open_session

_MODEL = """
<ir_version: 8, opset_import: ["": 18]>
trial (float[2, 2] X) => (float[2, 2] Y) { Y = MatMul(X, X) }
"""


def try_out(spec: TargetSpec, folder: str | None) -> str:
    """Return the device's name, or raise. Wrong answers are for the checks to find and report."""
    if spec.command and (problem := why_absent(spec)):
        raise UnavailableError(problem)
    if spec.backend and not spec.requirements:
        resolve(spec.backend, folder)
    if spec.is_outside and not spec.requirements:  # it may not support MatMul
        return "its own device" if spec.on_device else "cpu"
    session = open_session(spec, onnx.parser.parse_model(_MODEL).SerializeToString(), folder)
    if spec.provider is not None and not session.device_nodes:
        raise UnavailableError(
            f"a matrix product could not be shown to run on {spec.provider}. Upgrade onnxruntime."
        )
    session({"X": np.eye(2, dtype=np.float32)})
    return session.device
