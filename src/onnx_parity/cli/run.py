"""`onnx-parity run`."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from onnx_parity.cli.output import console, finish, replaces_old_reports
from onnx_parity.cli.report_files import requested_files
from onnx_parity.core.errors import ParityError, StoreError, UsageError
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import home
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.flows.local import run_here
from onnx_parity.runs import job_names
from onnx_parity.runs.history.nights import night_of
from onnx_parity.runs.planning.plan import new_run_id
from onnx_parity.runs.publishing.webhook import webhook
from onnx_parity.runs.store.objects import Store

_GRACE_SECONDS = 15  # after Ctrl-C, for the flow to close its Prefect and MLflow runs


def execute(arguments: argparse.Namespace) -> int:
    return finish(_report(arguments), arguments)


@replaces_old_reports
def _report(arguments: argparse.Namespace) -> Report:
    suite = load_suite(
        arguments.suite,
        targets=arguments.targets,
        reserializers=arguments.reserializers,
        strict=arguments.strict,
    )
    webhook()  # validate the address now, not when the first alert is sent
    store, run_id = Store(), new_run_id()
    for run in filter(None, (arguments.baseline, *suite.replay.runs)):
        if not store.has_record(store.find_run(run), "report"):
            raise UsageError(f"Run {run} has no report. Name one that has finished.")
    suite = suite.model_copy(update={"baseline_run": arguments.baseline})
    if arguments.baseline:
        _require_comparable(
            store.get_summary(arguments.baseline), suite.narrowed or bool(arguments.patterns)
        )
    log = home("logs") / f"{run_id}.log"
    with Worker(log=log) as flow_process, _progress() as on_event:
        try:
            flow_process.call(run_here, run_id, suite, arguments.patterns, on_event=on_event)
        except (UsageError, StoreError):
            raise
        except ParityError as error:
            raise ParityError(f"The run did not finish. {error} The log is {log}") from error
        finally:
            flow_process.close(_GRACE_SECONDS)
    report = store.get_outcome(run_id, as_summary=not requested_files(arguments))
    with native_worker() as worker:
        for bundle in (case.bundle for case in report.cases if arguments.dump and case.bundle):
            data = store.get_bundle(bundle)
            worker.call(
                job_names.dump.dump_bundle,
                suite,
                Path(arguments.dump),
                data,
                step_seconds=suite.timeout,
            )
    return report


def _require_comparable(baseline: Report, is_narrowed: bool) -> None:
    """Raise if the baseline is partial: checks that it lacks could never be reported as lost."""
    night = night_of(baseline)
    if not night.complete or (night.narrowed and not is_narrowed):
        why = "checked only a part of its suite" if night.complete else "is incomplete"
        raise UsageError(f"Run {night.run} {why}, so it cannot be the baseline. Name another.")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[Any], None]]:
    screen = console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    if not screen.is_terminal:
        yield lambda event: None
        return
    with Progress(*columns, console=screen, transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("Choosing cases", total=None)

        def on_event(event: tuple[str, Any]) -> None:
            kind, value = event
            if kind == "phase":
                progress.update(bar, description=value)
            elif kind == "total":
                progress.update(bar, description="Checking", total=value + 1)  # and publishing
            else:
                progress.advance(bar, value)

        yield on_event
