"""Summary statistics and messages for a diff."""

import numpy as np

from onnx_parity.core.comparator.diff import Diff, LeafDiff
from onnx_parity.core.comparator.leaves import Array, kind_of, output_of
from onnx_parity.core.comparator.tolerance import widened


def _largest_finite(values: Array) -> float:
    return float(np.max(values, initial=0.0, where=np.isfinite(values)))


def max_abs_error(diff: Diff) -> float | None:
    """Return the largest finite error of the floats or, with none, of the integers."""
    numeric = [leaf for leaf in diff.leaves.values() if kind_of(leaf.actual) != "string"]
    chosen = [leaf for leaf in numeric if leaf.is_float] or numeric
    return max((_largest_finite(leaf.error) for leaf in chosen), default=None)


def scaled_error(leaf: LeafDiff) -> Array:
    """Return each error as a share of the output's scale, or of its own value if that is larger."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = leaf.error / np.fmax(np.abs(widened(leaf.expected)), leaf.scale.whole)
    return np.where(leaf.error == 0, 0.0, np.where(np.isnan(shares), np.inf, shares))


def max_scaled_error(diff: Diff) -> float | None:
    errors = (
        _largest_finite(scaled_error(leaf)) if leaf.error.any() else 0.0
        for leaf in diff.leaves.values()
        if leaf.is_float
    )
    return max(errors, default=None)


def passing_tolerance(diff: Diff) -> dict[str, float | None] | None:
    """Return the `atol` and the `rtol` that would each pass alone, or None if none would."""
    if diff.mismatches:
        return None
    atol = rtol = 0.0
    for leaf in diff.leaves.values():
        if not leaf.error.any():
            continue
        both_floats = kind_of(leaf.expected) == kind_of(leaf.actual) == "float"
        if not both_floats or np.isinf(leaf.error).any():
            return None
        off = leaf.error > 0
        atol = max(atol, float(leaf.error.max()))
        with np.errstate(divide="ignore", over="ignore"):
            rtol = max(rtol, float((leaf.error[off] / np.abs(widened(leaf.expected))[off]).max()))
    return {"atol": _rounded_up(atol), "rtol": _rounded_up(rtol) if np.isfinite(rtol) else None}


def _rounded_up(value: float) -> float:
    return float(f"{value * 1.01:.3g}")  # 1% is more than three digits can round away


def rows_of(mask: Array, rows: int) -> Array:
    """Reduce an element mask to a row mask. Without a row axis, any element marks all rows."""
    if rows in mask.shape[:2] and mask.size:  # multi-output forests put the targets first
        by_row = np.moveaxis(mask, mask.shape.index(rows), 0)
        return np.asarray(by_row.reshape(rows, -1).any(axis=1))
    return np.full(rows, mask.any())


def differing_rows(diff: Diff, rows: int) -> int:
    if diff.mismatches:
        return rows
    masks = [rows_of(leaf.bad, rows) for leaf in diff.differing.values()]
    return int(np.any(masks, axis=0).sum()) if masks else 0


def differences(diff: Diff) -> tuple[str, ...]:
    """Name each way in which an output differs, as `output:kind`."""
    found = {f"{output_of(name)}:{mismatch.kind}" for name, mismatch in diff.mismatches.items()}
    for name, leaf in diff.differing.items():
        non_finite = np.isinf(leaf.error) & leaf.is_float
        if (leaf.bad & non_finite).any():
            found.add(f"{output_of(name)}:non-finite")
        if (leaf.bad & ~non_finite).any():
            found.add(f"{output_of(name)}:values")
    return tuple(sorted(found))


def points(diff: Diff, most: int = 60) -> list[list[float]] | None:
    """Return [expected, actual, differs] for a sample of the worst numeric leaf's elements."""
    numeric = [leaf for leaf in diff.differing.values() if kind_of(leaf.actual) != "string"]
    if not numeric:
        return None
    leaf = max(numeric, key=lambda leaf: (leaf.is_float, leaf.bad.mean()))
    want, got = (widened(array).real.ravel() for array in (leaf.expected, leaf.actual))
    bad, finite = leaf.bad.ravel(), np.isfinite(want) & np.isfinite(got)
    chosen = []
    for among in (np.flatnonzero(finite & ~bad), np.flatnonzero(finite & bad)):
        by_error = among[np.argsort(leaf.error.ravel()[among], kind="stable")]
        chosen += by_error[
            np.linspace(0, len(among) - 1, min(len(among), most // 2), dtype=int)
        ].tolist()
    return [[float(f"{want[i]:.7g}"), float(f"{got[i]:.7g}"), int(bad[i])] for i in chosen] or None


def example(name: str, leaf: LeafDiff, among: Array, sides: tuple[str, str]) -> str:
    """Describe the worst element in the mask `among`, with the value from each side."""
    at = np.unravel_index(np.argmax(np.where(among, leaf.error, -1.0)), among.shape)
    want, got = (np.asarray(array[at]).item() for array in (leaf.expected, leaf.actual))
    shown = [repr(want), repr(got)]
    if leaf.is_float:
        short = ([f"{value:.{digits}g}" for value in (want, got)] for digits in (4, 7, 9))
        shown = next((pair for pair in short if pair[0] != pair[1]), shown)
    position = ", ".join(str(int(index)) for index in at)
    place = f"{output_of(name)}[{position}]" if name.endswith("{}") else f"{name}[{position}]"
    return f"{place}: {sides[0]} {shown[0][:80]}, {sides[1]} {shown[1][:80]}."
