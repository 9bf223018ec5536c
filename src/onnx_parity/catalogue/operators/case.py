"""An operator test case: a model, its inputs, and the source of its expected outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from onnx_parity.core.storage.bundle import STORED

Values = dict[str, Any]
ONNX_TOLERANCE = {"atol": 1e-7, "rtol": 1e-3}  # to which ONNX holds its own cases


@dataclass(frozen=True)
class Contents:
    model: onnx.ModelProto  # an output without a type gets that of the oracle's answer
    sets: Sequence[tuple[Values, Values | None]]  # inputs, and outputs if they are stored
    oracle: str = STORED
    own_tolerance: dict[str, float] | None = None


@dataclass(frozen=True)
class OperatorCase:
    id: str
    family: str
    operator: str | None
    make: Callable[[], Contents]  # may raise NothingToCheckError, or anything for a bad file


class NothingToCheckError(Exception):
    """The case cannot be built and is skipped. The message says why."""
