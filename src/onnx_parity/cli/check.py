"""`onnx-parity check`."""

import argparse
import contextlib
import time
from dataclasses import asdict, replace
from pathlib import Path

from onnx_parity.cli.options import reading, suite_of
from onnx_parity.cli.output import check_writable, finish, unless_finished
from onnx_parity.errors import ParityError
from onnx_parity.isolation.pool import native_worker
from onnx_parity.isolation.worker import Worker
from onnx_parity.own.checking import complete
from onnx_parity.pipeline.plan import new_run_id, run_info
from onnx_parity.results.report import CaseRecord, Report
from onnx_parity.storage.store import Store
from onnx_parity.suites.schema import OwnModel, Suite


def execute(arguments: argparse.Namespace) -> int:
    suite, started = suite_of(arguments), time.time()
    check_writable(arguments.json)
    entry = OwnModel(
        name=Path(arguments.model.removeprefix("models:/").partition("@")[0]).stem or "model",
        estimator=arguments.model,
        onnx=arguments.onnx,
        data=arguments.data,
        trust=arguments.trust,
        plugins=arguments.plugins,
        **asdict(reading(arguments)),
    )
    suite = suite.model_copy(update={"folder": str(Path.cwd())})
    with unless_finished(arguments.json), native_worker() as worker:
        job = "onnx_parity.own.jobs:examine_entry"
        examined = worker.call(job, suite, entry, step_seconds=suite.timeout)
        report = complete(worker, suite, examined.checks, examined.bundle, examined.notes)
        if arguments.dump and examined.bundle:
            job, folder = "onnx_parity.stages.dumping:dump_bundle", Path(arguments.dump)
            worker.call(job, suite, folder, examined.bundle, step_seconds=suite.timeout)
        if arguments.log:
            report = _logged(worker, suite, report, examined.bundle, started)
    return finish(report, arguments.json)


def _logged(
    worker: Worker, suite: Suite, report: Report, bundle: bytes | None, started: float
) -> Report:
    store, case = Store(), report.checks[0].case
    run = replace(
        run_info(new_run_id(), suite, [], started), seconds=round(time.time() - started, 2)
    )
    record = CaseRecord(case, case, store.put_bundle(bundle) if bundle else None, showcase=True)
    store.put_report(run.id, replace(report, run=run, cases=(record,)))
    with contextlib.suppress(ParityError):  # the outcome has it as a problem
        worker.call("onnx_parity.tracking.publishing:publish_run", run.id)
    return store.get_outcome(run.id)
