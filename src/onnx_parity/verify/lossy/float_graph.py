"""`FloatGraph`: a lossy file written again in float32, with a switch at each rounding.

With every switch off and the original weights, it must compute what the original file does. So a
wrong operator or scale shows at float32's tolerance, however coarse the file's own rounding is.
"""

import collections
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import ParityError
from onnx_parity.verify.lossy import weights
from onnx_parity.verify.lossy.kinds import HALF_TYPES, bits_of
from onnx_parity.verify.lossy.weights import Stored, Weight

NUDGE = "parity nudge"  # an input near 1, by which each value is multiplied before it is rounded
_SIGNIFICANT_BITS: dict[int, int] = {TensorProto.FLOAT16: 11, TensorProto.BFLOAT16: 8}


class NotSimulatedError(ParityError):
    """The file rounds in a way that has no float form here. The message says where."""


@dataclass(eq=False)
class Site:
    """A place where the file rounds a computed value. The names of its inputs start with `id`."""

    id: str
    node: int
    kind: Literal["static", "dynamic", "float"]
    bits: int
    value: str  # before rounding
    is_nested: bool  # in a branch or a loop, from where no value can be shown
    steps: str = ""  # `value` over its scale
    ends: tuple[str, str] = ("", "")  # the range that it can hold, in steps
    limits: tuple[float, float] | None = None  # the same as real numbers, where they are constant
    largest: float = np.inf  # of a float type


@dataclass(frozen=True)
class Quantized:
    """A computed integer tensor, without its zero point, whose size would cost digits."""

    steps: Callable[[], str]
    zero: str


