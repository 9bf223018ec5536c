"""Explains the failures of a pair."""

from collections.abc import Sequence

from onnx_parity.diagnosis.dispute import Dispute, Side
from onnx_parity.diagnosis.explaining import explain_all
from onnx_parity.pairs.evidence import Evidence
from onnx_parity.results.check import Check

_LARGEST = 256 << 20  # bytes: an explanation holds several copies of the model, and all its values


def explain_pair(evidence: Evidence, checks: Sequence[Check]) -> list[Check]:
    suite = evidence.suite
    if max(file.size for file in evidence.files) > _LARGEST:
        return list(checks)
    theirs = {own: shared for shared, own in evidence.outputs.items()}
    a, b = (
        Side(
            evidence.labels[n],
            evidence.files[n].whole().SerializeToString(),
            suite.known_targets[evidence.pair.targets[n]],
            suite.folder,
            evidence.adapt[n],
            theirs if n else {},
        )
        for n in range(2)
    )

    def dispute_of(check: Check) -> Dispute | None:
        if check.inputs is None and not check.message.startswith("Could not load B"):
            return None
        feeds = evidence.feeds[check.inputs or "data"]
        expected = a.run(feeds)
        return Dispute(
            check, suite, b, a, a.label, feeds, expected, evidence.yardstick, a.run, evidence.real
        )

    return explain_all(checks, dispute_of, suite.explain_seconds)
