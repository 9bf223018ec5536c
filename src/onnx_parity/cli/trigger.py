"""`onnx-parity trigger`."""

import argparse

from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.report_files import requested_files
from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.results.report import Report
from onnx_parity.flows.ending import read_ending
from onnx_parity.flows.server import connected
from onnx_parity.flows.triggering import start, wait_for_end
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.planning.one_version import registered_name
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks.dispatch import cancel


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.wait and (flags := list(requested_files(arguments))):
        raise UsageError(f"--{flags[0]} needs --wait.")
    if arguments.model is not None:
        registered_name(arguments.model)
    code, report = _outcome(arguments)
    if report is not None:
        finish(report, arguments)
    return code


@replaces_old_reports
def _outcome(arguments: argparse.Namespace) -> tuple[int, Report | None]:
    with connected() as client:
        flow_run, page = start(
            client, arguments.suite, arguments.patterns, arguments.targets, arguments.model
        )
        print(f"Started the flow run {page or flow_run}", flush=True)
        if not arguments.wait:
            return 0, None
        try:
            state = wait_for_end(client, flow_run)
        except KeyboardInterrupt:
            cancel(client, flow_run, "`onnx-parity trigger` was interrupted.")
            raise
        code, run_id = read_ending(state, client.read_flow_run(flow_run).labels or {})

    message = printable(state.message or "")
    if run_id is None:
        error = UsageError if code == UsageError.exit_code else ParityError
        raise error(f"The flow run ended as {state.name}. {message}")
    try:
        return code, Store().get_outcome(run_id, as_summary=not requested_files(arguments))
    except ParityError:
        if requested_files(arguments):
            raise
    # The verdict comes from Prefect, so a CI job needs the store only for the details.
    print(message)
    return code, None
