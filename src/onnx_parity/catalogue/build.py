"""The job that builds one case: train, convert, check the export, reserialize, pack."""

from collections.abc import Sequence
from typing import Any

import onnx

from onnx_parity.catalogue import shrunk
from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.case import Case, convert, with_repairs
from onnx_parity.catalogue.plain import confirmed
from onnx_parity.convert.stock import export as convert_step
from onnx_parity.core.errors import RefusedError, describe
from onnx_parity.core.plugins import install_command
from onnx_parity.core.results.check import Check, Link, Status
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.storage.bundle import Bundle, pack, unpack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.frameworks.base import Binding, Role
from onnx_parity.frameworks.boosting.libraries import LIBRARIES
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.frameworks.sources import source_of
from onnx_parity.transforms.transform import with_rewritten
from onnx_parity.verify.diagnosis.exports import explain_conversion, explain_export
from onnx_parity.verify.export import Export, on_primary


def list_cases(suite: Suite) -> list[CaseRecord]:
    cases = catalogue(tuple(suite.catalogues), suite.folder).values()
    records = [
        CaseRecord(c.id, c.family, showcase=c.showcase, estimator=c.listed_as, form=c.form)
        for c in cases
    ]
    return [*records, *shrunk.cases()]


def build_case(suite: Suite, case_id: str) -> tuple[bytes | None, list[Check]]:
    bundle, checks = built(suite, case_id)
    return pack(bundle) if bundle else None, checks


def built(suite: Suite, case_id: str) -> tuple[Bundle | None, list[Check]]:
    """Return the bundle, unless there is no model, and the checks of the `export` stage."""
    if shrunk.has(case_id):
        return shrunk.built(suite, case_id)
    case = catalogue(tuple(suite.catalogues), suite.folder).get(case_id)
    link = Link(case_id, "export")
    if case is None:  # on the installed side of an upgrade that brings it
        status: Status = "skipped" if suite.against_installed else "missing"
        return None, [link.whole(status, "The releases of this worker have no such case.")]
    if case.lacks_extra:
        message = f"It needs {case.lacks_extra}. Run: {install_command(case.lacks_extra)}"
        return None, [link.whole("skipped", message)]
    if case.estimator is None:
        message = "skl2onnx converts this estimator, but the catalogue has no case for it."
        return None, [link.whole("missing", message)]
    try:
        with guarded("train"):
            estimator, rows = case.train(suite.seed)
            if case.derived:
                for role in Sklearn(estimator).main_roles(case.options):
                    Sklearn(estimator).call(role.method, rows.copy())
    except Exception as error:
        if case.derived and not isinstance(error, NativeFaultError):
            return None, [
                link.whole("skipped", f"scikit-learn refuses this variant: {describe(error)}")
            ]
        return None, [link.failed("train", Failure.of(error), "Could not train the estimator")]
    try:
        with guarded("convert"):
            model = (case.convert or convert)(case, estimator, rows)
    except Exception as error:
        if case.why_no_file and isinstance(error, RefusedError):
            return None, [_without_file(link, case.why_no_file)]
        return None, [link.failed("convert", Failure.of(error), "Could not convert the estimator")]

    export = export_of(suite, case, estimator, rows, model)
    checks = export.checks()
    if case.why_no_file and any(check.status == "fail" for check in checks):
        return None, [_without_file(link, case.why_no_file)]
    if case.fresh_rows is not None:
        try:
            with guarded("fresh rows"):
                fresh = case.fresh_rows(suite.seed)
                checks.append(confirmed(link, export.file.file, estimator, fresh))
        except Exception as error:
            checks.append(
                link.failed("run", Failure.of(error), "Could not run the model", "fresh-rows")
            )
    if case.graph is not None:
        if unmet := case.graph.unmet_by(model):
            checks.append(link.whole("fail", " ".join(unmet), "graph", cause="wrong"))
        else:
            checks.append(link.whole("pass", "The graph is as the case asserts.", "graph"))
    return with_rewritten(export.bundle(), suite), checks


def _without_file(link: Link, why: str) -> Check:
    message = f"`export` writes no file here. {why}"
    return link.whole("skipped", message, action="convert", failure="unsupported")


def export_of(
    suite: Suite, case: Case, estimator: Any, rows: Any, model: onnx.ModelProto
) -> Export:
    source, names = source_of(estimator), [output.name for output in model.graph.output]
    if case.methods is None:

        def answer() -> Any:
            return source.call(source.main_roles(case.options)[0].method, rows.copy())

        binding = source.bind_result(answer, model, {}) or source.bind(model, case.options)
    else:
        roles = {name: Role(case.methods[name]) for name in names if name in case.methods}
        lacking = [method for name, method in case.methods.items() if name not in names]
        binding = Binding(roles, [name for name in names if name not in roles], lacking)
    return Export(suite, case.id, source, rows, on_primary(suite, model), binding)


def explain_case(
    suite: Suite, packed: bytes | None, checks: Sequence[Check], seconds: float
) -> list[Check]:
    """Explain failures of the `export` stage. The estimator is trained again for that."""
    if shrunk.has(checks[0].case):  # whose findings already name the layer
        return list(checks)
    case = catalogue(tuple(suite.catalogues), suite.folder)[checks[0].case]
    if packed is None and (
        checks[0].action != "convert"
        or case.convert is with_repairs
        or case.family in (*LIBRARIES, "lowered")
    ):
        return list(checks)
    with guarded("train"):
        estimator, rows = case.train(suite.seed)
    if packed is None:
        return [
            explain_conversion(
                checks[0],
                Sklearn(estimator),
                rows,
                lambda step, given: convert_step(step.model, given, "step", {}, case.opset),
            )
        ]
    bundle = unpack(packed)
    export = export_of(suite, case, estimator, rows, onnx.load_from_string(bundle.model))
    return explain_export(export, bundle, checks, seconds)
