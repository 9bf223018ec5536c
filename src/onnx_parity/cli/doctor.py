"""`onnx-parity doctor`."""

import argparse
import os
import secrets
from collections.abc import Callable, Iterator

from rich.text import Text

from onnx_parity.cli.output import console
from onnx_parity.core.errors import ParityError, redact
from onnx_parity.core.settings import home, store_location
from onnx_parity.core.suites.loading import builtin_targets, load_suite
from onnx_parity.core.suites.names import EXTRAS
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.reporting.entries import printable
from onnx_parity.reporting.mlflow.trial import try_publishing
from onnx_parity.runs import job_names
from onnx_parity.runs.execution.devices import try_target
from onnx_parity.runs.publishing.unpublished import owed_runs
from onnx_parity.runs.store.deployed_suites import all_deployed
from onnx_parity.runs.store.objects import Store

Finding = tuple[str, bool | None, str]  # None: absent, and not needed on this machine
_MARKS = {True: ("ok", "green"), False: ("PROBLEM", "bold red"), None: ("absent", "dim")}


def execute(arguments: argparse.Namespace) -> int:
    out, healthy = console(), True
    for part, test in {
        "converter": _converter,
        "store": _store,
        "MLflow": _mlflow,
        "unpublished runs": _owed,
        "Prefect": _prefect,
        "targets": _targets,
    }.items():
        for name, state, text in _findings(part, test):
            healthy &= state is not False
            word, style = _MARKS[state]
            line = Text.assemble((word.ljust(9), style), printable(f"{name}: {redact(text)}"))
            out.print(line, soft_wrap=True)
    return 0 if healthy else 1


def _findings(part: str, examine: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from examine()
    except ParityError as error:
        yield part, False, str(error)


def _converter() -> Iterator[Finding]:
    with native_worker() as worker:
        cases = worker.call(job_names.catalogue.list_cases, load_suite("smoke"))
    yield "converter", True, f"skl2onnx loads, and the catalogue has {len(cases):,} cases for it"


def _store() -> Iterator[Finding]:
    yield "home", True, str(home())
    store = Store()
    store.put_note("doctor", "trial", secrets.token_hex())
    store.get_note("doctor", "trial")
    store.note_names("doctor")
    yield "store", True, f"{store_location()} can be written, read and listed"


def _mlflow() -> Iterator[Finding]:
    with Worker() as worker:
        yield "MLflow", True, worker.call(try_publishing, step_seconds=120)


def _owed() -> Iterator[Finding]:
    for run in owed_runs(Store()):
        fix = f"The next run will publish it, and so does `onnx-parity publish {run}`."
        yield f"run {run}", False, f"It is not in MLflow. {fix}"


def _prefect() -> Iterator[Finding]:
    if not os.environ.get("PREFECT_API_URL"):
        yield "Prefect", None, "PREFECT_API_URL is not set, so runs use a temporary server"
        return
    from onnx_parity.flows import health
    from onnx_parity.flows.server import connected

    with connected() as client:
        yield "Prefect", True, os.environ["PREFECT_API_URL"]
        yield from health.examine(client)
    names = ", ".join(all_deployed(Store()))
    fix = "The store has none. Run `onnx-parity deploy` with this ONNX_PARITY_STORE."
    yield "deployed suites", bool(names), names or fix


def _targets() -> Iterator[Finding]:
    with native_worker() as worker:
        for name, spec in builtin_targets().items():
            trial = try_target(worker, spec)
            is_optional = (spec.on_device or spec.engine in EXTRAS) and not trial.crashed
            state = True if trial.device else None if is_optional else False
            yield f"target {name}", state, trial.device or str(trial.problem)
