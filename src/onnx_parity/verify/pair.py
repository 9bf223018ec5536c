"""What `compare` is asked to do. This module imports nothing slow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.files import Source
from onnx_parity.core.results.check import Link
from onnx_parity.inputs.readers.layout import ReadOptions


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
