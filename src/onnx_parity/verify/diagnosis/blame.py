"""Assigns blame for a failure, using only the oracle and independent engines as evidence."""

import contextlib
from dataclasses import replace
from typing import Literal

import onnx
from google.protobuf.message import DecodeError

from onnx_parity.core.comparator.leaves import Leaves
from onnx_parity.core.results.check import WITNESS
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.verify.causes.findings import try_call
from onnx_parity.verify.diagnosis.failed_check import FailedCheck, on_witness

Blame = Literal["converter", "reserializer", "runtime", "device", "undetermined"]
Attribution = tuple[Blame, str]
_NOT_CONVERTED = (DecodeError, RuntimeError, ValueError, onnx.version_converter.ConvertError)
_NO_WITNESS: Attribution = ("undetermined", "no other engine runs this file")
_THREE_WAYS: Attribution = ("undetermined", f"{WITNESS} gives a third answer")


def assign_blame(failed: FailedCheck, *, can_run: bool) -> Attribution:
    """Return who is at fault, and why. `can_run` is False if the candidate crashed or raised."""
    candidate, other, expected = failed.candidate, failed.reference_file, failed.expected
    is_two_files = other is not None and other.file != candidate.file
    if failed.check.stage == "replay":
        return "runtime", "the file and its inputs are the same as then"
    if is_two_files and failed.tolerance.bitwise and other and other.spec == candidate.spec:
        return "reserializer", "one engine gives other results for the two files"

    def answer(side: OnnxRunner) -> Leaves | None:
        return try_call(side, failed.feeds)

    def same(a: Leaves | None, b: Leaves | None) -> bool:
        return bool(a and b and failed.between(a, b).agrees)

    on_device = candidate.spec.provider is not None
    if other is not None and not is_two_files and same(failed.oracle, expected):
        reason = f"{other.label} and the oracle agree on this file"
        return "device" if on_device else "runtime", reason
    if candidate.spec.engine == WITNESS:
        return "undetermined", "nothing shows which of the two is right"
    witness = answer(on_witness(_at_opset_of(other, candidate) if other else candidate))
    actual = answer(candidate) if can_run else None
    if same(expected, witness):
        if failed.check.cause in ("precision", "boundary") and failed.against_source:
            return "undetermined", f"{WITNESS} rounds otherwise and agrees, which may be luck"
        reason = f"on the same file {WITNESS} agrees with {failed.reference_name}"
        return "device" if on_device else "runtime", reason
    if witness is None:
        return _NO_WITNESS
    if is_two_files or failed.against_source:
        if same(witness, actual) or (actual and failed.check.cause in ("precision", "boundary")):
            reason = f"on two engines the file differs from {failed.reference_name}"
            return "reserializer" if is_two_files else "converter", reason
    elif other is not None and same(witness, actual) and other.spec.engine != WITNESS:
        return (
            "runtime",
            f"{WITNESS} agrees with {candidate.label}, so it is {other.label} that is off",
        )
    return _THREE_WAYS if actual else ("undetermined", f"{WITNESS} does not get it right either")


def _at_opset_of(reference: OnnxRunner, candidate: OnnxRunner) -> OnnxRunner:
    """Return the candidate converted up to the reference's opset, if it has an older one.

    The reference evaluator gives most operators their newest meaning under any opset, and so would
    overlook a downgrade that changes what a node means.
    """
    with contextlib.suppress(*_NOT_CONVERTED):
        wanted, own = (
            max(
                entry.version
                for entry in side.model.opset_import
                if entry.domain in ("", "ai.onnx")
            )
            for side in (reference, candidate)
        )
        if own < wanted:
            upgraded = onnx.version_converter.convert_version(candidate.model, wanted)
            return replace(candidate, source=upgraded.SerializeToString())
    return candidate
