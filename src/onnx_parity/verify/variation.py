"""Finds outputs that stayed NaN or constant on every input. Agreement on those proves nothing."""

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs

_STEPS = 4  # of the output's type: a smaller movement is only rounding
_PRODUCTS = ("Gemm", "MatMul", "Mul")


class Variation:
    def __init__(self) -> None:
        self._ranges: dict[str, tuple[Array, Array]] = {}  # of each leaf, element by element
        self._moved: set[str] = set()
        self._floats: dict[str, bool] = {}  # for each output, whether it is one
        self._finite: set[str] = set()
        self._samples = 0

    def observe(self, batch: Batch, leaves: Leaves) -> None:
        has_rows = False
        for name, leaf in leaves.items():
            output, is_float = output_of(name), kind_of(leaf) == "float"
            self._floats[output] = self._floats.get(output, False) or is_float
            if output in self._moved or not leaf.size:
                continue
            if kind_of(leaf) == "string":
                values = np.array([hash(item) % 2**40 for item in leaf.flat], float).reshape(
                    leaf.shape
                )
            else:
                values = widened(leaf).real
                values = np.where(np.isfinite(values), values, np.nan)
            axis = leaf.shape.index(batch.rows) if batch.rows in leaf.shape[:2] else None
            has_rows |= axis is not None
            rows = values[None] if axis is None else np.moveaxis(values, axis, 0)
            self._widen(
                name, rows, _STEPS * np.finfo(leaf.dtype).eps if leaf.dtype.kind == "f" else 0
            )
        self._samples += _distinct_rows(batch) if has_rows else 1

    def _widen(self, name: str, rows: Array, step: float) -> None:
        low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        if not np.isnan(low).all():
            self._finite.add(output_of(name))
        earlier = self._ranges.get(name, (low, high))
        if earlier[0].shape == low.shape:
            low, high = np.fmin(low, earlier[0]), np.fmax(high, earlier[1])
        if earlier[0].shape != low.shape or (high - low > step * np.abs(high)).any():
            self._moved.add(output_of(name))
        self._ranges[name] = low, high

    def stuck(self, model: onnx.ModelProto, names: dict[str, str] | None = None) -> list[str]:
        """Return the outputs that depend on the input, and did not move.

        A label may stay the same while other outputs move. `names` renames the model's outputs.
        """
        # One sample cannot move, but it can be NaN.
        shown = self._moved if self._samples > 1 else self._finite
        still = [name for name in self._floats if name not in shown]
        if shown:
            still = [name for name in still if self._floats[name]]
        depending = (
            {(names or {}).get(name, name) for name in _depending_on_input(model)} if still else ()
        )
        return [name for name in still if name in depending]

    def verdict(self, link: Link, stuck: list[str], fix: str) -> Check:
        what = "one value" if self._finite.intersection(stuck) else "nothing but NaN"
        message = (
            f"On every input, both sides gave {what} for {', '.join(stuck)}, although it depends "
            f"on the input. That proves nothing. {fix}"
        )
        return link.whole("missing", message, "variation")


def _distinct_rows(batch: Batch) -> int:
    """Return 2 if some rows of the inputs differ, else 1."""
    arrays = [
        value for value in batch.feeds.values() if isinstance(value, np.ndarray) and value.ndim
    ]
    return 1 + (batch.rows > 1 and (not arrays or any((a != a[:1]).any() for a in arrays)))


def _depending_on_input(model: onnx.ModelProto) -> set[str]:
    """Return the values that the inputs' contents can change."""
    zeros = {
        tensor.name
        for tensor in model.graph.initializer
        if tensor.data_type != onnx.TensorProto.STRING
        and not tensor.external_data
        and not onnx.numpy_helper.to_array(tensor).any()
    }
    found = {value.name for value in real_inputs(model)}
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        is_constant = (
            node.op_type in ("Shape", "Size")
            or (node.op_type in _PRODUCTS and zeros.intersection(node.input[:2]))
            or ("coefficients" in attributes and not any(attributes["coefficients"].floats))
            or ("nodes_nodeids" in attributes and not any(attributes["nodes_truenodeids"].ints))
        )
        if not is_constant and found.intersection(subgraphs.reads(node)):
            found.update(node.output)
    return found
