"""Asks `onnx.checker` about a file."""

import onnx

from onnx_parity.errors import describe
from onnx_parity.files import Source
from onnx_parity.isolation.child import guarded


def objection_to(source: Source, step: str) -> str | None:
    """Return why the file is invalid, or None. A crash of the checker is raised, not returned."""
    with guarded(step):
        try:
            onnx.checker.check_model(source)
        except Exception as error:
            return describe(error)
    return None
