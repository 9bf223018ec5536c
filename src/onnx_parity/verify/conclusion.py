"""From a diff and its causes to a check: the status, the figures and the message."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator import measures
from onnx_parity.core.comparator.diff import Diff, LeafDiff
from onnx_parity.core.comparator.leaves import Array, output_of
from onnx_parity.core.comparator.tolerance import (
    widened,
)
from onnx_parity.core.results.check import REAL_INPUTS, Cause, Check, Link, Status
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.names import CODE_PROBES
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.verify.causes.evidence import Evidence, gather_evidence
from onnx_parity.verify.causes.findings import CAUSES, Findings

FLIPS: tuple[Cause, ...] = ("tie", "boundary")
_LARGE_LOSS = 1e-3  # of the output's scale
_FEW_TIES = 0.05  # of the real rows
_RARE_TIES = 0.02  # of the rows of a probe that are much like real ones
_LIKE_REAL_ROWS = ("missing-values", "fitted-tables")
_RUIN = 0.1  # of a column's own scale, however small it is beside the others

_REASONS: dict[Cause, str] = {
    "tie": "The scores or distances that decide it tie, and the two sides choose differently.",
    "precision": "Rounding alone moves the output this much.",
    "boundary": "The input lies on a threshold, and both sides agree a few rounding steps from it.",
    "wrong": "",
}
_NO_EXCUSE = "A file of `export` must answer as the model does there too."
_AT_STEPS = ("boundaries", "firm-boundaries", "leaves", *CODE_PROBES)
# Any traffic has these rows. Rounding would excuse every one, since beside a category is none.
_KNOWN = "known-categories"


def conclude(
    link: Link,
    batch: Batch,
    diff: Diff,
    sides: tuple[str, str],
    evidence: Evidence | None = None,
    *,
    is_specified: bool = False,
    allows_flips: bool = False,
) -> Check:
    """Return the check for a diff. Without `evidence`, every difference is classified as `wrong`.

    `sides` names who gave the expected and the actual outputs. `is_specified` says that an empty
    or all-NaN output is the very answer that is asked for. With `allows_flips`, a tie or a
    `boundary` is a warning, and the caller judges the share of `flipped_rows`.
    """
    if diff.agrees and not (is_specified and diff.leaves):
        if not diff.compared:
            return link.check(batch.name, "skipped", "No output has an element to compare.")
        if all(map(_is_all_nan, diff.leaves.values())):
            return link.check(batch.name, "skipped", "Both sides give nothing but NaN.")
    differing = measures.differing_rows(diff, batch.rows)
    error = measures.max_abs_error(diff)
    figures: dict[str, Any] = {
        "device": "cpu",
        "rows": batch.rows,
        "differing_rows": differing,
        "max_abs_error": error,
        "max_scaled_error": measures.max_scaled_error(diff),
        "passing_tolerance": measures.passing_tolerance(diff),
    }
    if batch.name == "data":
        figures["outputs"] = tuple(dict.fromkeys(map(output_of, [*diff.leaves, *diff.mismatches])))
    if diff.agrees:
        return link.check(batch.name, "pass", "", **figures)

    figures["differences"] = measures.differences(diff)
    figures["points"] = measures.points(diff)
    if diff.mismatches:
        said = [f"The output {name} {m.text}." for name, m in diff.mismatches.items()]
        said += [measures.example(n, leaf, leaf.bad, sides) for n, leaf in diff.differing.items()]
        text = " ".join(said[:4])
        return link.check(batch.name, "fail", text, cause="wrong", **figures)

    findings = Findings(diff)
    cut_short = ""
    try:
        if evidence is not None:
            with guarded(f"{link.name(batch.name)} {batch.part} evidence"):
                gather_evidence(findings, batch.feeds, evidence)
    except NativeFaultError as fault:
        cut_short = f"The search for a harmless cause {fault}."
    if is_real := batch.name in REAL_INPUTS:
        flips = [findings.elements(name, cause) for name in findings.codes for cause in FLIPS]
        figures["flipped_rows"] = int(
            np.any([measures.rows_of(mask, batch.rows) for mask in flips], axis=0).sum()
        )
    is_exact = evidence is not None and evidence.must_be_exact
    failing = () if allows_flips else _failing_flips(findings, batch, is_exact)
    is_ordinary = is_real or batch.name == _KNOWN or (is_exact and batch.name in _AT_STEPS)
    status, cause, name = max(
        (
            (_status(findings, name, cause, failing, is_ordinary), cause, name)
            for name in findings.codes
            for cause in CAUSES
            if findings.elements(name, cause).any()
        ),
        key=lambda found: (found[0] == "fail", CAUSES.index(found[1])),
    )
    size = (
        f", by up to {error:.3g}"
        if any(leaf.is_float for leaf in diff.differing.values()) and error
        else ""
    )
    values = sum(int(leaf.bad.sum()) for leaf in diff.leaves.values())
    share = (
        f"{values} of {diff.compared} values"
        if batch.rows == 1
        else f"{differing} of {batch.rows} rows"
    )
    sentences = [
        f"{share} differ{size}.",
        _shares(findings, batch.rows),
        measures.example(name, diff.leaves[name], findings.elements(name, cause), sides),
        _REASONS[cause] or cut_short,
        _NO_EXCUSE if is_exact and cause in failing else "",
    ]
    return link.check(batch.name, status, " ".join(filter(None, sentences)), cause=cause, **figures)


def _is_all_nan(leaf: LeafDiff) -> bool:
    return leaf.is_float and bool(np.isnan(widened(leaf.expected)).all())


def _failing_flips(findings: Findings, batch: Batch, is_exact: bool) -> tuple[Cause, ...]:
    """A file of `export` may flip only on probes: at a rare tie, or by the last bits of float64.

    Where many neighbours tie, some choice among them gives nearly any answer. So for other files,
    ties that follow no rule excuse only a few of the real rows.
    """

    def are_many(masks: Iterable[Array], share: float) -> bool:
        rows = np.any([measures.rows_of(mask, batch.rows) for mask in masks], axis=0)
        return bool(rows.sum() > max(1, share * batch.rows))

    if batch.name in REAL_INPUTS:
        by_chance = (
            m & findings.elements(name, "tie") for name, m in findings.without_rule.items()
        )
        return FLIPS if is_exact or are_many(by_chance, _FEW_TIES) else ("boundary",)
    if (
        is_exact
        and batch.name in _LIKE_REAL_ROWS
        and are_many(findings.by_neighbours.values(), _RARE_TIES)
    ):
        return FLIPS
    is_firm = is_exact and findings.count("boundary") > findings.last_bits
    return ("boundary",) if is_firm or batch.name == _KNOWN else ()


def _status(
    findings: Findings, name: str, cause: Cause, failing: Collection[Cause], is_ordinary: bool
) -> Status:
    """On rows that any traffic has, a large loss of precision fails too."""
    leaf = findings.diff.leaves[name]
    if cause == "wrong" or cause in failing or leaf.tolerance.exact:
        return "fail"
    if cause in FLIPS or not is_ordinary:
        return "warn"
    if not leaf.is_float:
        return "fail"
    large = (measures.scaled_error(leaf) >= _LARGE_LOSS) | _ruins_its_column(leaf)
    return (
        "fail"
        if leaf.tolerance.is_explicit or large[findings.elements(name, cause)].any()
        else "warn"
    )


def _ruins_its_column(leaf: LeafDiff) -> Array:
    """A column of the oracle's own rounding, such as a null PCA axis, has nothing to lose."""
    column = np.asarray(leaf.scale.like(leaf.bad))
    residue = leaf.scale.whole * (1e-12 if leaf.expected.dtype == np.float64 else 1e-6)
    size = np.fmax(column, np.abs(widened(leaf.expected)))
    return np.asarray((column > residue) & (leaf.error >= _RUIN * size))


def _shares(findings: Findings, rows: int) -> str:
    """Count the rows by their worst cause, where there is more than one."""
    worst = np.zeros(rows, int)
    for name in findings.codes:
        for code, cause in enumerate(CAUSES, start=1):
            worst = np.maximum(worst, code * measures.rows_of(findings.elements(name, cause), rows))
    counts = np.bincount(worst, minlength=len(CAUSES) + 1)[1:]
    shares = [f"{cause} {count}" for cause, count in zip(CAUSES, counts, strict=True) if count]
    return f"By cause: {', '.join(reversed(shares))}." if len(shares) > 1 else ""


def with_flip_limit(check: Check, limit: float | None) -> Check:
    """Fail a warning on real rows if more than the share `limit` of them flip."""
    if limit is None or check.status != "warn" or not check.flipped_rows or not check.rows:
        return check
    share = check.flipped_rows / check.rows
    # One row has no share, and the `data` check has counted it.
    if share <= limit or (limit and check.inputs == "single-row"):
        return check.noted(f"That is within --max-flips {limit:g}.")
    check = check.noted(f"{share:.2%} of the rows flip, which is over --max-flips {limit:g}.")
    return replace(check, status="fail", cause=check.cause if check.cause in FLIPS else "tie")
