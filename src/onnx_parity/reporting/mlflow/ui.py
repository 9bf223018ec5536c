"""Serves MLflow's UI on the embedded database."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request

from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.tracking import HOST, USUAL_PORT, artifact_root, connect_or_explain
from onnx_parity.engines.processes.child import notify
from onnx_parity.reporting.mlflow import charts

_START_SECONDS = 120


def serve(port: int | None) -> None:
    """Send the link to the runs as an event, then serve until stopped."""
    connection = connect_or_explain()
    series = charts.newest_series(connection)
    if not charts.exist(connection, series):
        charts.provision(connection, series, {})
    if connection.is_server:
        notify((connection.link(), charts.link(connection, series), False))
        return
    port = _free_port(port)
    base = f"http://{HOST}:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += [
        "--workers",
        "1",
        "--no-serve-artifacts",
        "--default-artifact-root",
        artifact_root(),
    ]
    # The URI can hold a password, so it stays off the command line. Job execution takes 2 GB.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": connection.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    server = subprocess.Popen(command, env=os.environ | settings)
    deadline = time.monotonic() + _START_SECONDS
    while not _responds(f"{base}/health"):
        if server.poll() is not None or time.monotonic() > deadline:
            raise ParityError("MLflow's server did not start.")
        time.sleep(0.2)
    notify((connection.link(base), charts.link(connection, series, base), True))
    server.wait()
    raise ParityError("MLflow's server stopped.")


def _free_port(wanted: int | None) -> int:
    for port in [USUAL_PORT, 0] if wanted is None else [wanted]:
        with (
            contextlib.suppress(OSError, OverflowError),
            socket.create_server((HOST, port)) as probe,
        ):
            return int(probe.getsockname()[1])
    raise UsageError(f"Cannot listen on port {wanted}. Choose another with --port.")


def _responds(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(url, timeout=2):
        return True
    return False
