"""The job that takes one bundle through the `reserialize` and `runtime` stages."""

from collections.abc import Collection, Sequence

from onnx_parity.errors import describe
from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.stages.baseline import Baseline
from onnx_parity.stages.reserialize import check_reserialized
from onnx_parity.stages.runtime import check_runtime
from onnx_parity.storage.bundle import unpack
from onnx_parity.suites.schema import Suite


def run_bundle(
    suite: Suite, bundle: bytes, links: Sequence[Link], already_failed: Collection[str]
) -> list[Check]:
    unpacked = unpack(bundle)
    if not unpacked.batches:
        return [
            link.whole("skipped", "There are no inputs; see the export stage.") for link in links
        ]
    try:
        baseline = Baseline(suite, unpacked, already_failed)
    except Exception as error:
        message = f"Could not load the original on {BASELINE}: {describe(error)}"
        return [link.whole("error", message) for link in links]
    stages = {"reserialize": check_reserialized, "runtime": check_runtime}
    return [check for link in links for check in stages[link.stage](link, baseline)]
