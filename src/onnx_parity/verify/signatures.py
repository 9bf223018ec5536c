"""Compares the declared inputs of two models: B must take what A takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import onnx

from onnx_parity.core.results.check import Check, Link
from onnx_parity.graph.reading import to_text
from onnx_parity.inputs.generated import Shapes
from onnx_parity.inputs.given import dtype_of

Value = onnx.ValueInfoProto


def _sizes(value: Value) -> list[int] | None:
    """Return 0 for a free axis, and None if not even the rank is declared."""
    tensor = value.type.tensor_type
    return [max(d.dim_value, 0) for d in tensor.shape.dim] if tensor.HasField("shape") else None


class Signatures:
    def __init__(self, pairs: Sequence[tuple[Value, Value]], shapes: Shapes) -> None:
        """`pairs` has each input of A with its partner in B. `shapes` are those of `--shape`."""
        self._pairs, self._shapes = pairs, shapes
        self.shared = self._shared()

    def _shared(self) -> list[Value]:
        """Return A's inputs, with any size that only B fixes."""
        shared, by_name = [], dict[str, int]()
        for ours, theirs in self._pairs:
            shared.append(value := Value.FromString(ours.SerializeToString()))
            if _sizes(ours) is None and _sizes(theirs) is not None:
                value.type.tensor_type.shape.CopyFrom(theirs.type.tensor_type.shape)
            for dim, size in zip(
                value.type.tensor_type.shape.dim, _sizes(theirs) or (), strict=False
            ):
                if dim.dim_value <= 0 < size:
                    by_name[dim.dim_param], dim.dim_value = size, size
        for dim in (dim for value in shared for dim in value.type.tensor_type.shape.dim):
            if dim.dim_param and dim.dim_param in by_name:
                dim.dim_value = by_name[dim.dim_param]
        return shared

    @property
    def has_free_rows(self) -> bool:
        """Whether the first axis of every input is one and the same batch."""
        firsts = [value.type.tensor_type.shape.dim[:1] for value in self.shared]
        is_free = all(first and first[0].dim_value <= 0 for first in firsts)
        return bool(firsts) and is_free and len({first[0].dim_param for first in firsts}) == 1

    @property
    def has_columns(self) -> bool:
        """Whether every axis but the first is fixed."""
        return all(d.dim_value > 0 for v in self.shared for d in v.type.tensor_type.shape.dim[1:])

    @property
    def conflict(self) -> bool:
        """Whether there is an input of which no value fits both models."""
        return any(_conflict(ours, theirs) for ours, theirs in self._pairs)

    def differences(self) -> list[str]:
        return [
            _in_words(ours, theirs)
            for ours, theirs in self._pairs
            if (_sizes(ours) or []) != (_sizes(theirs) or [])
            or to_text(ours.type, with_shape=False) != to_text(theirs.type, with_shape=False)
        ]

    def narrowing(self, link: Link, probes: Collection[str]) -> Check | None:
        """Return the failure of a B that declares less than A."""
        for ours, theirs in self._pairs:
            for advice in self._advice(ours, theirs, probes):
                message = f"B does not take what A takes. {_in_words(ours, theirs)}"
                return link.whole("fail", message, "signature", cause="wrong").advised(advice)
        return None

    def _advice(self, ours: Value, theirs: Value, probes: Collection[str]) -> Iterator[str]:
        """Yield what to do about each way in which B's input is narrower."""
        a, b = _sizes(ours), _sizes(theirs)
        if _conflict(ours, theirs):
            yield "Export B with the inputs of A."
        pinned = self._pinned(ours)
        if "sizes" in probes and any(
            size and not (a and a[at]) and pinned.get(at) != size for at, size in enumerate(b or ())
        ):
            sizes = [
                size or pinned.get(at) or (a and a[at]) or 2 for at, size in enumerate(b or ())
            ]
            yield (
                "Export B with the free axes of A. If it is meant for one size only, say so: "
                f"`--shape {ours.name}={'x'.join(map(str, sizes))}`."
            )
        is_tensor = ours.type.HasField("tensor_type") and theirs.type.HasField("tensor_type")
        if "input-types" in probes and is_tensor and not _holds(dtype_of(theirs), dtype_of(ours)):
            yield (
                "Export B with the input types of A. If its callers will convert their inputs, "
                "pass `--skip-probe input-types`."
            )

    def _pinned(self, value: Value) -> Mapping[int, int]:
        """Return the sizes that `--shape` gives to the axes of an input."""
        by_name = {name: shape[0] for name, shape in self._shapes.items() if len(shape) == 1}
        for other, _ in self._pairs:
            dims, shape = other.type.tensor_type.shape.dim, self._shapes.get(other.name, ())
            by_name |= {d.dim_param: n for d, n in zip(dims, shape, strict=False) if d.dim_param}
        names = enumerate(dim.dim_param for dim in value.type.tensor_type.shape.dim)
        pinned = {at: by_name[name] for at, name in names if name in by_name}
        return pinned | dict(enumerate(self._shapes.get(value.name, ())))


def _conflict(ours: Value, theirs: Value) -> bool:
    a, b = _sizes(ours), _sizes(theirs)
    if a is None or b is None:
        return bool(ours.type.WhichOneof("value") != theirs.type.WhichOneof("value"))
    return len(a) != len(b) or any(x and y and x != y for x, y in zip(a, b, strict=True))


def _holds(wide: np.dtype[np.generic], narrow: np.dtype[np.generic]) -> bool:
    """Tell whether one type has every value of another."""
    return wide == narrow or (wide.kind == narrow.kind != "V" and wide.itemsize > narrow.itemsize)


def _in_words(ours: Value, theirs: Value) -> str:
    return f"The input {ours.name} is {to_text(ours.type)} in A, and {to_text(theirs.type)} in B."
