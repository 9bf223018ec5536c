"""The job that takes one bundle through the `reserialize` and `runtime` stages."""

from collections.abc import Mapping, Sequence

from onnx_parity.errors import describe
from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.stages.baseline import Baseline
from onnx_parity.stages.conformance import check_conformance
from onnx_parity.stages.reserialize import check_reserialized
from onnx_parity.stages.runtime import check_runtime
from onnx_parity.storage.bundle import ESTIMATOR, Bundle, Form, unpack
from onnx_parity.suites.schema import Suite

_NO_MODEL = "There is no valid model that loads; see the export stage."


def run_bundle(
    suite: Suite,
    packed: bytes | None,
    links: Sequence[Link],
    exported: Sequence[Check],
    forms: Mapping[str, Form],
) -> list[Check]:
    """`forms` are those that were made per folder, after the bundle."""
    return check_bundle(suite, unpack(packed, forms) if packed else None, links, exported)


def check_bundle(
    suite: Suite, bundle: Bundle | None, links: Sequence[Link], exported: Sequence[Check]
) -> list[Check]:
    """One fault fails one link: what `export` has reported is not reported again."""
    if bundle is None or any(check.id.endswith(":file") for check in exported):
        return [link.whole("skipped", _NO_MODEL) for link in links]
    direct = [link for link in links if link.stage == "runtime" and bundle.oracle != ESTIMATOR]
    rest = [link for link in links if link not in direct]
    return [
        *(_against_baseline(suite, bundle, rest, exported) if rest else ()),
        *(check for link in direct for check in check_conformance(link, suite, bundle)),
    ]


def _against_baseline(
    suite: Suite, bundle: Bundle, links: Sequence[Link], exported: Sequence[Check]
) -> list[Check]:
    if any(check.id.endswith(":model") for check in exported):
        return [link.whole("skipped", _NO_MODEL) for link in links]
    if not bundle.batches:
        reason = "There are no inputs; see the export stage."
        return [link.whole("skipped", reason) for link in links]
    unanswered = {str(c.inputs) for c in exported if c.status in ("error", "skipped")}
    try:
        baseline = Baseline(suite, bundle, unanswered)
    except Exception as error:
        message = f"Could not load the original on {BASELINE}: {describe(error)}"
        return [link.whole("error", message) for link in links]
    stages = {"reserialize": check_reserialized, "runtime": check_runtime}
    return [check for link in links for check in stages[link.stage](link, baseline)]
