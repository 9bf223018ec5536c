"""Real services as plain processes on loopback. Each keeps its data and its log in one folder."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from onnx_parity.core.settings import QUIET_DEFAULTS

HOST = "127.0.0.1"
_START_SECONDS = 180


class ServiceError(Exception):
    pass


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


class Service:
    """A process that can be stopped and started again, with the same ports and data."""

    def __init__(
        self,
        folder: Path,
        command: Sequence[str],
        is_ready: Callable[[], bool],
        settings: Mapping[str, str] | None = None,
        client_settings: Mapping[str, str] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.log = folder / "service.log"
        self.log_start = 0
        self.client_settings = dict(client_settings or {})  # how programs reach it
        self.process: subprocess.Popen[bytes] | None = None
        self._command = command
        self._is_ready = is_ready
        self._settings = {**QUIET_DEFAULTS, **os.environ, **(settings or {})}

    def start(self) -> Self:
        with self.log.open("ab") as log:
            self.log_start = log.tell()
            self.process = subprocess.Popen(
                self._command,
                cwd=self.folder,
                env=self._settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    @property
    def is_alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def wait_until_ready(self) -> Self:
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            if not self.is_alive or time.monotonic() > deadline:
                self.stop()
                said = self.log.read_text(errors="replace")[-1500:]
                raise ServiceError(f"{self.folder.name} did not start. {self.log} ends:\n{said}")
            time.sleep(0.25)
        return self

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        if self.process is None:
            return
        self.process.send_signal(how)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None

    def __enter__(self) -> Self:
        try:
            return self.start().wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_: object) -> None:
        self.stop()


def write_private(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(text)


def seaweedfs(folder: Path, bucket: str, key: str, secret: str, port: int | None = None) -> Service:
    """Only the S3 port asks for credentials, so no other may ever leave loopback."""
    parts = ("s3", "master", "volume", "filer")
    ports = iter(free_ports(2 * len(parts)))
    port = port or next(ports)
    identity = {
        "name": "onnx-parity",
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    write_private(folder / "s3.json", json.dumps({"identities": [identity]}))
    command = ["weed", "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    command += ["-volume.preStopSeconds=0", "-filer", "-s3", "-s3.port.iceberg=0"]
    command += [f"-s3.config={folder / 's3.json'}", f"-s3.port={port}"]
    command += [f"-{part}.port={next(ports)}" for part in parts[1:]]
    command += [f"-{part}.port.grpc={next(ports)}" for part in parts]
    endpoint = f"http://{HOST}:{port}"

    def takes_writes() -> bool:
        import boto3
        from botocore.config import Config

        config = Config(retries={"total_max_attempts": 1}, connect_timeout=2, read_timeout=5)
        client = boto3.Session(key, secret, region_name="us-east-1").client(
            "s3", endpoint_url=endpoint, config=config
        )
        with contextlib.suppress(Exception):
            client.create_bucket(Bucket=bucket)
        with contextlib.suppress(Exception):
            client.put_object(Bucket=bucket, Key="ready", Body=b"x" * 4096)
            client.delete_object(Bucket=bucket, Key="ready")
            return True
        return False

    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    return Service(folder, command, lambda: answers(endpoint) and takes_writes(), None, settings)


def prefect_server(
    folder: Path,
    port: int | None = None,
    database: str | None = None,
    auth: str | None = None,
    *,
    api_only: bool = False,
) -> Service:
    """`api_only` leaves out the UI, the scheduler and the other loops, which only a fleet needs."""
    api = f"http://{HOST}:{(port := port or free_ports(1)[0])}/api"
    settings = {"PREFECT_HOME": str(folder), "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui")}
    client = {"PREFECT_API_URL": api}
    if database:
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database
    if auth:
        settings["PREFECT_SERVER_API_AUTH_STRING"] = client["PREFECT_API_AUTH_STRING"] = auth
    command = [sys.executable, "-m", "prefect", "server", "start"]
    command += ["--host", HOST, "--port", str(port), *["--no-ui", "--no-services"] * api_only]
    return Service(folder, command, lambda: answers(f"{api}/health"), settings | client, client)


def postgres_folder() -> Path | None:
    """Find PostgreSQL's programs on PATH, or where Debian keeps them."""
    found: list[str | Path] = [
        *filter(None, [shutil.which("initdb")]),
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
    ]
    return Path(found[0]).resolve().parent if found else None


