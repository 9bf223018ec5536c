"""Why a step gave no result, as fields that code can test."""

from dataclasses import dataclass
from typing import Literal

from onnx_parity.core.errors import FailureType, ParityError, describe, root_cause

Action = Literal["train", "convert", "reserialize", "load", "run"]


@dataclass(frozen=True)
class Failure:
    type: FailureType
    reason: str
    error_type: str | None = None  # the exception's class, the signal or the exit code
    log: str | None = None  # what an outside program printed

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        error = root_cause(error)
        if isinstance(error, ParityError):
            name = error.error_type or type(error.__cause__ or error).__name__
            return cls(error.failure_type, describe(error), name, error.log)
        return cls("error", describe(error), type(error).__name__)
