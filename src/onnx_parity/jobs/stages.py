"""The jobs that take a bundle through the `reserialize`, `runtime` and `replay` stages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.results.check import BY_SEVERITY, PRIMARY, Check, Link
from onnx_parity.core.storage.bundle import Bundle, RewrittenModel, unpack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import steps_of
from onnx_parity.engines.session import proto_of
from onnx_parity.inputs.graph_structure import FeedTable, has_structure
from onnx_parity.transforms.changes import computation_changed
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.diagnosis.explaining import explain_all
from onnx_parity.verify.diagnosis.failed_check import FailedCheck
from onnx_parity.verify.file_probes import probe_names, probing_of
from onnx_parity.verify.merging import merged
from onnx_parity.verify.rewritten_files import file_changes, not_written, source_of
from onnx_parity.verify.stored import BundleComparisons

_NO_MODEL = "There is no valid model that loads; see the export stage."
Rewritten = Mapping[str, RewrittenModel]  # what was made per folder, after the bundle


def run_bundle(
    suite: Suite,
    packed: bytes | None,
    links: Sequence[Link],
    exported: Sequence[Check],
    rewritten: Rewritten,
) -> list[Check]:
    return check_bundle(suite, unpack(packed, rewritten) if packed else None, links, exported)


def check_bundle(
    suite: Suite, bundle: Bundle | None, links: Sequence[Link], exported: Sequence[Check]
) -> list[Check]:
    """One fault fails one link: what `export` has reported is not reported again."""
    kinds = {check.kind for check in exported}
    if bundle is None or "file" in kinds:
        return [link.whole("skipped", _NO_MODEL) for link in links]
    comparisons, checks = BundleComparisons(suite, bundle), list[Check]()
    unanswered = {str(c.inputs) for c in exported if c.status in ("error", "skipped")}

    def against_primary(comparison: Comparison) -> Iterator[Check]:
        if not_loaded := comparison.load():
            yield not_loaded
            return
        for batch in bundle.batches:
            if batch.name in unanswered:
                message = f"{PRIMARY} gave no answer to compare with; see the export stage."
                yield comparison.link.check(batch.name, "skipped", message)
            else:
                yield comparison.check(batch)

    def reserialized(link: Link, rewritten: RewrittenModel) -> list[Check]:
        if no_file := not_written(link, rewritten):
            return [no_file]
        with source_of(rewritten) as source:
            comparison = comparisons.reserialize(link, source)
            is_lossless = comparison.strictness.bitwise
            changes = file_changes(link, comparisons.primary, comparison.candidate, is_lossless)
            if isinstance(changes, Check):
                return [changes]
            found = list(against_primary(comparison))
            if changes.get("structure_changed") and not any(c.fails or not c.inputs for c in found):
                found = _with_coverage(found, comparison, comparisons.primary, bundle, unanswered)
            return [replace(c, **changes) if c.inputs else c for c in found]

    for link in links:
        if link.stage == "runtime" and not bundle.is_whole_model:
            checks += check_operator_case(link, suite, bundle)
        elif "model" in kinds:
            checks.append(link.whole("skipped", _NO_MODEL))
        elif not bundle.batches:
            checks.append(link.whole("skipped", "There are no inputs; see the export stage."))
        elif link.stage == "runtime":
            checks += against_primary(comparisons.runtime(link))
        else:
            checks += reserialized(link, bundle.rewritten[link.subject])
    return checks


def _with_coverage(
    checks: list[Check],
    comparison: Comparison,
    original: OnnxRunner,
    bundle: Bundle,
    unanswered: set[str],
) -> list[Check]:
    """A bundle holds a sample of each probe, so verify the rest of a file whose parts changed."""
    real = bundle.batches[0]
    if not (
        bundle.is_whole_model and FeedTable.fits(real.feeds) and has_structure(original.model, True)
    ):
        return checks
    if not computation_changed(original.model, comparison.candidate.model):
        return checks
    names = [name for name in probe_names(comparison, original) if name not in unanswered]
    by_id = {check.id: check for check in checks}
    original.may_reject = True
    for check in probing_of(comparison, original, real).checks(names, with_samples=False):
        by_id[check.id] = merged([by_id[check.id], check]) if check.id in by_id else check
    original.may_reject = False
    return list(by_id.values())


def check_operator_case(link: Link, suite: Suite, bundle: Bundle) -> list[Check]:
    """At the `export` stage this also records the primary target's outputs in the bundle."""
    if link.target == bundle.oracle:
        return [link.whole("skipped", f"{link.target} is the oracle of this case.")]
    comparison = BundleComparisons(suite, bundle).operator(link)
    if not_loaded := comparison.load():
        return [not_loaded]
    checks = [replace(comparison).check(batch) for batch in bundle.batches]  # each at its own scale
    for batch in bundle.batches if link.stage == "export" else ():
        if result := comparison.candidate.result_for(batch):
            batch.answers.update(result.leaves)
    return checks


