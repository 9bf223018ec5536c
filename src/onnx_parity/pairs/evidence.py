"""What comparing a pair leaves behind, for its failures to be explained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx_parity.comparison.tolerance import Yardstick
from onnx_parity.pairs.request import Pair
from onnx_parity.readers.onnx_files import OnnxFile
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Feeds


@dataclass(frozen=True)
class Evidence:
    suite: Suite
    pair: Pair
    files: tuple[OnnxFile, OnnxFile]
    labels: tuple[str, str]
    adapt: tuple[
        Callable[[Feeds], Feeds], Callable[[Feeds], Feeds]
    ]  # from A's inputs to each side's
    outputs: Mapping[str, str]  # B's name for each of A's
    feeds: Mapping[str, Feeds]  # for each of the inputs, the first batch that differed
    real: Feeds
    yardstick: Yardstick
