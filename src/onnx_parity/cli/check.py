"""`onnx-parity check`, which `export` shares."""

import argparse
import contextlib
import time
from dataclasses import replace
from pathlib import Path

from onnx_parity.cli.options import reading, suite_of
from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.report_files import keep_in
from onnx_parity.core.errors import ParityError
from onnx_parity.core.results.report import CaseRecord, Report
from onnx_parity.core.settings import home_path
from onnx_parity.core.suites.files import validated
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.core.suites.tools import Releases
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import jobs
from onnx_parity.runs.adhoc import as_report, complete
from onnx_parity.runs.plan import new_run_id, run_info
from onnx_parity.runs.publishing import publish_run
from onnx_parity.runs.store import Store, digest
from onnx_parity.runs.workers import started_for
from onnx_parity.verify.messages import Form


def execute(arguments: argparse.Namespace) -> int:
    report, _ = replaces_old_reports(checked)(arguments)
    return finish(report, arguments)


def checked(arguments: argparse.Namespace) -> tuple[Report, bytes | None]:
    """Return the report and, for `export`, the file that it is about."""
    is_export = arguments.command == "export"
    form: Form = "stock" if not is_export else "portable" if arguments.portable else "repaired"
    suite, started = suite_of(arguments), time.time()
    entry = OwnModel(
        name=Path(arguments.model.removeprefix("models:/").partition("@")[0]).stem or "model",
        estimator=arguments.model,
        onnx=None if is_export else arguments.onnx,
        data=arguments.data,
        trust=arguments.trust,
        plugins=arguments.plugins,
        requirements=validated(
            Releases, {"requirements": arguments.requirements}, "--with"
        ).requirements,
        columns=reading(arguments).columns,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
    )
    with started_for(entry, suite) as worker:
        examined = worker.call(
            jobs.own_model.examine_entry,
            suite,
            entry,
            str(Path.cwd()),
            form,
            step_seconds=suite.timeout,
        )
        checks = complete(worker, suite, examined.checks, examined.bundle)
        report = as_report(suite, checks, examined.notes, keep_in(home_path() / "reproductions"))
        report = replace(report, repairs=tuple(examined.repairs))
        if arguments.dump and examined.bundle:
            folder = Path(arguments.dump)
            worker.call(
                jobs.dump.dump_bundle, suite, folder, examined.bundle, step_seconds=suite.timeout
            )
        if arguments.log:
            report = _logged(worker, suite, report, examined.bundle, started)
    return report, examined.file


def _logged(
    worker: Worker, suite: Suite, report: Report, bundle: bytes | None, started: float
) -> Report:
    store, case = Store(), report.checks[0].case
    run = replace(
        run_info(new_run_id(), suite, [], started),
        narrowed=True,
        source="",
        seconds=round(time.time() - started, 2),
    )
    record = CaseRecord(case, case, digest(bundle) if bundle else None, showcase=True)
    store.put_report(run.id, replace(report, run=run, cases=(record,)))
    if bundle:  # after the report, so that `prune` never sees it unreferenced
        store.put_bundle(bundle)
    with contextlib.suppress(ParityError):  # `get_outcome` reports it as a problem
        worker.call(publish_run, run.id)
    return store.get_outcome(run.id)
