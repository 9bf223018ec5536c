"""Calls the witnesses in turn, the cheapest and surest first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.comparison.diff import LeafDiff
from onnx_parity.comparison.leaves import Array, Leaves
from onnx_parity.explanation.findings import Findings, Witness, gap
from onnx_parity.explanation.labels import explain_labels
from onnx_parity.explanation.neighbours import (
    Neighbourhood,
    find_boundaries,
    find_boundaries_from_one_side,
)
from onnx_parity.explanation.rounding import Rounding, find_noise
from onnx_parity.explanation.widths import find_by_float64
from onnx_parity.targets.session import Feeds

_PATIENCE = 6  # other tie-breaks to try before concluding that no tie touches what is left
_CROWD = 5  # more different answers than this, for one element


@dataclass(frozen=True)
class Witnesses:
    reference: Witness  # what gave the expected outputs
    candidate: Witness  # what gave the actual ones
    rounding: Rounding
    real: Feeds  # the real rows
    methods: Mapping[str, str]
    classes: Sequence[Any] | None
    reference_is_oracle: bool = False  # it takes float64 in place of any numeric input
    equally_right: Iterable[Leaves] = ()  # the oracle's answers under other tie-breaks
    margins: Array | None = None  # the oracle's `decision_function`
    tied_rows: Sequence[int] = ()  # where the oracle is out of reach: the rows that have a tie


def gather_evidence(findings: Findings, feeds: Feeds, witnesses: Witnesses) -> None:
    _find_ties(findings, witnesses)
    explain_labels(findings, witnesses.methods, witnesses.classes, witnesses.margins)
    if not findings.open_count:
        return
    reference, oracle = witnesses.reference, witnesses.reference_is_oracle
    if oracle:
        integers = Neighbourhood(feeds, witnesses.real, reference, findings, kinds="iu")
        find_boundaries_from_one_side(findings, integers, reference)
    around = Neighbourhood(feeds, witnesses.real, reference, findings, kinds="f")
    # Noise comes before boundaries: a noisy output can look as if it stepped.
    find_noise(findings, around, witnesses.rounding)
    if findings.open_count:
        find_boundaries(findings, around, reference, witnesses.candidate)
    if findings.open_count:
        find_by_float64(findings, feeds, witnesses.rounding, reference if oracle else None)
    explain_labels(findings, witnesses.methods, witnesses.classes, witnesses.margins)


def _find_ties(findings: Findings, witnesses: Witnesses) -> None:
    for name, leaf in findings.unexplained():
        if witnesses.tied_rows and leaf.bad.ndim and len(leaf.bad) > max(witnesses.tied_rows):
            tied = np.zeros_like(leaf.bad)
            tied[list(witnesses.tied_rows)] = True
            findings.explain(name, tied & (np.isfinite(leaf.error) | (not leaf.is_float)), "tie")
    answers, hopeful = [], False
    for answer in witnesses.equally_right:
        answers.append(answer)
        findings.explain_where_equal(answer, "tie")
        for name, leaf in findings.unexplained():
            findings.tied[name] |= gap(leaf, leaf.expected, answer.get(name)) > leaf.bound
            hopeful |= bool((findings.tied[name] & findings.elements(name, "wrong")).any())
        if not findings.open_count or (len(answers) >= _PATIENCE and not hopeful):
            return
    for name, leaf in findings.unexplained() if len(answers) > _CROWD else ():
        findings.explain(name, _in_a_crowd(leaf, np.array([a[name] for a in answers])), "tie")


def _in_a_crowd(leaf: LeafDiff, answers: Array) -> Array:
    """Where too many answers are right for the tries to meet them all, accept one among them."""
    if leaf.is_float:
        among = (answers.min(axis=0) <= leaf.actual) & (leaf.actual <= answers.max(axis=0))
    elif leaf.actual.ndim == 2:  # a neighbour's index: it is among its row's, at some rank
        among = (answers[..., None] == leaf.actual[:, None, :]).any(axis=(0, 2))
    else:
        return np.zeros_like(leaf.bad)
    ordered = np.sort(answers, axis=0)
    return np.asarray(among & ((ordered[1:] != ordered[:-1]).sum(axis=0) >= _CROWD))
