"""Gathers the evidence for each cause in turn, the cheapest and surest first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import LeafDiff
from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.core.results.check import Cause
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.causes.findings import Findings, code_of, error_size, gap
from onnx_parity.verify.causes.labels import explain_labels
from onnx_parity.verify.causes.neighbours import (
    Neighbourhood,
    find_boundaries,
    find_boundaries_from_one_side,
    find_float64_boundaries,
)
from onnx_parity.verify.causes.rounding import Rounding, find_noise, find_overall_noise
from onnx_parity.verify.causes.widths import find_by_float64, find_oracle_rounding

_MIN_TIE_BREAKS = 6  # tie-breaks to try before concluding that no remaining difference is a tie
_BY_RULE = 2  # the first tie-breaks take the first and the last neighbour, and the rest are random
_MANY_TIES = 5  # with more distinct tied outputs than this, accept any within their range


@dataclass(frozen=True)
class Evidence:
    reference: Function  # what gave the expected outputs
    candidate: Function  # what gave the actual ones
    rounding: Rounding
    real: Feeds  # the real rows
    methods: Mapping[str, str]
    classes: Sequence[Any] | None
    reference_is_source: bool = False  # it takes float64 in place of any numeric input
    tie_breaks: Iterable[Leaves] = ()  # the oracle's answers under other tie-breaks
    near_ties: Iterable[Leaves] = ()  # and where rounding can reorder its neighbours
    margins: Array | None = None  # the oracle's `decision_function`
    compares_inputs: bool = False  # no arithmetic comes before the files' thresholds
    must_be_exact: bool = False  # the candidate is a file of `export`
    # The oracle's answers just under and just over the cells that are constants of users' code.
    beside_constants: Iterable[tuple[Leaves, Leaves]] = ()
    labels_by_code: bool = False  # then the file must break a tie as that code does
    is_large: bool = False  # the file is too large for dozens of variants and runs


def gather_evidence(findings: Findings, feeds: Feeds, evidence: Evidence) -> None:
    def explain_the_labels() -> None:
        explain_labels(
            findings,
            evidence.methods,
            evidence.classes,
            evidence.margins,
            needs_error=evidence.labels_by_code,
        )

    _find_ties(findings, evidence.tie_breaks, "tie")
    if findings.unexplained_count:
        _find_ties(findings, evidence.near_ties, "boundary")
    findings.by_neighbours = {
        name: ~findings.elements(name, "wrong") & (codes > 0)
        for name, codes in findings.codes.items()
    }
    explain_the_labels()
    if evidence.must_be_exact and findings.unexplained_count:
        _find_last_bits(findings, feeds, evidence)
        explain_the_labels()
    findings.last_bits = findings.count("boundary")
    if findings.unexplained_count:
        _find_rounding(findings, feeds, evidence)
    explain_the_labels()
    if findings.count("boundary") or findings.count("precision"):
        _find_wrong_comparisons(findings, evidence.beside_constants)


def _find_wrong_comparisons(findings: Findings, beside: Iterable[tuple[Leaves, Leaves]]) -> None:
    """Take back the excuse where the code steps at its constant, and the file takes the other side.

    That is `>` in place of `>=`, and looks the same as rounding.
    """
    for sides in beside:
        for name, codes in findings.codes.items():
            leaf = findings.diff.leaves[name]
            near = error_size(leaf) / 4
            for one, other in (sides, sides[::-1]):
                stays = gap(leaf, leaf.expected, one.get(name)) <= near
                steps = gap(leaf, leaf.actual, other.get(name)) <= near
                codes[leaf.bad & stays & steps] = code_of("wrong")


def _find_last_bits(findings: Findings, feeds: Feeds, evidence: Evidence) -> None:
    """Find the flips that only the last bits of float64 inputs decide."""
    around = Neighbourhood(feeds, evidence.real, evidence.reference, findings, "f", only_long=True)
    find_float64_boundaries(findings, around, evidence.reference, evidence.candidate)


def _find_rounding(findings: Findings, feeds: Feeds, evidence: Evidence) -> None:
    reference, oracle = evidence.reference, evidence.reference_is_source
    if evidence.is_large:
        find_overall_noise(findings, feeds, evidence.rounding)
        return
    if oracle:
        integers = Neighbourhood(feeds, evidence.real, reference, findings, kinds="iu")
        find_boundaries_from_one_side(findings, integers, reference)
    around = Neighbourhood(feeds, evidence.real, reference, findings, kinds="f")
    near = around.for_exact_comparisons() if evidence.compares_inputs else around
    # Noise comes before boundaries: a noisy output can look as if it stepped.
    find_noise(findings, around, evidence.rounding)
    if oracle and evidence.must_be_exact:
        find_oracle_rounding(findings, feeds, reference)
    if findings.unexplained_count:
        find_boundaries(findings, near, reference, evidence.candidate)
    if _is_float64(feeds) and not evidence.compares_inputs:
        find_float64_boundaries(findings, around, reference, evidence.candidate)
    if findings.unexplained_count:
        find_by_float64(findings, feeds, evidence.rounding, reference if oracle else None)


def _is_float64(feeds: Feeds) -> bool:
    types = {value.dtype for value in feeds.values() if isinstance(value, np.ndarray)}
    return {dtype for dtype in types if dtype.kind == "f"} == {np.dtype(np.float64)}


def _find_ties(findings: Findings, tie_breaks: Iterable[Leaves], cause: Cause) -> None:
    answers, promising = list[Leaves](), False
    for answer in tie_breaks:
        if len(answers) == _BY_RULE and cause == "tie":
            findings.without_rule = {
                name: findings.elements(name, "wrong") for name in findings.codes
            }
        answers.append(answer)
        findings.explain_where_equal(answer, cause)
        for name, leaf in findings.unexplained():
            findings.tied[name] |= gap(leaf, leaf.expected, answer.get(name)) > leaf.bound
            promising |= bool((findings.tied[name] & findings.elements(name, "wrong")).any())
        if not findings.unexplained_count or (len(answers) >= _MIN_TIE_BREAKS and not promising):
            return
    for name, leaf in findings.unexplained() if len(answers) > _MANY_TIES else ():
        findings.explain(name, _among_many_ties(leaf, np.array([a[name] for a in answers])), cause)


def _among_many_ties(leaf: LeafDiff, answers: Array) -> Array:
    """Return where tied outputs are too many to enumerate, and the actual one is among them."""
    known = np.concatenate([answers, leaf.expected[None]])  # that too is one way to break the tie
    if leaf.is_float:
        among = (known.min(axis=0) <= leaf.actual) & (leaf.actual <= known.max(axis=0))
    elif leaf.actual.ndim == 2:  # a neighbour's index: it is among its row's, at some rank
        among = (known[..., None] == leaf.actual[:, None, :]).any(axis=(0, 2))
    else:
        return np.zeros_like(leaf.bad)
    ordered = np.sort(answers, axis=0)
    return np.asarray(among & ((ordered[1:] != ordered[:-1]).sum(axis=0) >= _MANY_TIES))
