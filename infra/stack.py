"""Starts the stack of compose.yaml as plain processes on loopback, and runs until Ctrl-C.

Its data, secrets and ports stay in FOLDER, so it can be started again.
"""

import argparse
import contextlib
import json
import secrets
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any, Self

import services
from services import Service, ServiceError

BUCKET = "onnx-parity"


class Stack:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.absolute()
        kept = self._secrets_and_ports()
        ports, password = kept["ports"], kept["database_password"]
        database = f"parity:{password}@{services.HOST}:{ports[0]}"
        self.database = services.postgres(
            folder / "postgres", password, ["prefect", "mlflow"], ports[0]
        )
        self.s3 = services.seaweedfs(
            folder / "s3", BUCKET, "onnx-parity-key", kept["s3_secret"], ports[1]
        )
        self.prefect = services.prefect_server(
            folder / "prefect",
            ports[2],
            f"postgresql+asyncpg://{database}/prefect",
            f"admin:{kept['prefect_password']}",
        )
        self.mlflow = services.mlflow_server(
            folder / "mlflow",
            ports[3],
            f"postgresql+psycopg2://{database}/mlflow",
            BUCKET,
            self.s3.client_settings,
        )
        self.settings = {
            "ONNX_PARITY_STORE": f"s3://{BUCKET}/store",
            **self.s3.client_settings,
            **self.prefect.client_settings,
            **self.mlflow.client_settings,
        }
        self.running: list[Service] = []

    def _secrets_and_ports(self) -> Any:
        path = self.folder / "stack.json"
        if not path.exists():
            made = {
                name: secrets.token_hex(16)
                for name in ("database_password", "s3_secret", "prefect_password")
            }
            services.write_private(path, json.dumps({**made, "ports": services.free_ports(4)}))
        return json.loads(path.read_text())

    def start(self, *group: Service) -> None:
        for service in group:
            self.running.append(service.start())
        for service in group:
            service.wait_until_ready()

    def worker(self, pool: str, name: str | None = None, **settings: str) -> Service:
        return services.worker(
            self.folder / (name or f"{pool}-worker"), pool, self.settings | settings
        )

    def __enter__(self) -> Self:
        try:
            self.start(self.database, self.s3)
            self.start(self.prefect, self.mlflow)
        except BaseException:
            self.__exit__()
            raise
        exports = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in self.settings.items())
        services.write_private(self.folder / "env.sh", exports)
        return self

    def __exit__(self, *_: object) -> None:
        while self.running:
            self.running.pop().stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--gpu", choices=["hardware", "software"], help="start a GPU worker too")
    arguments = parser.parse_args()
    if not shutil.which("weed"):
        raise ServiceError("SeaweedFS is not installed: weed is not on PATH. See docs/fleet.md.")
    gpu = services.software_gpu() if arguments.gpu == "software" else {}
    if gpu is None:
        raise ServiceError("Mesa's lavapipe was not found. See docs/gpu.md.")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Stack(arguments.folder) as stack:
        stack.start(stack.worker("cpu"), *([stack.worker("gpu", **gpu)] if arguments.gpu else []))
        print(f"Prefect: {stack.settings['PREFECT_API_URL'].removesuffix('/api')}")
        print(f"MLflow:  {stack.settings['MLFLOW_TRACKING_URI']}")
        print(
            f"The stack is up. In another terminal: . {shlex.quote(str(stack.folder / 'env.sh'))}",
            flush=True,
        )
        while all(service.is_alive for service in stack.running):
            time.sleep(1)
        ended = next(service for service in stack.running if not service.is_alive)
        raise ServiceError(f"{ended.folder.name} stopped. See {ended.log}")


if __name__ == "__main__":
    try:
        main()
    except ServiceError as error:
        sys.exit(str(error))
