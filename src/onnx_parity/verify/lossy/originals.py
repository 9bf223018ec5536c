"""Finds the weight of A that each rounded weight of B was made from, and checks the rounding."""

import collections
import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.targets import onnxruntime
from onnx_parity.graph.reading import all_nodes, all_tensors
from onnx_parity.verify.lossy.simulation import Simulation, folder_of
from onnx_parity.verify.lossy.weights import Stored, Weight

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_SAMPLE, _FEW = 512, 4
_ALIKE = 0.8  # the cosine from which a tensor is taken for a damaged copy of another
_SLACK = 1e-3  # of a weight, where the file's scales are in float16
# The converters to float16 clamp what lies outside these sizes.
_CLAMPED_BELOW, _CLAMPED_ABOVE = 1.3e-7, 1e4
# GPTQ and its like round many weights the other way on purpose, by a few steps and without a bias.
_TUNED_SHARE, _TUNED_STEPS, _SIGMAS = 0.01, 4, 6

Pool = dict[int, list[tuple[str, Array]]]  # by size


@dataclass
class Originals:
    """What was found. Each weight that has an original also holds it."""

    names: dict[Weight, str] = field(default_factory=dict)  # A's
    changed: dict[Weight, str] = field(default_factory=dict)  # by more than rounding, and how
    absent: list[Weight] = field(default_factory=list)


def restore(
    b: Simulation, a: OnnxRunner, model: onnx.ModelProto, decoded: Iterable[Weight]
) -> Originals:
    """`decoded` are the rounded weights of A, if it has any."""
    own = [(weight.name, weight.read().values) for weight in decoded]
    # A ruined square matrix may round from its original either way round, so the likelier is first.
    turned = set() if _transposed(b.nodes) else _transposed(all_nodes(model))
    pool = _pool([*_constants(model, folder_of(a)), *own], turned)
    found = _search(b.weights, [pool])
    if found.changed or found.absent:  # as after `quant_pre_process`, which folds batch norms
        found = _search(b.weights, [_pool(_folded(a), turned), pool])
    return found


def _constants(model: onnx.ModelProto, folder: str) -> Iterator[tuple[str, Array]]:
    for name, tensor in all_tensors(model):
        if tensor.data_type in _FLOATS:
            yield name, numpy_helper.to_array(tensor, folder).astype(np.float32, copy=False)


def _folded(a: OnnxRunner) -> list[tuple[str, Array]]:
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
        path = Path(folder, "folded.onnx")
        # A may have operators that only its own target runs.
        with contextlib.suppress(Exception):
            onnxruntime.load(a.source, TargetSpec(engine="onnxruntime", optimization="basic"), path)
        if not path.exists():
            return []
        return list(_constants(onnx.load(path, load_external_data=False), folder))


