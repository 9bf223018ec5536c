"""A label that differs because of its scores: they tie, or differ for a known cause."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.comparison.diff import LeafDiff
from onnx_parity.comparison.leaves import Array, output_of
from onnx_parity.explanation.findings import CAUSES, Findings, code_of

_SCORES = ("predict_proba", "decision_function", "transform")
_LAST_DIGITS = 4 * float(np.finfo(np.float32).eps)


def explain_labels(
    findings: Findings, methods: Mapping[str, str], classes: Sequence[Any] | None
) -> None:
    """Explain the flips that the observed errors of the scores are large enough to cause."""
    scores = {
        name: leaf
        for name, leaf in findings.diff.leaves.items()
        if leaf.is_float and methods.get(output_of(name)) in _SCORES
    }
    for name, label in findings.unexplained():
        if label.is_float or methods.get(name) != "predict" or not label.bad.ndim:
            continue
        rows = len(label.bad)
        if not scores or any(leaf.bad.shape[:1] != (rows,) for leaf in scores.values()):
            continue
        values, errors, codes = (
            np.hstack([np.reshape(part, (rows, -1)) for part in group])
            for group in zip(*(_parts(findings, *item) for item in scores.items()), strict=True)
        )
        slack = errors + _LAST_DIGITS * np.abs(values)
        if values.shape == label.bad.reshape(rows, -1).shape:  # one score decides each label
            is_probability = methods[output_of(next(iter(scores)))] == "predict_proba"
            within = np.abs(values - (0.5 if is_probability else 0.0)) <= slack
        elif classes is not None and label.bad.size == rows and values.shape[1] == len(classes):
            both, known = _columns(label, classes)
            margin = np.abs(np.diff(np.take_along_axis(values, both, axis=1), axis=1))[:, 0]
            within = known & (margin <= np.take_along_axis(slack, both, axis=1).sum(axis=1))
            codes = np.take_along_axis(codes, both, axis=1).max(axis=1)
        else:
            continue
        for cause in CAUSES[:-1]:
            follows = within & (np.maximum(codes, code_of("tie")) == code_of(cause))
            findings.explain(name, follows.reshape(label.bad.shape), cause)


def _parts(findings: Findings, name: str, leaf: LeafDiff) -> tuple[Array, Array, Array]:
    return leaf.expected, leaf.error, findings.codes.get(name, np.zeros(leaf.bad.shape, int))


def _columns(label: LeafDiff, classes: Sequence[Any]) -> tuple[Array, Array]:
    """Return the score columns of the expected and the actual label, and where both are classes."""
    column = {value: index for index, value in enumerate(classes)}
    sides = (label.expected, label.actual)
    both = np.array([[column.get(v, -1) for v in side.ravel().tolist()] for side in sides]).T
    return both, np.asarray((both >= 0).all(axis=1))
