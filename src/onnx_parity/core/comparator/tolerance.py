"""How far a float may be from the value that was expected."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of

# The default bound, as a share of the output's scale. For float32 it is some 170 rounding steps:
# room for sums in another order, yet a tenth of what passing a weight through float16 costs.
# A larger error is not yet a failure: the search for its cause decides.
_RELATIVE_BOUND = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}
FLOAT32_BOUND = _RELATIVE_BOUND["float32"]
# Engines approximate sigmoids to some 1e-7, however small the result: this scale allows 1e-6.
_LEAST_PROBABILITY = 0.05
_ROWS_FOR_A_RANGE = 10
_ROWS_FOR_COLUMN_SCALES = 30
_TYPICAL = 0.9  # a quantile and not the maximum, so that one outlier cannot excuse every row


@dataclass(frozen=True)
class Tolerance:
    """The bound `atol + rtol * |expected|` or, with neither, one relative to the output scale."""

    atol: float | None = None
    rtol: float | None = None
    quantile: float = 1.0
    exact: bool = False

    @property
    def is_explicit(self) -> bool:
        return self.exact or self.atol is not None or self.rtol is not None


@dataclass(frozen=True)
class Scale:
    """The typical magnitude of a leaf: of each column, and of the largest."""

    columns: Array
    whole: float
    # Each column's middle and range, where its values vary.
    centres: Array | None = None
    spreads: Array | None = None

    def spread_for(self, array: Array) -> Array | float:
        """Return the larger of each value's column range and its distance from the centre."""
        if self.centres is None or self.spreads is None or len(self.centres) != _width(array):
            return np.inf
        return np.asarray(np.fmax(self.spreads, np.abs(widened(array) - self.centres)))

    def like(self, array: Array) -> Array | float:
        """Return the column scales if `array` has the same columns, else the overall scale."""
        fits = array.ndim > 1 and array.shape[-1] == len(self.columns)
        return self.columns if fits else self.whole


NO_SCALE = Scale(np.zeros(0), 0.0)


def scale_of(array: Array) -> Scale:
    """Return the scale per column, so that a large column cannot hide a fault in a small one."""
    if not array.size:
        return NO_SCALE
    values = widened(array).reshape(-1, _width(array))
    sizes = np.abs(values)
    sizes = np.sort(np.where(np.isfinite(sizes), sizes, 0.0), axis=0)
    counts = np.count_nonzero(sizes, axis=0)
    below_top = np.ceil((1 - _TYPICAL) * np.maximum(counts - 1, 0)).astype(int)
    columns = sizes[len(sizes) - 1 - below_top, np.arange(sizes.shape[1])]
    if columns.any():
        columns = np.where(columns > 0, columns, columns[columns > 0].min())
    low, high = np.fmin.reduce(values.real), np.fmax.reduce(values.real)
    with np.errstate(invalid="ignore", over="ignore"):
        spreads = np.where((high > low) & (len(values) >= _ROWS_FOR_A_RANGE), high - low, np.inf)
        return Scale(columns, float(columns.max()), low / 2 + high / 2, spreads)


def _width(array: Array) -> int:
    return array.shape[-1] if array.ndim > 1 else 1


def scales_of(leaves: Leaves, probabilities: Collection[str] = ()) -> dict[str, Scale]:
    """Return the scale of each float leaf. `probabilities` names the probability outputs."""
    scales = {name: scale_of(array) for name, array in leaves.items() if kind_of(array) == "float"}
    for name in (name for name in scales if output_of(name) in probabilities):
        scales[name] = Scale(np.fmax(scales[name].columns, _LEAST_PROBABILITY), 1.0)
    return scales


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def relative_bound(*arrays: Array) -> float:
    """Return the default bound of the coarsest float type among `arrays`."""
    return max((_RELATIVE_BOUND.get(_type_name(array), 0.0) for array in arrays), default=0.0)


def _type_name(array: Array) -> str:
    return array.dtype.type.__name__  # `dtype.name` is fifty times slower


@dataclass(frozen=True)
class ScaledTolerance:
    """The tolerances, scales and flags that decide whether two sets of outputs agree."""

    tolerance_for: Callable[[str], Tolerance] = lambda output: Tolerance()
    # From the real rows, so that a probe of zeros or a single row is held to the same scale.
    scales: Mapping[str, Scale] = field(default_factory=dict)
    # The bound of the inputs' type: float32 inputs cannot give float64 accuracy.
    least_relative_bound: float = 0.0
    # For an output that is the root of a difference: the rounding error of that difference.
    variance_noise: Mapping[str, float] = field(default_factory=dict)
    same_types: bool = False
    bitwise: bool = False


BITWISE = ScaledTolerance(lambda output: Tolerance(exact=True), same_types=True, bitwise=True)


def pooled(
    tolerance: ScaledTolerance, expected: Leaves, by_column: Collection[str] = ()
) -> ScaledTolerance:
    """Give each output one scale, unless it is a table with enough rows or is in `by_column`.

    The last axis of a network's output is not a set of features.
    """
    scales = {
        name: Scale(np.zeros(0), scale_of(expected[name].reshape(-1)).whole)
        for name in tolerance.scales
        if output_of(name) not in by_column
        and (expected[name].ndim != 2 or len(expected[name]) < _ROWS_FOR_COLUMN_SCALES)
    }
    return replace(tolerance, scales={**tolerance.scales, **scales})
