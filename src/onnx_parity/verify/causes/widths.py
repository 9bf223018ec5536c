"""Finds lost `precision` by checking whether a difference disappears in float64."""

import functools

import numpy as np

from onnx_parity.core.comparator.leaves import Leaves, kind_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.causes.findings import Findings, error_size, gap, try_call
from onnx_parity.verify.causes.rounding import MARGIN, Rounding, each_float

_TRIAL_ROWS = 6


def find_oracle_rounding(findings: Findings, feeds: Feeds, oracle: Function) -> None:
    """Mark `precision` where an error is tiny for its output, and the oracle in float64 agrees.

    A small difference of large terms moves in steps in float32, and would pass for a boundary.
    """
    wide = functools.cache(lambda: try_call(oracle, each_float(feeds, widened)) or {})
    for name, leaf in findings.unexplained():
        if leaf.is_float:
            is_tiny = leaf.error <= leaf.relative * leaf.scale.whole
            if (is_tiny & findings.elements(name, "wrong")).any():
                agrees = gap(leaf, leaf.actual, wide().get(name)) <= leaf.bound
                findings.explain(name, is_tiny & agrees, "precision")


def find_by_float64(
    findings: Findings, feeds: Feeds, rounding: Rounding, oracle: Function | None
) -> None:
    """Mark `precision` where running the oracle or the graph in float64 removes the difference."""
    for name, leaf in findings.unexplained():
        if kind_of(leaf.actual) == "float":  # the right answer is beyond the output type's range
            with np.errstate(over="ignore"):
                rounded = leaf.expected.astype(leaf.actual.dtype)
            findings.explain(name, np.isinf(rounded) & (rounded == leaf.actual), "precision")
    wide_feeds = each_float(feeds, widened)
    wide_oracle = (try_call(oracle, wide_feeds) if findings.unexplained_count else None) or {}
    findings.explain_where_equal(wide_oracle, "precision")
    if not findings.unexplained_count:
        return
    # The reference evaluator is slow on trees, so try a few rows before running them all.
    explain_rows = functools.partial(
        _explain_in_float64, findings, feeds, rounding, wide_oracle, oracle is None
    )
    rows = _some_unexplained_rows(findings, feeds)
    if (not rows or explain_rows(rows)) and findings.unexplained_count:
        explain_rows(None)


def _some_unexplained_rows(findings: Findings, feeds: Feeds) -> list[int]:
    """Return a few rows with an unexplained element, or none if the outputs are not by row."""
    sizes = {np.shape(value)[:1] for value in feeds.values() if isinstance(value, np.ndarray)}
    shapes = [leaf.bad.shape for _, leaf in findings.unexplained()]
    if len(sizes) != 1 or any({shape[:1]} != sizes or shape[1:2] == shape[:1] for shape in shapes):
        return []
    masks = [findings.elements(name, "wrong") for name, _ in findings.unexplained()]
    rows = np.any([mask.reshape(len(mask), -1).any(axis=1) for mask in masks], axis=0)
    return list(np.flatnonzero(rows)[:_TRIAL_ROWS].tolist())


def _explain_in_float64(
    findings: Findings,
    feeds: Feeds,
    rounding: Rounding,
    wide_oracle: Leaves,
    against_primary: bool,
    rows: list[int] | None,
) -> bool:
    """Run the graph in both widths on `rows`, or on all. Tell whether that explained anything."""

    def run(function: Function | None, given: Feeds) -> Leaves:
        if rows is None:
            return try_call(function, given) or {}
        whole = {}
        for name, part in (
            try_call(function, {k: v[rows] for k, v in given.items()}) or {}
        ).items():
            if name in findings.codes and part.shape[1:] == findings.codes[name].shape[1:]:
                # The other rows get the same value in both widths, which is evidence of nothing.
                whole[name] = findings.diff.leaves[name].actual.astype(
                    object if kind_of(part) == "string" else float
                )
                whole[name][rows] = part
        return whole

    before = findings.unexplained_count
    wide = run(rounding.both_widths[1], each_float(feeds, widened))
    narrow = functools.cache(lambda: run(rounding.both_widths[0], feeds))
    for name, leaf in findings.unexplained():
        truth = wide_oracle.get(name, leaf.expected)
        off = gap(leaf, truth, wide.get(name))
        cured = off <= findings.allowance(name)
        if against_primary:  # the primary target also uses float32, so it may be just as far off
            cured |= off >= error_size(leaf) / MARGIN
        if (cured & findings.elements(name, "wrong")).any():
            # The float type must explain it: this engine could agree just because it lacks a bug.
            by_width = gap(leaf, wide.get(name), narrow().get(name))
            by_width = np.fmax(by_width, gap(leaf, truth, leaf.expected))
            findings.explain(name, cured & (by_width >= error_size(leaf) / MARGIN), "precision")
    return findings.unexplained_count < before
