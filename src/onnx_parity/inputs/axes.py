"""Finds the free axes of a model's inputs, and cuts or repeats values to give them other sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.engines.session import Feeds

_NO_NAMES = ("", "?", "None", "-1")


@dataclass(frozen=True)
class Axis:
    """A free axis. Those of one name and size are one `Axis`, with several places."""

    name: str
    size: int
    places: tuple[tuple[str, int], ...]  # an input, and a position in its shape

    @property
    def position(self) -> int:
        return self.places[0][1]


def free_axes(inputs: Sequence[onnx.ValueInfoProto], feeds: Feeds) -> list[Axis]:
    places: dict[tuple[str, int], list[tuple[str, int]]] = {}
    for value in (value for value in inputs if value.type.HasField("tensor_type")):
        shape = np.shape(feeds[value.name])
        dims = value.type.tensor_type.shape.dim or [onnx.TensorShapeProto.Dimension()] * len(shape)
        for position, (dim, size) in enumerate(zip(dims, shape, strict=False)):
            if dim.dim_value <= 0 < size:
                is_named = dim.dim_param not in _NO_NAMES
                name = dim.dim_param if is_named else f"axis {position} of {value.name}"
                places.setdefault((name, size), []).append((value.name, position))
    return [Axis(name, size, tuple(own)) for (name, size), own in places.items()]


def is_mask(name: str, value: Array) -> bool:
    """Tell a mask by its name, or by holding nothing but the integer one."""
    if "mask" in name.lower():
        return value.dtype.kind in "fiub"
    return value.dtype.kind in "iub" and value.size > 1 and bool((value == 1).all())


def resized(
    feeds: Feeds, sizes: Mapping[Axis, int], rng: np.random.Generator | None = None
) -> dict[str, Any]:
    """Cut or repeat the values along some axes, so that ids and masks stay valid.

    With `rng`, the repeats differ from their originals. Equal rows would hide a model that mixes
    them.
    """
    found = dict(feeds)
    for axis, size in sizes.items():
        for name, position in axis.places:
            found[name] = _along(name, found[name], position, size, rng)
        for name, value in found.items() if axis.position and size < axis.size else ():
            if _holds_lengths(name, value) and value.max() <= axis.size:
                found[name] = np.asarray(np.minimum(value, size))
    return found


def _holds_lengths(name: str, value: Any) -> bool:
    is_integer = isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size > 0
    return is_integer and value.ndim <= 1 and "len" in name.lower()


def _along(
    name: str, value: Array, position: int, size: int, rng: np.random.Generator | None
) -> Array:
    old = value.shape[position]
    # Each entry is repeated in place, so that padding stays at its end.
    sources = np.arange(size) * old // size if size > old else np.arange(size)
    found: Array = value.take(sources, axis=position)
    if is_mask(name, value):
        if position and position == value.ndim - 1:  # a cut must leave more than padding
            is_emptied = value.any(axis=-1) & ~found.any(axis=-1)
            found[is_emptied] = value.max(axis=-1, keepdims=True)[is_emptied]
    elif rng is not None and size > old:
        entries = np.moveaxis(found, position, 0)
        repeats = np.flatnonzero(np.diff(sources) == 0) + 1
        if value.dtype.kind == "f":
            entries[repeats] *= rng.uniform(0.5, 1, entries[repeats].shape).astype(value.dtype)
        elif value.dtype.kind in "iu" and value.size and "position" not in name.lower():
            entries[repeats] = rng.choice(value.ravel(), entries[repeats].shape)
    return found


def shapes_in_words(feeds: Feeds, most: int | None = None) -> str:
    shapes = [f"{name} {list(np.shape(value))}" for name, value in feeds.items()]
    rest = f" and {len(shapes) - most} more" if most and len(shapes) > most else ""
    return ", ".join(shapes[:most]) + rest
