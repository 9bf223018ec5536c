"""Explains a differing label by its scores, which tie or differ for a known cause."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import LeafDiff
from onnx_parity.core.comparator.leaves import Array, output_of
from onnx_parity.core.comparator.tolerance import FLOAT32_BOUND, scale_of
from onnx_parity.verify.causes.findings import Findings, code_of

_SCORES = ("predict_proba", "decision_function", "transform")
_LAST_DIGITS = 4 * float(np.finfo(np.float32).eps)
_SATURATED = 10.0  # from this margin on, float32 can barely tell two sigmoids apart


def explain_labels(
    findings: Findings,
    methods: Mapping[str, str],
    classes: Sequence[Any] | None,
    margins: Array | None = None,
    *,
    needs_error: bool = False,
) -> None:
    """Explain the flips that the observed errors of the scores are large enough to cause.

    `margins` is the oracle's `decision_function`. Where it has one, that decides its labels, and
    probabilities that are equal only because they saturate make no tie. With `needs_error`, scores
    that are the same on both sides explain nothing, as where `>=` stands for `>`.
    """
    scores = {
        name: leaf
        for name, leaf in findings.diff.leaves.items()
        if leaf.is_float and methods.get(output_of(name)) in _SCORES
    }
    for name, label in findings.diff.differing.items():
        rows = label.bad.shape[:1]
        if methods.get(name) != "predict" or label.is_float or not rows or not scores:
            continue
        if any(leaf.bad.shape[:1] != rows for leaf in scores.values()):
            continue
        values, errors, codes = (
            np.hstack([np.reshape(part, (*rows, -1)) for part in group])
            for group in zip(*(_parts(findings, *item) for item in scores.items()), strict=True)
        )
        level = 0.5 if methods[output_of(next(iter(scores)))] == "predict_proba" else 0.0
        within = _could_flip(label, classes, values - level, errors + _LAST_DIGITS * np.abs(values))
        if needs_error:
            within = (within.T & (errors > 0).any(axis=1)).T
        if codes.size != label.bad.size:
            codes = np.repeat(codes.max(axis=1), label.bad.size // rows[0])
        codes = np.maximum(codes, code_of("tie")).reshape(label.bad.shape)
        if margins is not None:
            margins = margins.reshape(*rows, -1)
            slack = FLOAT32_BOUND * np.fmax(np.abs(margins), scale_of(margins).whole)
            false_tie = within & (codes == code_of("tie"))
            false_tie &= ~_could_flip(label, classes, margins, slack)
            saturated = (np.abs(margins) > _SATURATED).sum(axis=1) >= 2
            # A sigmoid of a modest margin is never zero: such probabilities are clipped by design.
            saturated &= not ((values == 0) & (np.abs(margins) < 3 * _SATURATED)).any()
            findings.explain(name, (false_tie.T & saturated).T, "precision")
            within &= ~false_tie
        # Lost precision is reported on the scores themselves, so for the label it is a tie.
        tied = within & label.bad & (codes <= code_of("precision"))
        findings.codes[name][tied] = code_of("tie")
        findings.explain(name, within & (codes == code_of("boundary")), "boundary")


def _parts(findings: Findings, name: str, leaf: LeafDiff) -> tuple[Array, Array, Array]:
    return leaf.expected, leaf.error, findings.codes.get(name, np.zeros(leaf.bad.shape, int))


def _could_flip(
    label: LeafDiff, classes: Sequence[Any] | None, scores: Array, slack: Array
) -> Array:
    """Tell where moving the scores by `slack` turns the expected label into the actual one."""
    column = {value: index for index, value in enumerate(classes or (-1, 1))}  # outliers are -1
    sides = (label.expected, label.actual)
    both = np.array([[column.get(v, -1) for v in side.ravel().tolist()] for side in sides]).T
    are_labels = (both >= 0).all(axis=1)
    if scores.size == label.bad.size:  # the sign of one score decides each label
        within = (np.abs(scores) <= slack).ravel()
    elif scores.shape == (label.bad.size, len(column)):
        lead = np.abs(np.diff(np.take_along_axis(scores, both, axis=1), axis=1))[:, 0]
        within = lead <= np.take_along_axis(slack, both, axis=1).sum(axis=1)
    else:
        within = np.zeros_like(are_labels)
    return np.asarray(within & are_labels).reshape(label.bad.shape)
