"""Moving and picking values: large integers, shapes, ties, negative indices, and modes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.catalogue.operators.case import OperatorCase
from onnx_parity.catalogue.operators.edges.builders import f32, i64, node, normal

_BIG = 2**53  # float64 holds no odd number beyond it
_BLOCK = normal(2, 3, 4)


def cases() -> Iterator[OperatorCase]:
    for group in (_large_integers, _shapes, _picks, _reductions, _modes):
        yield from group()


def _large_integers() -> Iterator[OperatorCase]:
    large, picks = i64([_BIG + 1, -_BIG - 3, 2**63 - 1, -(2**63) + 1]), i64([3, 0, -2, 1])
    yield node("Gather", "beyond-2^53", large, picks, gives=[large[picks]])
    mask = np.array([True, False, True, False])
    chosen = np.where(mask, large, large[::-1])
    yield node("Where", "beyond-2^53", mask, large, large[::-1], gives=[chosen])
    steps = i64([_BIG + 1 + 3 * n for n in range(4)])
    yield node("Range", "beyond-2^53", steps[0], steps[-1] + 1, i64(3), gives=[steps])


def _shapes() -> Iterator[OperatorCase]:
    x, empty = _BLOCK, np.zeros((2, 0, 4), np.float32)
    yield node("Reshape", "kept-and-inferred", x, i64([0, -1, 2]), gives=[x.reshape(2, 6, 2)])
    flat = empty.reshape(0, 8)
    yield node("Reshape", "empty", empty, i64([0, 8]), gives=[flat], allowzero=1)
    yield node("Reshape", "to-scalar", f32([[2.5]]), i64([]), gives=[f32(2.5)])
    five, order = normal(2, 3, 1, 4, 2), [3, 0, 4, 2, 1]
    yield node("Transpose", "five-axes", five, gives=[five.transpose(order)], perm=order)
    parts = (x, empty, x[:, :1])
    yield node("Concat", "with-empty", *parts, gives=[np.concatenate(parts, 1)], axis=-2)
    bounds = map(i64, ([-1, 9], [-(2**63), 0], [2, 1], [-1, -2]))
    yield node("Slice", "reversed", x, *bounds, gives=[x[:, 2:0:-2, ::-1]])
    yield node("Slice", "reversed-empty", x, *map(i64, ([0], [2], [1], [-1])), gives=[empty])
    yield node("Expand", "to-empty", x[:, :1], i64([2, 0, 4]), gives=[empty])
    wider = np.broadcast_to(x[0, :, :1], (2, 3, 4))
    yield node("Expand", "both-ways", x[0, :, :1], i64([2, 1, 4]), gives=[wider])


def _picks() -> Iterator[OperatorCase]:
    tied = f32([[1, 3, 3, 0, 3, 1, 0], [2, 2, 2, 2, 2, 2, 2]])
    for name, largest in (("ties-largest", 1), ("ties-smallest", 0)):
        order = i64(np.argsort(-tied if largest else tied, kind="stable")[:, :4])
        best = [np.take_along_axis(tied, order, 1), order]
        yield node("TopK", name, tied, i64([4]), gives=best, largest=largest)
    last = i64([4, 6])
    yield node("ArgMax", "ties-last", tied, gives=[last], axis=1, keepdims=0, select_last_index=1)
    updates, places = normal(2, 4), i64([[-1, 0], [0, -2]])
    written, added = _BLOCK.copy(), _BLOCK.copy()
    written[-1, 0], written[0, -2] = updates
    yield node("ScatterND", "negative-indices", _BLOCK, places, updates, gives=[written])
    added[1, 2] += updates.sum(axis=0)
    twice = i64([[-1, -1], [1, 2]])
    yield node("ScatterND", "negative-add", _BLOCK, twice, updates, gives=[added], reduction="add")


def _reductions() -> Iterator[OperatorCase]:
    x, axes = _BLOCK, (0, -1)
    answers = {
        "ReduceSum": x.sum(axes),
        "ReduceMean": x.mean(axes),
        "ReduceMax": x.max(axes),
        "ReduceMin": x.min(axes),
        "ReduceProd": x.prod(axes),
        "ReduceL2": np.sqrt((x * x).sum(axes)),
    }
    for operator, answer in answers.items():
        yield node(operator, "outer-axes", x, i64(axes), gives=[answer], weights=[1], keepdims=0)
    far = x * f32(100)
    logs = f32(np.logaddexp.reduce(far.astype(float), axis=1, keepdims=True))
    yield node("ReduceLogSumExp", "large", far, i64([1]), gives=[logs], weights=[1])
    large = i64([[_BIG, 1, 2], [-_BIG, -1, 0]])
    yield node("ReduceSum", "beyond-2^53", large, i64([1]), gives=[large.sum(1)], keepdims=0)
    behind = np.flip(np.flip(x, 1).cumsum(1), 1) - x
    yield node("CumSum", "exclusive-reverse", x, i64(-2), gives=[behind], exclusive=1, reverse=1)
    yield node("CumSum", "beyond-2^53", large, i64(1), gives=[large.cumsum(1)])


def _modes() -> Iterator[OperatorCase]:
    x, odd = _BLOCK, f32([-np.inf, -2, 0, np.nan, 2, np.inf])
    yield node("Clip", "non-finite", odd, f32(-1), f32(1), gives=[np.clip(odd, -1, 1)])
    yield node("Clip", "upper-only", x, None, f32(0.25), gives=[np.minimum(x, f32(0.25))])
    yield node("Clip", "crossed-bounds", x, f32(1), f32(-1), gives=[np.full_like(x, -1)])
    modes: Any = ("constant", "edge", "reflect", "wrap")
    for mode in modes:
        padded = np.pad(x, [(0, 0), (2, 1), (1, 3)], mode)
        yield node("Pad", f"mode={mode}", x, i64([0, 2, 1, 0, 1, 3]), gives=[padded], mode=mode)
    cropped = np.pad(x[:, 1:], [(0, 0), (0, 0), (0, 2)])
    yield node("Pad", "negative", x, i64([0, -1, 0, 0, 0, 2]), gives=[cropped])
    image = (normal(1, 2, 4, 5), None, None, i64([1, 2, 7, 3]))
    for place in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
        for mode in ("linear", "cubic"):
            how: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": place}
            yield node("Resize", f"{mode}-{place}", *image, weights=[3], **how)
    doubled = (normal(1, 1, 3, 4), None, f32([1, 1, 2, 2]))  # every other position is a tie
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        how = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
        yield node("Resize", f"nearest-{rounding}", *doubled, weights=[2], **how)
