"""Runs the flow from this machine, on Prefect's temporary server unless one is configured.

The command line calls this in a process of its own, whose output goes to a log file.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from filelock import FileLock

from onnx_parity.core.settings import home
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.child import notify
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.runs.planning.pinned_versions import with_versions
from onnx_parity.runs.planning.selection import select_cases
from onnx_parity.runs.store.objects import Store


def run_here(run_id: str, suite: Suite, patterns: list[str]) -> None:
    """Leave the run's report in the store, or raise."""
    with POOL:
        address = Store().put_suite(suite.model_dump())
        # Before the server's thread: MLflow's use of SQLAlchemy breaks while Prefect's is imported.
        pinned = with_versions(suite)[0]
        # Select the cases while the server starts, so that a typo is reported without waiting.
        is_configured = os.environ.get("PREFECT_API_URL")
        server = _in_background(_ping_server if is_configured else _start_temporary_server)
        select_cases(pinned, patterns)
        notify(("phase", "Starting Prefect"))
        server.result()

        from onnx_parity.flows.parity import parity

        state = parity(run_id, address, patterns, return_state=True)
    error = getattr(state.data, "result", state.data)
    if isinstance(error, BaseException):
        raise error


def _in_background(work: Callable[[], None]) -> Future[None]:
    """Run `work` in a daemon thread, which unlike an executor's does not delay exit."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _start_temporary_server() -> None:
    folder = home("prefect")
    defaults = {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_UI_URL": "http://127.0.0.1:4200",  # where `prefect server start` shows this home
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    with FileLock(folder / "start.lock"):  # two servers that migrate one database collide
        _discard_half_made_database(folder)
        _ping_server()
        (folder / "creating").unlink(missing_ok=True)


def _discard_half_made_database(folder: Path) -> None:
    """Delete a database whose creation was interrupted, since it can never be migrated."""
    if (folder / "creating").exists() or not (folder / "prefect.db").exists():
        (folder / "creating").touch()
        for leftover in (*folder.glob("prefect.db*"), *folder.glob("memo_store.toml")):
            leftover.unlink()


def _ping_server() -> None:
    from onnx_parity.flows.server import connected  # Prefect reads its settings on import

    with connected(temporary=True):
        pass
