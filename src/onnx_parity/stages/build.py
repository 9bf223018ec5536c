"""The job that builds one case: train, convert, check the export, reserialize, pack."""

from onnx_parity.cases.catalogue import catalogue
from onnx_parity.cases.conversion import convert
from onnx_parity.errors import describe
from onnx_parity.isolation.child import NativeFaultError, guarded
from onnx_parity.oracles.binding import bind, main_roles
from onnx_parity.oracles.methods import call
from onnx_parity.results.check import Check, Link, Status
from onnx_parity.results.report import CaseRecord
from onnx_parity.stages.export import Export, check_export
from onnx_parity.stages.forms import with_forms
from onnx_parity.storage.bundle import Bundle, pack
from onnx_parity.suites.schema import Suite


def list_cases(suite: Suite) -> list[CaseRecord]:
    cases = catalogue(tuple(suite.catalogues), suite.folder).values()
    return [CaseRecord(case.id, case.family, showcase=case.showcase) for case in cases]


def build_case(suite: Suite, case_id: str) -> tuple[bytes | None, list[Check]]:
    bundle, checks = built(suite, case_id)
    return pack(bundle) if bundle else None, checks


def built(suite: Suite, case_id: str) -> tuple[Bundle | None, list[Check]]:
    """Return the bundle, unless there is no model, and the checks of the `export` stage."""
    case = catalogue(tuple(suite.catalogues), suite.folder).get(case_id)
    link = Link(case_id, "export")
    if case is None:  # on the installed side of an upgrade that brings it
        status: Status = "skipped" if suite.against_installed else "missing"
        return None, [link.whole(status, "The releases of this worker have no such case.")]
    if case.estimator is None:
        message = "skl2onnx converts this estimator, but the catalogue has no case for it."
        return None, [link.whole("missing", message)]
    try:
        with guarded("train"):
            estimator, rows = case.train(suite.seed)
            if case.derived:
                for role in main_roles(estimator, case.options):
                    call(role.method, estimator, rows.copy())
    except Exception as error:
        if case.derived and not isinstance(error, NativeFaultError):
            return None, [
                link.whole("skipped", f"scikit-learn refuses this variant: {describe(error)}")
            ]
        return None, [link.whole("error", f"Could not train the estimator: {describe(error)}")]
    try:
        with guarded("convert"):
            model = (case.convert or convert)(case, estimator, rows)
    except Exception as error:
        return None, [link.whole("error", f"Could not convert the estimator: {describe(error)}")]

    export = Export(
        case.id, estimator, rows, model, bind(estimator, model, case.options, case.methods)
    )
    bundle, checks = check_export(export, suite)
    if case.graph is not None:
        if unmet := case.graph.unmet_by(model):
            checks.append(link.whole("fail", " ".join(unmet), "graph", cause="wrong"))
        else:
            checks.append(link.whole("pass", "The graph is as the case asserts.", "graph"))
    return with_forms(bundle, suite), checks
