"""Zeros, padding, far values and NaN for tensors of any shape, each with a phrase for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, kind_of
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.axes import Axis, is_mask

Variant = tuple[str, dict[str, Any]]
_MOST_ALONE = 8  # inputs that are changed one at a time
_FEW_CELLS, _MOST_ROWS = 32, 400
_FAR = 30  # past the bounds of the usual activations


def _numbers(feeds: Feeds) -> dict[str, Array]:
    arrays = {n: v for n, v in feeds.items() if isinstance(v, np.ndarray) and v.size}
    return {name: value for name, value in arrays.items() if kind_of(value) != "string"}


def _filled(value: Array, where: Any, filler: float) -> Array:
    found = value.copy()
    found[where] = filler
    return found


def with_zeros(feeds: Feeds, rng: np.random.Generator) -> Iterator[Variant]:
    """Masks are left alone: what attention gives for an empty one is a matter of convention."""
    own = {name: value for name, value in _numbers(feeds).items() if not is_mask(name, value)}
    if not own:
        return
    some = {name: _filled(value, rng.random(value.shape) < 0.3, 0) for name, value in own.items()}
    yield "some values zero", {**feeds, **some}
    zeros = {name: np.zeros_like(value) for name, value in own.items() if value.any()}
    for name in list(zeros)[:_MOST_ALONE]:
        yield f"{name} all zero", {**feeds, name: zeros[name]}
    if len(zeros) > 1:
        yield "all values zero", {**feeds, **zeros}


def with_empty_masks(feeds: Feeds) -> Iterator[Variant]:
    if masks := {n: np.zeros_like(v) for n, v in _numbers(feeds).items() if is_mask(n, v)}:
        yield f"{', '.join(masks)} all zero", {**feeds, **masks}


def with_far_values(feeds: Feeds) -> Iterator[dict[str, Any]]:
    """Scale floats up, in both directions. Small ones are first brought to the size of one."""
    own = {n: v for n, v in _numbers(feeds).items() if v.dtype.kind == "f" and not is_mask(n, v)}
    for factor in (_FAR, -_FAR) if own else ():
        yield {**feeds, **{name: _scaled(value, factor) for name, value in own.items()}}


def _scaled(value: Array, factor: float) -> Array:
    largest = float(np.abs(value[np.isfinite(value)]).max(initial=0))
    with np.errstate(over="ignore"):
        scaled = (value.astype(float) * factor / min(largest or 1, 1)).astype(value.dtype)
    return np.where(np.isfinite(scaled), scaled, value)


def with_negatives(feeds: Feeds, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Negate the signed integers among `names`, unless they are masks, lengths or ids."""
    own = {
        name: np.asarray(-value)
        for name, value in _numbers(feeds).items()
        if name in names and value.dtype.kind == "i" and not is_mask(name, value)
        if not re.search(r"len(gths?|s)?($|_)|(^|_)ids?$|position", name.lower())
    }
    if own:
        yield {**feeds, **own}


def _to_pad(
    feeds: Feeds, axes: Sequence[Axis], markers: Mapping[str, Sequence[float]]
) -> dict[str, int]:
    """Return the inputs that can be padded, each with the position of its length."""
    free = {name: at for axis in axes[::-1] for name, at in axis.places if at}
    own = {
        name: value
        for name, value in _numbers(feeds).items()
        if value.ndim > 2
        or name in free
        or (value.ndim and (markers.get(name) or is_mask(name, value)))
        or (value.ndim == 2 and value.shape[1] > 1 and value.dtype.kind != "f")
    }
    return {
        name: value.ndim - 1 if is_mask(name, value) else free.get(name, min(1, value.ndim - 1))
        for name, value in own.items()
    }


def with_padding(
    feeds: Feeds, axes: Sequence[Axis], markers: Mapping[str, Sequence[float]]
) -> Iterator[Variant]:
    """Pad the end of each row. `markers` has the values that the graphs test each input for."""
    positions = _to_pad(feeds, axes, markers)
    own = {name: feeds[name] for name in positions}
    ends = {name: _ends(own[name].shape, at) for name, at in positions.items()}
    # A mask of zeros marks its padding with ones.
    padded = {n: _filled(v, ends[n], is_mask(n, v) and not v.any()) for n, v in own.items()}
    if padded:
        yield "the end of each row padded", {**feeds, **padded}
    for name, value in own.items():
        holds_ids = value.dtype.kind == "i" and not is_mask(name, value)
        fillers = [*markers.get(name, ()), *([1] if holds_ids else [])]
        for filler in dict.fromkeys(filter(None, fillers)):
            yield (
                f"{name} padded with {filler}",
                {**feeds, name: _filled(value, ends[name], filler)},
            )