@dataclass(eq=False)
class FloatGraph:
    folder: str  # of the file's external data
    sites: list[Site] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    sources: list[onnx.NodeProto] = field(default_factory=list)  # the file's own nodes, in order

    def __post_init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.constants: collections.ChainMap[str, onnx.TensorProto] = collections.ChainMap()
        self.quantized: collections.ChainMap[str, Quantized] = collections.ChainMap()
        self.node = 0  # the index in `sources` of the node that is being written
        self._numbers = itertools.count()
        self._made: dict[object, tuple[str, onnx.TensorProto | None]] = {}

    def new_name(self) -> str:
        return f"parity {next(self._numbers)}"

    def op(self, op_type: str, *inputs: str, out: str = "", **attributes: Any) -> str:
        out = out or self.new_name()
        self.nodes.append(helper.make_node(op_type, inputs, [out], **attributes))
        return out

    def number(self, value: Any, dtype: Any = np.float32) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._made:
            self._made[key] = self.new_name(), None
            self.initializers.append(numpy_helper.from_array(array, self._made[key][0]))
        return self._made[key][0]

    def array(self, name: str) -> Array:
        if name not in self.constants:
            node = self.sources[self.node]
            raise NotSimulatedError(f"its {node.op_type} computes {name}, which is usually stored")
        return numpy_helper.to_array(self.constants[name], self.folder)

    def value(self, name: str) -> str:
        """Return the name under which the float graph has a value of the file."""
        if own := self.quantized.get(name):
            return self.op("Add", own.steps(), own.zero)
        if (tensor := self.constants.get(name)) is None:
            return name
        if tensor.data_type in HALF_TYPES:
            bits, folder = _SIGNIFICANT_BITS[tensor.data_type], self.folder
            return self.weight(
                name, lambda: weights.of_floats(numpy_helper.to_array(tensor, folder)), bits, True
            )
        if id(tensor) not in self._made:
            self._made[id(tensor)] = self.new_name(), tensor
            array = self.array(name)
            self.initializers.append(numpy_helper.from_array(array, self._made[id(tensor)][0]))
        return self._made[id(tensor)][0]

    def parameter(self, name: str, absent: float = 0.0) -> str:
        """Return a scale or a zero point in float32."""
        if not name or name in self.constants:
            return self.number(self.array(name) if name else absent)
        return self.op("Cast", self.value(name), to=TensorProto.FLOAT)

    def weight(
        self,
        name: str,
        read: Callable[[], Stored],
        bits: int,
        is_float: bool = False,
        *,
        key: Sequence[object] = (),
        scale: Array | None = None,
        zero: Array | float = 0.0,
    ) -> str:
        """Make a constant an input. `key` tells apart the ways in which the file reads it."""
        whole = (id(self.constants[name]), *key)
        if whole not in self._made:
            self._made[whole] = self.new_name(), self.constants[name]
            own = Weight(self._made[whole][0], name, self.node, bits, is_float, read, scale, zero)
            self.weights.append(own)
        return self._made[whole][0]

    def quantized_weight(
        self,
        name: str,
        scale: Array,
        zero: str,
        axis: int = -1,
        block: int = 0,
        form: Literal["real", "steps", "integers"] = "real",
    ) -> str:
        """Return a quantized constant as real numbers, in steps, or with its zero point too."""
        tensor, folder = self.constants[name], self.folder
        shape, is_float = tuple(tensor.dims), "FLOAT" in TensorProto.DataType.Name(tensor.data_type)
        zeros = (self.array(zero) if zero else np.zeros(())).astype(np.float32)
        key = (scale.tobytes(), zeros.tobytes(), axis, form)
        scale, zeros = (weights.spread(own, shape, axis, block) for own in (scale, zeros))
        scale = scale.astype(np.float32)

        def read() -> Stored:
            stored = numpy_helper.to_array(tensor, folder)
            if is_float:
                return weights.of_floats(stored, scale)
            return weights.of_integers(stored, scale, zeros)

        return self.weight(
            name,
            read,
            bits_of(tensor.data_type),
            key=key,
            scale=None if form == "real" else np.where(scale == 0, np.float32(1), scale),
            zero=zeros if form == "integers" else 0.0,
        )

    def steps(self, name: str, zero: str) -> str:
        """Return a computed integer tensor less the zero point `zero`, which is a float value."""
        if own := self.quantized.get(name):
            return self.op("Add", own.steps(), self.op("Sub", own.zero, zero))
        return self.op("Sub", self.parameter(name), zero)

    def dequantized(self, name: str, scale: str, zero: str, axis: int = -1, block: int = 0) -> str:
        if name in self.constants and scale in self.constants:
            return self.quantized_weight(name, self.array(scale), zero, axis, block)
        scales, zeros = self._along(name, axis, block, scale, zero)
        return self.op("Mul", self.steps(name, zeros), scales)

    def _along(self, name: str, axis: int, block: int, *parameters: str) -> list[str]:
        """Return the scale and the zero point of a computed tensor, shaped to broadcast."""
        if block:
            raise NotSimulatedError("it quantizes a computed tensor in blocks")
        found = [self.parameter(own) for own in parameters]
        scale = self.constants.get(parameters[0])
        if scale is None or np.prod(scale.dims) == 1:
            return [self.op("Reshape", own, self.number([], np.int64)) for own in found]
        after = self.number([-1 - axis], np.int64)
        if axis >= 0:
            after = self.op("Add", self.op("Shape", self.op("Shape", self.value(name))), after)
        ones = self.op("Expand", self.number([1], np.int64), after)
        shape = self.op("Concat", self.number([-1], np.int64), ones, axis=0)
        return [self.op("Reshape", own, shape) for own in found]

    def _site(self, kind: Literal["static", "dynamic", "float"], bits: int, value: str) -> Site:
        is_nested = len(self.constants.maps) > 1
        self.sites.append(Site(self.new_name(), self.node, kind, bits, value, is_nested))
        return self.sites[-1]

    def _rounded(self, site: Site, steps: str, zero: str, ends: tuple[int, int]) -> str:
        low, high = (self.op("Sub", self.number(end), zero) for end in ends)
        site.steps, site.ends = steps, (low, high)
        whole = self.op("Floor", self.op("Add", self.op("Mul", steps, NUDGE), self.number(0.5)))
        clipped = self.op("Min", self.op("Max", whole, low), high)
        return self.op("Where", f"{site.id} on", clipped, steps)

    def quantize(
        self, value: str, scale: str, zero: str, out: str, axis: int = -1, data_type: int = 0
    ) -> None:
        """Define the integer tensor `out` as the float `value` with a fixed scale."""
        if zero in self.constants:
            data_type = self.constants[zero].data_type
        data_type = data_type or TensorProto.UINT8
        if "FLOAT" in TensorProto.DataType.Name(data_type):
            raise NotSimulatedError("it quantizes a computed tensor to a float type")
        limits: Any = ml_dtypes.iinfo(helper.tensor_dtype_to_np_dtype(data_type))
        site = self._site("static", bits_of(data_type), value)
        if scale in self.constants and (own := self.array(scale)).size == 1:
            offset = float(self.array(zero).astype(float).item()) if zero else 0.0
            low, high = ((end - offset) * float(own.item()) for end in (limits.min, limits.max))
            site.limits = low, high
        scales, zeros = self._along(value, axis, 0, scale, zero)
        # These bounds stand for a Relu or a Clip, which a quantizer leaves to the type's range.
        kept = self.op("Min", self.op("Max", value, f"{site.id} low"), f"{site.id} high")
        steps = self._rounded(site, self.op("Div", kept, scales), zeros, (limits.min, limits.max))
        self.quantized[out] = Quantized(lambda: steps, zeros)

    def quantize_dynamically(self, value: str, out: str, scale: str, zero: str) -> None:
        """Define the three outputs of `DynamicQuantizeLinear`. Each reader has its own switch."""
        is_finite = self.op("Less", self.op("Abs", value), self.number(np.inf))
        finite, integer = self.op("Where", is_finite, value, self.number(0)), self.new_name()
        outputs = [self.new_name(), scale, integer]
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [finite], outputs))
        self.op("Cast", integer, to=TensorProto.FLOAT, out=zero)
        steps = self.op("Div", value, scale)
        self.quantized[out] = Quantized(
            lambda: self._rounded(self._site("dynamic", 8, value), steps, zero, (0, 255)), zero
        )

    def through_bytes(self, value: str) -> str:
        """Return a float `value` as an operator sees it that quantizes its own input."""
        out, scale, zero = (self.new_name() for _ in range(3))
        self.quantize_dynamically(value, out, scale, zero)
        return self.op("Mul", self.quantized[out].steps(), scale)

    def round_to(self, data_type: int, value: str, out: str) -> None:
        """Define `out` as `value` in a half type. Sizes above the site's `limit` are kept."""
        site = self._site("float", _SIGNIFICANT_BITS[data_type], value)
        site.largest = float(ml_dtypes.finfo(helper.tensor_dtype_to_np_dtype(data_type)).max)
        # Without the Identity, onnxruntime removes the two casts.
        half = self.op("Identity", self.op("Cast", self.op("Mul", value, NUDGE), to=data_type))
        is_kept = self.op("Greater", self.op("Abs", value), f"{site.id} limit")
        self.op("Where", is_kept, value, self.op("Cast", half, to=TensorProto.FLOAT), out=out)
