"""What passes between a command and its worker. This module imports nothing slow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_parity.core.files import Source
from onnx_parity.core.results.check import Check, Link
from onnx_parity.inputs.readers.layout import ReadOptions

# The file that a model is converted to: for `check`, for `export`, or for `export --portable`.
Form = Literal["stock", "repaired", "portable"]


@dataclass(frozen=True)
class Pair:
    """Two models to compare, and on what."""

    case: str
    sources: tuple[Source, Source]
    targets: tuple[str, str]
    inputs: Any = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    reading: ReadOptions = field(default_factory=ReadOptions)
    in_folder: bool = False

    @property
    def link(self) -> Link:
        is_one_target = len(set(self.targets)) == 1
        return Link(self.case, "reserialize" if is_one_target else "runtime", self.targets[1])


@dataclass(frozen=True)
class Outcome:
    checks: list[Check]
    bundle: bytes | None = None
    notes: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    file: bytes | None = None  # what `export` writes on a pass
    served_method: str | None = None  # with which the source answers in MLflow, if it is from there
