"""Which bundles of earlier runs a run replays."""

from collections import defaultdict

from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.history.nights import complete_nights
from onnx_parity.runs.store.objects import Store


def bundles_to_replay(store: Store, suite: Suite, run: str) -> dict[str, dict[str, str]]:
    """Return for each case its distinct bundles, each with the oldest run that had it."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    nights = complete_nights(store, suite.name, run, suite.replay.nights)
    for night in nights:
        for case, bundle in night.bundles.items():
            found[case][bundle] = night.run
    for night in nights[:1]:  # keep failing replays, or they would age out and look fixed
        for case, bundles in night.failed_replays.items():
            found[case] |= bundles
    for kept in suite.replay.runs:
        for record in store.get_summary(store.find_run(kept)).cases:
            if record.bundle:
                found[record.id][record.bundle] = kept
    return found
