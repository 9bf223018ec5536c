"""`onnx-parity check`, which `export` shares."""

import argparse
import contextlib
import os
import re
import time
from dataclasses import replace
from pathlib import Path

from onnx_parity.cli.options import destinations, reading, stated_outputs, suite_of
from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.progress import Progress, showing_progress
from onnx_parity.cli.report_files import keep_in
from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.plugins import names_a_model
from onnx_parity.core.results.report import CaseRecord, Report, RunInfo
from onnx_parity.core.settings import home_path
from onnx_parity.core.suites.files import validated
from onnx_parity.core.suites.names import REGISTRY
from onnx_parity.core.suites.schema import OwnModel
from onnx_parity.core.suites.tools import Releases
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.inputs.locations import is_mlflow_uri, is_model_folder
from onnx_parity.jobs.messages import Examined, Form
from onnx_parity.runs import job_names
from onnx_parity.runs.adhoc import as_report, complete
from onnx_parity.runs.exported_file import with_files_written
from onnx_parity.runs.planning.pinned_versions import Pinned, pinned
from onnx_parity.runs.planning.plan import new_run_id, run_info
from onnx_parity.runs.publishing.publish import publish_run
from onnx_parity.runs.publishing.unpublished import publish_owed_about
from onnx_parity.runs.store.objects import Store, digest
from onnx_parity.runs.workers import started_for
from onnx_parity.verify.served import stale_check


def execute(arguments: argparse.Namespace) -> int:
    return finish(replaces_old_reports(checked)(arguments), arguments)


def checked(arguments: argparse.Namespace) -> Report:
    """Check the model. For `export`, then write the file, and only after that register it."""
    with showing_progress() as progress:
        return _checked(arguments, progress)


def _checked(arguments: argparse.Namespace, progress: Progress) -> Report:
    is_export = arguments.command == "export"
    form: Form = "stock" if not is_export else "portable" if arguments.portable else "repaired"
    suite, started, run_id = suite_of(arguments), time.time(), new_run_id()
    register_as = arguments.register if is_export else None
    is_logged = arguments.log or register_as is not None
    needs = {"keeps_bundles": is_logged or bool(arguments.dump)}
    suite = suite.model_copy(update=needs | {"with_serving": is_export and bool(arguments.serving)})
    is_mlflows = is_mlflow_uri(arguments.model) or is_model_folder(Path(arguments.model))
    if arguments.data is None and not (is_mlflows or names_a_model(arguments.model)):
        raise UsageError("--data is required. Give rows like those that the model was fitted on.")
    entry = OwnModel(
        name=_name(arguments.model),
        estimator=arguments.model,
        onnx=None if is_export else arguments.onnx,
        data=arguments.data,
        outputs={} if is_export else stated_outputs(arguments.outputs),
        repairs=is_export,
        with_std=is_export and arguments.with_std,
        trust=arguments.trust,
        plugins=arguments.plugins,
        requirements=validated(
            Releases, {"requirements": arguments.requirements}, "--with"
        ).requirements,
        columns=reading(arguments).columns,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        data_key=arguments.data_key,
    )
    if entry.is_pattern:
        raise UsageError(f"{entry.estimator} stands for several models. Put it in a suite file.")
    entry = (found := pinned(entry, "")).model
    suite = suite.model_copy(update={"logged": {entry.case: found.logged} if found.logged else {}})
    progress.say("Setting up the releases that the model needs")
    with started_for(entry, suite) as worker:
        progress.say("Starting", worker.phase)
        examined = worker.call(
            job_names.model_files.examine_entry,
            suite,
            entry,
            str(Path.cwd()),
            form,
            step_seconds=suite.timeout,
        )
        progress.say("Checking other targets and reserializers")
        checks = complete(worker, suite, examined.checks, examined.bundle)
        checks = [*stale_check(entry.case, found.stale), *checks]
        report = as_report(suite, checks, examined.notes, keep_in(home_path() / "reproductions"))
        report = replace(report, repairs=tuple(examined.repairs))
        if arguments.dump and examined.bundle:
            folder = Path(arguments.dump)
            worker.call(
                job_names.dump.dump_bundle,
                suite,
                folder,
                examined.bundle,
                step_seconds=suite.timeout,
            )
        if is_logged:
            progress.say("Logging to MLflow")
            run = run_info(run_id, suite, [], started)
            report = _logged(worker, run, report, examined.bundle, found)
        if is_export:
            report = with_files_written(report, examined, *destinations(arguments))
        if register_as is not None:
            report = _registered(worker, register_as, report, examined, entry.estimator)
    return report


def _name(model: str) -> str:
    if model.startswith(REGISTRY):
        return re.split("[@/]", model.removeprefix(REGISTRY))[0] or "model"
    if names_a_model(model):
        place, _, name = model.rpartition(":")
        return f"{Path(place).name.removesuffix('.py')}.{name}"
    return Path(model).stem or "model"


def _registered(
    worker: Worker, name: str, report: Report, examined: Examined, model: str
) -> Report:
    if report.verdict != "pass" or examined.bundle is None:
        return replace(report, notes=(f"Nothing was registered as {name}.", *report.notes))
    facts = (name, examined.bundle, report, model, examined.served_method)
    uri = worker.call(job_names.registering.register, *facts)
    note = f"Registered it as {uri}."
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        note += f" To load it, set MLFLOW_TRACKING_URI to sqlite:///{home_path() / 'mlflow.db'}"
    return replace(report, notes=(note, *report.notes))


def _logged(
    worker: Worker, run: RunInfo, report: Report, bundle: bytes | None, found: Pinned
) -> Report:
    store, case = Store(), report.checks[0].case
    run = replace(run, narrowed=True, source="", seconds=round(time.time() - run.started, 2))
    address = digest(bundle) if bundle else None
    record = found.tagged_by(CaseRecord(case, case, address, showcase=True))
    store.put_report(run.id, replace(report, run=run, cases=(record,)))
    if bundle:  # after the report, so that `prune` never sees it unreferenced
        store.put_bundle(bundle)
    with contextlib.suppress(ParityError):  # `get_outcome` reports it as a problem
        if record.registered:
            worker.call(publish_owed_about, record.registered)
        worker.call(publish_run, run.id)
    return store.get_outcome(run.id)
