"""`onnx-parity trigger`."""

import argparse
import contextlib

from onnx_parity.cli.output import finish
from onnx_parity.cli.writing import asked_for, check_writable, write_reports
from onnx_parity.errors import ParityError, UsageError
from onnx_parity.flows.ending import read_ending
from onnx_parity.flows.server import connected
from onnx_parity.flows.triggering import start, wait_for_end
from onnx_parity.reports.terminal import printable
from onnx_parity.results.report import Report
from onnx_parity.storage.store import Store
from onnx_parity.tasks.dispatch import cancel


def execute(arguments: argparse.Namespace) -> int:
    for flag in asked_for(arguments) if not arguments.wait else ():
        raise UsageError(f"--{flag} needs --wait.")
    check_writable(arguments)
    with connected() as client:
        flow_run, page = start(client, arguments.suite, arguments.patterns, arguments.targets)
        print(f"Started the flow run {page or flow_run}", flush=True)
        if not arguments.wait:
            return 0
        write_reports(arguments, Report((), problems=("The run gave no report.",)))
        try:
            state = wait_for_end(client, flow_run)
        except KeyboardInterrupt:
            cancel(client, flow_run, "`onnx-parity trigger` was interrupted.")
            raise

    code, run_id = read_ending(state)
    message = printable(state.message or "")
    if run_id is None:
        error = UsageError if code == UsageError.exit_code else ParityError
        raise error(f"The flow run ended as {state.name}. {message}")
    # The verdict comes from Prefect, so a CI job needs the store only for the details.
    with contextlib.suppress(*(() if asked_for(arguments) else (ParityError,))):
        finish(Store().get_outcome(run_id), arguments)
        return code
    print(message)
    return code
