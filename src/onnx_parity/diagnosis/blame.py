"""Whose fault a failure is. Only witnesses decide: the oracle, and engines that share no code."""

from typing import Literal

from onnx_parity.comparison.leaves import Leaves
from onnx_parity.diagnosis.dispute import WITNESS, Dispute, Side
from onnx_parity.explanation.findings import consult
from onnx_parity.storage.bundle import ESTIMATOR

Blame = Literal["converter", "reserializer", "runtime", "device", "undetermined"]
Ruling = tuple[Blame, str]
_NO_WITNESS: Ruling = ("undetermined", "no other engine runs this file")
_THREE_WAYS: Ruling = ("undetermined", f"{WITNESS} gives a third answer")


def rule_on(dispute: Dispute, *, can_run: bool) -> Ruling:
    """`can_run` is False where the accused side crashed or raised."""
    accused, other, expected = dispute.accused, dispute.other, dispute.expected
    is_two_files = other is not None and other.file != accused.file
    if dispute.check.stage == "replay":
        return "runtime", "the file and its inputs are the same as then"
    if is_two_files and dispute.yardstick.bitwise and other and other.spec == accused.spec:
        return "reserializer", "one engine gives other results for the two files"

    def answer(side: Side) -> Leaves | None:
        return consult(side.run, dispute.feeds)

    def same(a: Leaves | None, b: Leaves | None) -> bool:
        return bool(a and b and dispute.between(a, b).agrees)

    on_device = accused.spec.provider is not None
    if other is not None and not is_two_files and same(dispute.oracle, expected):
        said = f"{other.label} and the oracle agree on this file"
        return "device" if on_device else "runtime", said
    if accused.spec.engine == WITNESS:
        return "undetermined", "nothing shows which of the two is right"
    witness, actual = answer(accused.on_witness()), answer(accused) if can_run else None
    if same(expected, witness):
        if dispute.check.cause in ("precision", "boundary") and dispute.source == ESTIMATOR:
            return "undetermined", f"{WITNESS} rounds otherwise and agrees, which may be luck"
        said = f"on the same file {WITNESS} agrees with {dispute.source}"
        return "device" if on_device else "runtime", said
    if witness is None:
        return _NO_WITNESS
    if is_two_files or dispute.source == ESTIMATOR:
        if same(witness, actual) or (actual and dispute.check.cause in ("precision", "boundary")):
            said = f"on two engines the file differs from {dispute.source}"
            return "reserializer" if is_two_files else "converter", said
    elif other is not None and same(witness, actual) and other.spec.engine != WITNESS:
        return (
            "runtime",
            f"{WITNESS} agrees with {accused.label}, so it is {other.label} that is off",
        )
    return _THREE_WAYS if actual else ("undetermined", f"{WITNESS} does not get it right either")
