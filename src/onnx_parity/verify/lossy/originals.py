"""Finds the weight of A that each rounded weight of B was made from, and checks the rounding."""

import collections
import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator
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
from onnx_parity.verify.lossy.weight_errors import (
    are_rounded,
    damage_in_words,
    is_half_arithmetic,
    may_be_tuned,
)
from onnx_parity.verify.lossy.weights import Stored, Weight

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_SAMPLE, _FEW = 512, 4
_ALIKE = 0.8  # the cosine from which a tensor is taken for a damaged copy of another
# As shares of a weight: for a scale or an original in float16, and for float32's own rounding.
_HALF_SLACK, _SLACK = 1e-3, 1e-6

Pool = dict[int, list[tuple[str, Array]]]  # by size
Fits = Callable[[Stored, Array], Array]


@dataclass
class Originals:
    """What was found. Each weight that has an original also holds it."""

    names: dict[Weight, str] = field(default_factory=dict)  # A's
    changed: dict[Weight, str] = field(default_factory=dict)  # by more than rounding, and how
    tuned: list[Weight] = field(default_factory=list)  # not to the nearest value, but without bias
    absent: list[Weight] = field(default_factory=list)


def restore(
    b: Simulation, a: OnnxRunner, model: onnx.ModelProto, lossy_a: Simulation | None
) -> Originals:
    """`lossy_a` is the simulation of A, if that rounds too."""
    decoded = lossy_a.weights if lossy_a else []
    slack = _HALF_SLACK if any(weight.is_float for weight in decoded) else _SLACK
    own = [(weight.name, weight.read().values) for weight in decoded]
    # A ruined square matrix may round from its original either way round, so the likelier is first.
    turned = set() if _transposed(b.nodes) else _transposed(all_nodes(model))
    pool = _pool([*_constants(model, folder_of(a)), *own], turned)
    found = _search(b.weights, [pool], slack)
    if found.changed or found.tuned or found.absent:
        # B may come from A with its batch norms folded, as `quant_pre_process` leaves it.
        found = _search(b.weights, [_pool(_folded(a), turned), pool], slack)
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


def _search(weights: list[Weight], pools: list[Pool], least_slack: float) -> Originals:
    found = Originals()
    for weight in weights:
        stored = weight.read()
        if not stored.values.size:
            continue
        slack = least_slack if weight.is_float or weight.bits > 8 else _HALF_SLACK
        fits = functools.partial(are_rounded, weight, slack=slack)
        exact = (_rounded_from(weight.name, stored, pool, fits) for pool in pools)
        best = next(filter(None, exact), None) or _joined(weight.name, stored, pools[-1], fits)
        if best is None and (best := _most_alike(stored, pools)):
            is_off = ~fits(stored, best[1])
            if may_be_tuned(weight, stored, best[1], is_off):
                found.tuned.append(weight)
            elif not is_half_arithmetic(weight, stored, best[1]):
                found.changed[weight] = damage_in_words(stored, best[1], is_off)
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


def _rounded_from(
    own_name: str, stored: Stored, pool: Pool, fits: Fits
) -> tuple[str, Array] | None:
    """Of several that round to it, take the one whose name it has, or else the nearest."""
    sample, at = _sampled(stored)
    fitting = [
        (name, values)
        for name, values in _candidates(stored, pool)
        if fits(sample, values.flat[at]).all()
    ]

    errors: dict[str, float] = {}
    for name, values in fitting:
        with np.errstate(all="ignore"):
            errors.setdefault(name, np.nan_to_num(np.abs(values.flat[at] - sample.values)).sum())
    fitting.sort(key=lambda own: (-len(own[0]) * own_name.startswith(own[0]), errors[own[0]]))
    return next((own for own in fitting if fits(stored, own[1]).all()), None)


def _joined(own_name: str, stored: Stored, pool: Pool, fits: Fits) -> tuple[str, Array] | None:
    """Optimizers join the weights of queries, keys and values."""
    shape = stored.values.shape
    if not shape or shape[-1] % 3 or shape[-1] < 3 * _FEW:
        return None
    found = []
    for third in np.split(np.arange(shape[-1]), 3):
        part = stored.rearranged(lambda whole: whole[..., third])  # noqa: B023
        if (own := _rounded_from(own_name, part, pool, fits)) is None:
            return None
        found.append(own)
    return found[0][0], np.concatenate([values for _, values in found], axis=-1)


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
