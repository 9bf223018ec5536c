"""Calls the witnesses in turn, the cheapest and surest first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.comparison.leaves import Array, Leaves
from onnx_parity.explanation.findings import Feeds, Findings, Witness, gap
from onnx_parity.explanation.labels import explain_labels
from onnx_parity.explanation.neighbours import (
    Neighbourhood,
    find_boundaries,
    find_boundaries_from_one_side,
)
from onnx_parity.explanation.rounding import Rounding, find_by_float64, find_noise

_PATIENCE = 6  # other tie-breaks to try before concluding that no tie touches what is left


@dataclass(frozen=True)
class Witnesses:
    reference: Witness  # what gave the expected outputs
    candidate: Witness  # what gave the actual ones
    rounding: Rounding
    methods: Mapping[str, str]
    classes: Sequence[Any] | None
    reference_is_oracle: bool = False  # it takes float64 in place of any numeric input
    equally_right: Iterable[Leaves] = ()  # the oracle's answers under other tie-breaks
    margins: Array | None = None  # the oracle's `decision_function`
    tied_rows: Sequence[int] = ()  # where the oracle is out of reach: the rows that those changed


def gather_evidence(findings: Findings, feeds: Feeds, witnesses: Witnesses) -> None:
    _find_ties(findings, witnesses)
    explain_labels(findings, witnesses.methods, witnesses.classes, witnesses.margins)
    if not findings.open_count:
        return
    reference, oracle = witnesses.reference, witnesses.reference_is_oracle
    if oracle:
        integers = Neighbourhood(feeds, reference, findings, kinds="iu")
        find_boundaries_from_one_side(findings, integers, reference)
    around = Neighbourhood(feeds, reference, findings, kinds="f")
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
    hopeful = False
    for tries, answer in enumerate(witnesses.equally_right, start=1):
        findings.explain_where_equal(answer, "tie")
        hopeful |= any(
            (
                findings.elements(name, "wrong")
                & (gap(leaf, leaf.expected, answer.get(name)) > leaf.bound)
            ).any()
            for name, leaf in findings.unexplained()
        )
        if not findings.open_count or (tries >= _PATIENCE and not hopeful):
            return
