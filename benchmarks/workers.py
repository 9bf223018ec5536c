"""The nightly suite on a fleet of one CPU worker, and of two, each held to a core of its own.

It needs the programs of `make stack`. The servers and the parent flow share those cores.
Globs over case ids, as arguments, choose a part of the suite.
"""

import contextlib
import os
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1] / "infra"))

import psutil
from measuring import PRODUCT, measure, scratch, show
from nightly import write_suite
from stack import Stack

from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.store.objects import Store


def _show_parts(seconds: float) -> None:
    report = Store().get_report(Store().find_run(None))
    assert report.run is not None
    work = sum(case.build_seconds + case.run_seconds for case in report.cases)
    shards = len(load_plan(report.run.id).shards)
    parts = f"{report.run.seconds:.0f} s from plan to verdict; {work:.0f} s in {shards} shards"
    print(f"{seconds:.0f} s in all; {parts}", flush=True)


def _cpu_seconds(stack: Stack) -> Counter[str]:
    """Return what each service has used so far, with its children, living or ended."""
    used: Counter[str] = Counter()
    for service in stack.running:
        assert service.process is not None
        process = psutil.Process(service.process.pid)
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                used[service.folder.name] += round(sum(member.cpu_times()[:4]))
    return used


def main() -> None:
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    with Stack(Path("stack")) as stack:
        os.environ |= stack.settings | {"PREFECT_HOME": str(Path("client").absolute())}
        measure([PRODUCT, "deploy", write_suite("one"), write_suite("two")])
        for core, suite in zip(cores, ("one", "two"), strict=False):
            os.sched_setaffinity(0, {core})  # which the worker inherits
            stack.start(stack.worker("cpu", f"worker-{core}"))
            os.sched_setaffinity(0, cores)
            before = _cpu_seconds(stack)
            seconds.append(measure([PRODUCT, "trigger", suite, "--wait"]).seconds)
            _show_parts(seconds[-1])
            print(f"CPU seconds: {dict(_cpu_seconds(stack) - before)}", flush=True)
    show(
        "two workers, faster by",
        seconds[0] / seconds[1],
        ">= 1.7",
        "{:.0f} s against {:.0f} s".format(*seconds[::-1]),
    )


if __name__ == "__main__":
    with scratch():
        main()
