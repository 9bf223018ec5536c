"""Where a session put its nodes, and whether that makes it a run on the device."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

# These convert, copy, select or rearrange values, and do no arithmetic.
_MOVING = {
    *("Cast", "CastLike", "CastMap", "BitCast", "Identity", "Dropout", "ZipMap", "DictVectorizer"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "DepthToSpace", "SpaceToDepth"),
    *("Concat", "Split", "Slice", "Expand", "Tile", "Pad", "Gather", "GatherND", "Compress"),
    *("Shape", "Size", "Constant", "ConstantOfShape", "Range", "EyeLike"),
    *("ArrayFeatureExtractor", "FeatureVectorizer", "If", "Loop", "Scan", "Optional"),
}
_WHOLE_MODELS = ("TreeEnsemble", "SVM", "LinearClassifier", "LinearRegressor")
# Parts of the names of the operators that hold most of a model's work.
_HEAVY = ("MatMul", "Gemm", "Conv", "Attention", "Einsum", "LSTM", "GRU", "RNN", "CDist")
_HEAVY_ON_CPU = 0.1  # the share of those nodes that may stay behind


class Node(NamedTuple):
    op_type: str
    name: str
    domain: str

    @property
    def is_heavy(self) -> bool:
        """A `GatherElements` is one level of a lowered tree."""
        return self.op_type == "GatherElements" or any(part in self.op_type for part in _HEAVY)


@dataclass(frozen=True)
class Placement:
    device: tuple[Node, ...]
    cpu: tuple[Node, ...]

    def computing(self) -> "Placement":
        def kept(nodes: Iterable[Node]) -> tuple[Node, ...]:
            return tuple(node for node in nodes if node.op_type not in _MOVING)

        return Placement(kept(self.device), kept(self.cpu))

    @property
    def main_on_cpu(self) -> tuple[Node, ...]:
        """The nodes of the main computation that stayed on the CPU, if they are too many."""
        if whole := tuple(node for node in self.cpu if node.op_type.startswith(_WHOLE_MODELS)):
            return whole
        left = tuple(node for node in self.cpu if node.is_heavy)
        if heavy := len(left) + sum(node.is_heavy for node in self.device):
            return left if len(left) > _HEAVY_ON_CPU * heavy else ()
        return self.cpu if len(self.cpu) > len(self.device) else ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "main": "device" if self.device and not self.main_on_cpu else "cpu",
            "device": dict(Counter(sorted(node.op_type for node in self.device))),
            "cpu": dict(Counter(sorted(node.op_type for node in self.cpu))),
        }