def _transposed(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    return {
        node.input[1] for node in nodes if any(a.name == "transB" and a.i for a in node.attribute)
    }


def _pool(constants: Iterable[tuple[str, Array]], turned: set[str]) -> Pool:
    pool: Pool = collections.defaultdict(list)
    for name, values in constants:
        pool[values.size].append((name, values.T if name in turned else values))
    return pool


def _search(weights: list[Weight], pools: list[Pool]) -> Originals:
    found = Originals()
    for weight in weights:
        stored = weight.read()
        if not stored.values.size:
            continue
        best = next(filter(None, (_rounded_from(weight, stored, pool) for pool in pools)), None)
        best = best or _joined(weight, stored, pools[-1])
        if best is None:
            best = _most_alike(stored, pools)
            if best and (how := _damage(weight, stored, best[1])):
                found.changed[weight] = how
        weight.original = best and weight.fed(best[1])
        if best:
            found.names[weight] = best[0]
        else:
            found.absent.append(weight)
    return found


def _candidates(stored: Stored, pool: Pool) -> Iterator[tuple[str, Array]]:
    shape = stored.values.shape
    for name, values in pool.get(stored.values.size, ()):
        if values.squeeze().shape == stored.values.squeeze().shape:
            yield name, values.reshape(shape)
        if values.ndim == 2 and min(values.shape) > 1 and values.T.shape == shape:
            yield name, values.T


def _sampled(stored: Stored) -> tuple[Stored, Array]:
    at = np.unique(np.linspace(0, stored.values.size - 1, _SAMPLE).astype(int))
    return stored.rearranged(lambda part: part.flat[at]), at


def _rounded_from(weight: Weight, stored: Stored, pool: Pool) -> tuple[str, Array] | None:
    """Of several that round to it, take the one whose name it has, or else the nearest."""
    sample, at = _sampled(stored)
    fitting = [
        (name, values)
        for name, values in _candidates(stored, pool)
        if _are_rounded(weight, sample, values.flat[at]).all()
    ]

    errors: dict[str, float] = {}
    for name, values in fitting:
        with np.errstate(all="ignore"):
            errors.setdefault(name, np.nan_to_num(np.abs(values.flat[at] - sample.values)).sum())
    fitting.sort(key=lambda own: (-len(own[0]) * weight.name.startswith(own[0]), errors[own[0]]))
    return next((own for own in fitting if _are_rounded(weight, stored, own[1]).all()), None)


def _joined(weight: Weight, stored: Stored, pool: Pool) -> tuple[str, Array] | None:
    """Optimizers join the weights of queries, keys and values."""
    shape = stored.values.shape
    if not shape or shape[-1] % 3 or shape[-1] < 3 * _FEW:
        return None
    found = []
    for third in np.split(np.arange(shape[-1]), 3):
        part = stored.rearranged(lambda whole: whole[..., third])  # noqa: B023
        if (own := _rounded_from(weight, part, pool)) is None:
            return None
        found.append(own)
    return found[0][0], np.concatenate([values for _, values in found], axis=-1)


def _are_rounded(weight: Weight, stored: Stored, original: Array) -> Array:
    with np.errstate(all="ignore"):
        nearest = np.clip(original, stored.low, stored.high)
        # A symmetric type leaves its lowest value unused, so a clipped weight may be a step off.
        steps = np.where(nearest == original, 0.501, 1.001)
        slack = 1e-6 if weight.is_float or weight.bits > 8 else _SLACK
        is_near = np.abs(stored.values - nearest) <= steps * stored.step + slack * np.abs(nearest)
        if weight.is_float:
            ours, theirs = np.abs(stored.values), np.abs(original)
            is_near |= np.fmax(ours, theirs) <= _CLAMPED_BELOW
            is_clamped = (ours == _CLAMPED_ABOVE) & (theirs > ours)
            is_clamped |= (ours >= stored.high) & (theirs >= stored.high)
            is_near |= is_clamped & (np.sign(original) == np.sign(stored.values))
            is_near |= np.isnan(original) & np.isnan(stored.values)
    return np.asarray(is_near)


def _most_alike(stored: Stored, pools: list[Pool]) -> tuple[str, Array] | None:
    sample, at = _sampled(stored)
    ours, best, least = sample.values.astype(float), None, np.inf
    for name, values in (own for pool in pools for own in _candidates(stored, pool)):
        theirs = values.flat[at].astype(float)
        with np.errstate(all="ignore"):
            cosine = abs(ours @ theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
            remoteness = 1 - cosine
        if len(at) >= _FEW and cosine >= _ALIKE and remoteness < least:
            best, least = (name, values), remoteness
    return best


def _damage(weight: Weight, stored: Stored, original: Array) -> str | None:
    """Say how a weight differs from its original, unless a quantizer's tuning explains that."""
    is_off = ~_are_rounded(weight, stored, original)
    with np.errstate(all="ignore"):
        step = np.broadcast_to(stored.step, original.shape).astype(float)
        is_inside = (original >= stored.low) & (original <= stored.high) & (step > 0)
        exact = np.where(is_inside, original / step, 0)
        error = np.where(is_inside, (stored.values - original) / step, 0)
        factor = 1 + float((error * exact).sum() / (exact**2).sum())
    worst = float(np.abs(error).max())
    is_tuned = not weight.is_float and is_off.mean() >= _TUNED_SHARE and worst <= _TUNED_STEPS
    if is_tuned and not _is_biased(error, exact, is_inside):
        return None
    if abs(factor - 1) > 1e-3 and np.std(error - (factor - 1) * exact) < max(
        0.4, np.std(error) / 2
    ):
        return f"they are {factor:.3g} times as large, as with a wrong scale"
    return f"{is_off.sum():,} of {is_off.size:,} are off by more than rounding"


def _is_biased(error: Array, exact: Array, is_inside: Array) -> bool:
    """Tell whether the errors follow the weights, or lean one way: overall or in some channel."""
    error, exact, is_inside = (np.reshape(own, (len(own), -1)) for own in (error, exact, is_inside))
    noise = np.sqrt(np.sum(error**2) / max(is_inside.sum(), 1))
    return any(
        np.any(
            np.abs((error * pattern).sum(axis))
            > _SIGMAS * min(noise, 0.5) * np.sqrt((pattern**2).sum(axis))
        )
        for pattern in (exact, is_inside.astype(float))
        for axis in (None, 0, 1)
    )