def postgres(folder: Path, password: str, databases: Sequence[str], port: int) -> Service:
    programs, data = postgres_folder(), folder / "data"
    if programs is None:
        raise ServiceError("PostgreSQL is not installed: initdb is not on PATH.")
    # PostgreSQL refuses to run as root. In a user namespace it is not, and keeps its files.
    as_user = (
        ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    )
    if not (data / "PG_VERSION").exists():
        write_private(folder / "password", password)
        create = [*as_user, str(programs / "initdb"), "-D", str(data), "-U", "parity", "-E", "UTF8"]
        create += ["--auth=scram-sha-256", f"--pwfile={folder / 'password'}", "--no-sync"]
        if (done := subprocess.run(create, capture_output=True, text=True, check=False)).returncode:
            raise ServiceError(f"initdb failed: {done.stderr}")

    def has_databases() -> bool:
        import psycopg2

        with contextlib.suppress(psycopg2.OperationalError):
            link = psycopg2.connect(
                host=HOST, port=port, user="parity", password=password, dbname="postgres"
            )
            link.autocommit = True
            with contextlib.closing(link):
                for name in databases:
                    with contextlib.suppress(psycopg2.errors.DuplicateDatabase):
                        link.cursor().execute(f'CREATE DATABASE "{name}"')
            return True
        return False

    command = [
        *as_user,
        str(programs / "postgres"),
        "-D",
        str(data),
        "-h",
        HOST,
        "-p",
        str(port),
        "-k",
        "",
    ]
    return Service(folder, command, has_databases)


def mlflow_server(
    folder: Path, port: int, database: str, bucket: str, s3: Mapping[str, str], *flags: str
) -> Service:
    address = f"http://{HOST}:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--artifacts-destination", f"s3://{bucket}/mlflow", *flags]
    settings = {"MLFLOW_BACKEND_STORE_URI": database, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    client = {"MLFLOW_TRACKING_URI": address}
    return Service(
        folder, command, lambda: answers(f"{address}/health"), {**s3, **settings}, client
    )


def older_mlflow_server(folder: Path, environment: Path) -> Service:
    """Run the MLflow of another virtual environment, with its data in `folder`."""
    address = f"http://{HOST}:{(port := free_ports(1)[0])}"
    command = [str(environment / "bin" / "mlflow"), "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    path = {"PATH": os.pathsep.join([str(environment / "bin"), *os.get_exec_path()])}
    client = {"MLFLOW_TRACKING_URI": address}
    return Service(folder, command, lambda: answers(f"{address}/health"), path, client)


def worker(folder: Path, pool: str, settings: Mapping[str, str]) -> Service:
    """It has a home of its own: workers share nothing but the services."""
    own = {
        "ONNX_PARITY_HOME": str(folder),
        "PREFECT_HOME": str(folder / "prefect"),
        "PYTHONUNBUFFERED": "1",
    }
    command = [sys.executable, "-m", "onnx_parity", "worker", "--pool", pool]

    def has_started() -> bool:
        return b"started!" in service.log.read_bytes()[service.log_start :]

    service = Service(folder, command, has_started, {**settings, **own})
    return service


def software_gpu() -> dict[str, str] | None:
    """Return the settings that run WebGPU on Mesa's lavapipe, if one is installed near PATH."""
    for programs in os.get_exec_path():
        for driver in Path(programs).parent.glob("share/vulkan/icd.d/lvp_icd*.json"):
            return {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1", "VK_ICD_FILENAMES": str(driver)}
    return None
