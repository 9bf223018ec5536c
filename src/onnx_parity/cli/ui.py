"""`onnx-parity ui`."""

import argparse
import contextlib

from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.settings import home
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.reporting.mlflow.ui import serve


def execute(arguments: argparse.Namespace) -> int:
    def announce(event: tuple[str, str, bool]) -> None:
        runs, charts, is_ours = event
        print(f"The runs are at {runs}\nThe charts are at {charts}", flush=True)
        if is_ours:
            print("Press Ctrl-C to stop.", flush=True)

    log = home("logs") / "ui.log"
    with contextlib.suppress(KeyboardInterrupt), Worker(log=log) as server:
        try:
            server.call(serve, arguments.port, on_event=announce)
        except UsageError:
            raise
        except ParityError as error:
            raise ParityError(f"{error} The log is {log}") from error
    return 0
