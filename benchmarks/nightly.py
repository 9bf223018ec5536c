"""The nightly suite against a bare loop, and its added cost per check against the naive way.

Globs over case ids, as arguments, choose a part of the suite.
"""

import json
import os
import sys
import time
from pathlib import Path

from measuring import PRODUCT, measure, scratch, show

from onnx_parity.core.suites.loading import builtin_expectations
from onnx_parity.runs.store.objects import Store

HERE = Path(__file__).absolute().parent
_NAIVE_CHECKS = 200


def write_suite(name: str = "bench") -> str:
    """Leave out what a bare loop cannot do: the GPUs, and the conversions that never end."""
    symptoms = [s for entry in builtin_expectations() for s in entry.symptom]
    endless = [
        g.partition(":")[0] for s in symptoms if "timed out" in (s.error or "") for g in s.checks
    ]
    keys = f"cases = {json.dumps(sys.argv[1:] or ['*'])}\nexclude = {json.dumps(endless)}\n"
    keys += "timeout = 60\n"
    Path(f"{name}.toml").write_text(f"targets = ['ort-cpu-unoptimized', 'reference']\n{keys}")
    return f"{name}.toml"


def naive_seconds() -> float:
    """Return what one Prefect task and one MLflow run add to a check that does nothing."""
    os.environ["PREFECT_HOME"] = str(Path("naive").absolute())
    os.environ["PREFECT_LOGGING_LEVEL"] = os.environ["PREFECT_SERVER_LOGGING_LEVEL"] = "CRITICAL"
    os.environ["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "true"
    import mlflow
    from prefect import flow, task
    from prefect.server.api.server import SubprocessASGIServer

    mlflow.set_tracking_uri("sqlite:///naive.db")

    @task
    def check(number: int) -> None:
        with mlflow.start_run():
            mlflow.log_metrics({"error": number, "passed": 1})

    @flow
    def checks() -> float:
        check(0)  # which creates the database
        started = time.perf_counter()
        for number in range(_NAIVE_CHECKS):
            check(number)
        return (time.perf_counter() - started) / _NAIVE_CHECKS

    try:
        return checks()
    finally:
        SubprocessASGIServer().stop()  # before its folder goes


def main() -> None:
    suite = write_suite()
    measure([PRODUCT, "run", "-k", "StandardScaler"])  # creates the two databases, as on any night
    ours = measure([PRODUCT, "run", suite])
    bare = measure([sys.executable, HERE / "bare_loop.py", suite])
    report = Store().get_report(Store().find_run(None))
    compared = sum(check.rows is not None for check in report.checks)
    print(f"CPU time: {ours.cpu_seconds:.0f} s against {bare.cpu_seconds:.0f} s", flush=True)
    in_loop = int(Path("compared.txt").read_text())
    size = f"{len(report.cases):,} cases, {len(report.checks):,} checks, {compared:,} compared"
    times = f"{ours.seconds:.0f} s against {bare.seconds:.0f} s"
    assert compared == in_loop, f"the two did other work: {size}, {in_loop:,} in the loop; {times}"
    show("nightly", ours.seconds / bare.seconds, "<= 0.6", times, size)
    # Every core for the whole time, busy or not, is charged to the checks that compared values.
    cores = len(os.sched_getaffinity(0))
    added, naive = (ours.seconds * cores - bare.seconds) / compared, naive_seconds()
    costs = f"{added * 1e3:.2f} ms against {naive * 1e3:.0f} ms"
    show("added cost per check, cheaper by", naive / added, ">= 10", costs)


if __name__ == "__main__":
    with scratch():
        main()