def with_left_padding(
    feeds: Feeds, axes: Sequence[Axis], markers: Mapping[str, Sequence[float]]
) -> Iterator[tuple[str, dict[str, Any], Array | None]]:
    """Mirror the padded rows. With each comes where the padding of a [N, L] input now lies."""
    positions = {
        name: at
        for name, at in _to_pad(feeds, axes, markers).items()
        if at and feeds[name].shape[at] > 1
    }
    flat = [name for name in positions if feeds[name].ndim == 2]
    masks = [name for name in flat if is_mask(name, feeds[name]) and feeds[name].any()]
    for what, padded in with_padding(feeds, axes, markers) if positions else ():
        mirrored = padded | {
            name: feeds[name] if "position" in name.lower() else np.flip(padded[name], at).copy()
            for name, at in positions.items()
        }
        is_padding = np.flip(_ends(feeds[flat[0]].shape, 1), 1) if flat else None
        if masks and not mirrored[masks[0]].all():
            is_padding = mirrored[masks[0]] == 0
        yield f"{what}, then mirrored to pad on the left", mirrored, is_padding


def _ends(shape: tuple[int, ...], position: int) -> Array:
    """Mark the end of each row along one axis. Rows keep different lengths, of at least one."""
    places = np.indices(shape, sparse=True)
    if len(shape) == 1 or shape[position] == 1:  # there the last rows are the padding
        return np.broadcast_to(places[0] >= -(-shape[0] // 2), shape)
    kept = np.maximum(1, shape[position] * (places[0] + 1) // (shape[0] + 1))
    return np.broadcast_to(places[position] >= kept, shape)


def with_nan(feeds: Feeds, rng: np.random.Generator, *, is_table: bool) -> Iterator[Variant]:
    """Put NaN into one cell at a time, since a model may handle it in some columns only."""
    own = {name: value for name, value in _numbers(feeds).items() if kind_of(value) == "float"}
    if not own:
        return
    if is_table:
        cells = [(name, at) for name, value in own.items() for at in range(value[:1].size)]
        chosen = np.resize(rng.permutation(len(cells)), min(4 * len(cells), _MOST_ROWS))
        rows = rng.integers(len(next(iter(own.values()))), size=len(chosen))
        table = {name: value[rows] for name, value in feeds.items()}
        for row, (name, at) in enumerate(cells[n] for n in chosen):
            table[name][row : row + 1].flat[at] = np.nan
        yield "NaN in one column of each row", table
    for name, value in [] if is_table else list(own.items())[:_MOST_ALONE]:
        for at in rng.permutation(value.size)[: _FEW_CELLS if value.size <= _FEW_CELLS else 1]:
            cell = np.unravel_index(at, value.shape)
            yield f"one NaN in {name}", {**feeds, name: _filled(value, cell, np.nan)}
    yield "nothing but NaN", {**feeds, **{n: np.full_like(v, np.nan) for n, v in own.items()}}


def channels_of(feeds: Feeds, *, has_rows: bool) -> list[tuple[str, int, int]]:
    """Return each float input, axis and index that may be a channel. Short axes come first."""
    axes = [
        (size, name, axis)
        for name, value in _numbers(feeds).items()
        if kind_of(value) == "float" and not is_mask(name, value)
        for axis, size in enumerate(value.shape)
        if (size > 1 and (axis or not has_rows)) or axis == value.ndim - 1
    ]
    return [(name, axis, at) for size, name, axis in sorted(axes) for at in range(size)]


def with_channels(
    feeds: Feeds, channels: Sequence[tuple[str, int, int]], filler: float
) -> Iterator[Variant]:
    """Fill one channel at a time, since a NaN from any other would hide what happens to it."""
    for name, axis, at in channels:
        filled = _filled(feeds[name], (*[slice(None)] * axis, at), filler)
        word = "NaN" if np.isnan(filler) else filler
        yield f"{word} in {name}[{':, ' * axis}{at}]", {**feeds, name: filled}
