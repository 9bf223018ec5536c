"""One `ai.onnx.ml` node, as the function that lowers it sees it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import ParityError
from onnx_parity.graph.values import INT, TEXT, Value

UNKNOWN = np.dtype(np.void)  # the type of a value that ONNX cannot infer


class CannotLowerError(ParityError):
    """A node has a setting whose meaning is not defined well enough to rewrite it."""


@dataclass(frozen=True)
class Operator:
    node: onnx.NodeProto
    inputs: Sequence[Value]
    shapes: Sequence[Sequence[int] | None]  # 0 for an axis of unknown size

    @functools.cached_property
    def _attributes(self) -> dict[str, onnx.AttributeProto]:
        return {attribute.name: attribute for attribute in self.node.attribute}

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def is_vector(self) -> bool:
        return len(self.shapes[0] or ()) == 1

    def rows(self, dtype: Any) -> Value:
        """The input as a matrix. A vector is one row."""
        return (self.x.reshaped(1, -1) if self.is_vector else self.x).cast(dtype)

    def setting(self, name: str, default: Any) -> Any:
        if name not in self._attributes:
            return default
        value = onnx.helper.get_attribute_value(self._attributes[name])
        return value.decode() if isinstance(value, bytes) else value

    def array(self, *names: str) -> Array:
        """Return the first of these attributes that has values, or an empty array."""
        for found in (self._attributes[name] for name in names if name in self._attributes):
            if found.HasField("t"):
                return onnx.numpy_helper.to_array(found.t).ravel()
            for values, dtype in ((found.floats, "f4"), (found.ints, INT), (found.strings, TEXT)):
                if values:
                    return np.array(values[:], dtype)
        return np.zeros(0, np.float32)

    @functools.cached_property
    def labels(self) -> Array:
        return self.array("classlabels_strings", "classlabels_ints", "classlabels_int64s")

    def label(self, index: Value) -> Value:
        """Return the class at each row's `index`, as a vector."""
        return index.reshaped(-1).look_up(self.labels)

    def refusal(self, what: str) -> CannotLowerError:
        name = f" {self.node.name!r}" if self.node.name else ""
        return CannotLowerError(f"the {self.node.op_type} node{name} {what}")


Lower = Callable[[Operator], Sequence[Value]]  # it returns the node's outputs
