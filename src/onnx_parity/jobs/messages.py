"""What passes between a command and its worker. This module imports nothing slow."""

from dataclasses import dataclass, field
from typing import Literal

from onnx_parity.core.results.check import Check

# The file that a model is converted to: for `check`, for `export`, or for `export --portable`.
Form = Literal["stock", "repaired", "portable"]
SERVING_FILES = ("schema.json", "examples.json", "config.pbtxt", "1/model.onnx")


@dataclass(frozen=True)
class Examined:
    checks: list[Check]
    bundle: bytes | None = None
    notes: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    file: bytes | None = None  # what `export` writes on a pass
    served_method: str | None = None  # with which the source answers in MLflow, if it is from there
    serving: dict[str, bytes] = field(default_factory=dict)  # each of `SERVING_FILES`, if asked for
