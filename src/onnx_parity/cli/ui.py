"""`onnx-parity ui`."""

import argparse
import contextlib

from onnx_parity.errors import ParityError, UsageError
from onnx_parity.isolation.worker import Worker
from onnx_parity.settings import home


def execute(arguments: argparse.Namespace) -> int:
    def announce(event: tuple[str, bool]) -> None:
        link, is_ours = event
        print(
            f"The runs are at {link}" + ("\nPress Ctrl-C to stop." if is_ours else ""), flush=True
        )

    log = home("logs") / "ui.log"
    with contextlib.suppress(KeyboardInterrupt), Worker(log=log) as server:
        try:
            server.call("onnx_parity.tracking.ui:serve", arguments.port, on_event=announce)
        except UsageError:
            raise
        except ParityError as error:
            raise ParityError(f"{error} The log is {log}") from error
    return 0
