"""Two models to compare, and on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.files import Source
from onnx_parity.readers.layout import ReadOptions
from onnx_parity.results.check import Link


@dataclass(frozen=True)
class Pair:
    case: str
    sources: tuple[Source, Source]
    targets: tuple[str, str]
    inputs: Any = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    reading: ReadOptions = field(default_factory=ReadOptions)
    in_folder: bool = False

    @property
    def link(self) -> Link:
        return Link(
            self.case, "reserialize" if len(set(self.targets)) == 1 else "runtime", self.targets[1]
        )
