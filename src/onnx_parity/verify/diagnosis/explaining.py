"""Explains failures one by one, until the time is used up. An explanation changes no status."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.core.errors import ParityError, RowsRefusedError, describe
from onnx_parity.core.results.check import OWN_CASES, PRIMARY, WITNESS, Check
from onnx_parity.core.results.explanations import with_explanation
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import guarded
from onnx_parity.verify.diagnosis.blame import Attribution, assign_blame
from onnx_parity.verify.diagnosis.failed_check import FailedCheck, on_witness
from onnx_parity.verify.diagnosis.nodes import Location, locate
from onnx_parity.verify.diagnosis.optimizers import blame_optimizer
from onnx_parity.verify.diagnosis.reproduction import reproduction
from onnx_parity.verify.diagnosis.shrinking import shrink

_BLAME_OF_A_FILE = {"export": "converter", "reserialize": "reserializer"}


def explain_all(
    checks: Sequence[Check], failed_check_of: Callable[[Check], FailedCheck | None], seconds: float
) -> list[Check]:
    """Return `checks`, explaining as many as `seconds` allow, starting with one per link."""
    deadline, done = time.monotonic() + seconds, {}
    firsts = {check.link: check.id for check in reversed(checks)}.values()
    for check in sorted(checks, key=lambda check: check.id not in firsts):
        if time.monotonic() >= deadline:
            break
        with _noting(errors := list[str]()), _step(check, "cause"):
            failed = None if check.has_other_outputs else failed_check_of(check)
            done[check.id] = _explain(failed) if failed else _without_a_model(check)
        if errors:
            done[check.id] = with_explanation(check, errors, ("undetermined", "nothing was found"))
    return [done.get(check.id, check) for check in checks]


def _step(check: Check, part: str) -> contextlib.AbstractContextManager[None]:
    """Supervise one part of an explanation. If it crashes or hangs, the other parts still run."""
    return guarded(f"explain {check.id} {part}")


@contextlib.contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    """End a part on an error. A failing file may crash or be refused; any other error is shown."""
    try:
        yield
    except (ParityError, RowsRefusedError):
        pass
    except Exception as error:
        errors.append(f"A part of this explanation stopped on an error: {describe(error, 200)}")


def _without_a_model(check: Check) -> Check:
    if check.action in ("convert", "reserialize"):
        return with_explanation(check, [], (_BLAME_OF_A_FILE[check.stage], "it gave no file"))
    if check.kind in ("signature", "outputs", "graph") and check.stage in _BLAME_OF_A_FILE:
        return with_explanation(
            check, [], (_BLAME_OF_A_FILE[check.stage], "the file itself shows it")
        )
    return check


def _explain(whole: FailedCheck) -> Check:
    check, failed, sentences, errors = whole.check, whole, [], list[str]()
    can_run = check.rows is not None
    diff = step = smallest = optimizer = None
    location = Location("")
    if can_run:
        with _noting(errors), _step(check, "smallest input"):
            failed, smallest = shrink(whole) or (whole, None)
        with _noting(errors), _step(check, "difference"):
            failed.candidate.free_large_variants()  # the steps below load it again
            diff = failed.diff()
        if diff is not None and diff.agrees:
            text = "It did not fail when it was run again."
            return with_explanation(check, [text], ("undetermined", "the failure does not repeat"))
        with _noting(errors), _step(check, "optimizer"):
            optimizer = blame_optimizer(failed)
    attribution: Attribution = ("undetermined", "the search for a witness did not finish")
    if check.kind == "file":
        attribution = (
            "converter" if check.stage == "export" else "reserializer",
            "the file is invalid",
        )
    elif optimizer:
        attribution = ("runtime", "with its optimizer off, the two agree")
    else:
        with _noting(errors), _step(check, "blame"):
            # The oracle's outputs are for the original rows. Otherwise use the faster shrunk input.
            attribution = assign_blame(whole if whole.oracle else failed, can_run=can_run)
    if diff is not None:
        with _noting(errors), _step(check, "step"):
            step = failed.find_step(failed.feeds) if failed.find_step else None
        with _noting(errors), _step(check, "node"):
            if other := _counterpart(failed, attribution, optimizer):
                location = locate(failed, other, _extra_runners(failed, other))
    if step:
        sentences.append(f'First differs at step "{step}".')
    if location.text:
        sentences.append(location.text)
    if optimizer or location.vanished:
        sentences.append(optimizer or "That points to an optimizer.")
    if smallest:
        sentences.append(f"Smallest input: {smallest}.")
    is_users = check.case.startswith(OWN_CASES)
    details: dict[str, Any] = {"smallest_input": smallest, "values": list(location.table)}
    with _noting(errors), _step(check, "reproduction"):
        details["files"] = reproduction(failed, diff, location.piece, sentences, is_users)
    check, sentences = replace(check, step=step, node=location.node), sentences + errors
    return with_explanation(check, sentences, attribution, holds_users_rows=is_users, **details)


def _counterpart(
    failed: FailedCheck, attribution: Attribution, optimizer: str | None
) -> OnnxRunner | None:
    """Return a runner with the expected outputs, to compare with node by node, or None."""
    if failed.reference_file is not None:
        return failed.reference_file
    if optimizer:
        return replace(failed.candidate.with_settings(optimization="none"), label="unoptimized")
    may_be_engine = attribution[0] in ("runtime", "device") or not failed.against_source
    witness = on_witness(failed.candidate)
    return witness if may_be_engine and failed.diff(witness).agrees else None


def _extra_runners(failed: FailedCheck, other: OnnxRunner) -> list[OnnxRunner]:
    suite, candidate = failed.comparison.suite, failed.candidate
    names = [name for name in (PRIMARY, *suite.witnesses) if name != WITNESS]
    sides = [candidate.on(name, suite.known_targets[name]) for name in names]
    sides.append(on_witness(candidate))
    taken = [(side.file, side.spec) for side in (candidate, other)]
    labels = {candidate.label, other.label}
    return [s for s in sides if (s.file, s.spec) not in taken and s.label not in labels]