def replay_bundles(suite: Suite, case: str, bundles: Mapping[str, bytes]) -> list[Check]:
    """`bundles` are one case's, by the run that stored each. Return each check's worst result."""
    worst: dict[str, Check] = {}
    for run, packed in bundles.items():
        with steps_of(run):
            for check in _replay(suite, replace(unpack(packed), case=case), f"run {run}"):
                message = check.finding and f"The file of run {run}: {check.finding}"
                latest = replace(check, finding=message, replayed_run=run)
                worst[check.id] = max(latest, worst.get(check.id, latest), key=_severity)
    return list(worst.values())


def against_oracle(suite: Suite, packed: bytes) -> list[Check]:
    """Replay a bundle whose recorded outputs may be those of a faulty release."""
    bundle = unpack(packed)
    batches = [replace(batch, answers=flatten(batch.expected)) for batch in bundle.batches]
    return _replay(suite, replace(bundle, batches=batches), bundle.oracle)


def _severity(check: Check) -> int:
    return -1 if check.status == "skipped" else BY_SEVERITY.index(check.status)


def _replay(suite: Suite, bundle: Bundle, then: str) -> list[Check]:
    link = Link(bundle.case, "replay")
    if not (batches := [batch for batch in bundle.batches if batch.answers]):
        return [link.whole("skipped", "It gave no answer when it was stored.")]
    comparison = BundleComparisons(suite, bundle).replay(link, then)
    not_loaded = comparison.load()
    return [not_loaded] if not_loaded else [comparison.check(batch) for batch in batches]


def explain_bundle(
    suite: Suite, packed: bytes, checks: Sequence[Check], seconds: float, rewritten: Rewritten
) -> list[Check]:
    bundle = unpack(packed, rewritten)
    return explain_all(checks, lambda check: _failed_check(suite, bundle, check), seconds)


def _failed_check(suite: Suite, bundle: Bundle, check: Check) -> FailedCheck | None:
    link, comparisons = check.link, BundleComparisons(suite, bundle)
    rewritten = bundle.rewritten.get(check.reserializer or "")
    if check.kind == "signature" or (check.reserializer and not (rewritten and rewritten.files)):
        return None
    real = bundle.batches[0]
    batch = next((batch for batch in bundle.batches if batch.name == check.inputs), real)
    if link.stage == "replay":
        comparison = comparisons.replay(link, "then")
    elif rewritten is not None:
        with source_of(rewritten) as source:
            file = source if isinstance(source, bytes) else proto_of(source).SerializeToString()
        original = comparisons.primary.on("original", suite.primary)
        comparison = replace(comparisons.reserialize(link, file), reference=original)
        comparison.outputs(real)
        if check.has_compared and not comparison.check(batch).fails_if(suite.strict):
            _with_coverage(
                [], comparison, original, bundle, set()
            )  # the rows are not in the bundle
            batch = comparison.first_differing.get(str(check.inputs), batch)
    elif bundle.is_whole_model:
        comparison = comparisons.runtime(link)
    else:
        comparison, real = comparisons.operator(link), batch
    failed = FailedCheck.of(check, comparison, real, batch, can_shrink=bundle.from_source)
    oracle = flatten(batch.expected) or None if failed.reference_file else None
    return replace(failed, oracle=oracle, columns=bundle.columns)
