"""The nightly suite on a fleet of one CPU worker, and of two, each held to a core of its own.

It needs the programs of `make stack`. The servers and the parent flow share those cores.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1] / "infra"))

from measuring import PRODUCT, measure, scratch, show
from nightly import write_suite
from stack import Stack


def main() -> None:
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    with Stack(Path("stack")) as stack:
        os.environ |= stack.settings | {"PREFECT_HOME": str(Path("client").absolute())}
        measure([PRODUCT, "deploy", write_suite("one"), write_suite("two")])
        for core, suite in zip(cores, ("one", "two"), strict=False):
            os.sched_setaffinity(0, {core})  # which the worker inherits
            stack.start(stack.worker("cpu", f"worker-{core}"))
            os.sched_setaffinity(0, cores)
            seconds.append(measure([PRODUCT, "trigger", suite, "--wait"]).seconds)
    show(
        "two workers, faster by",
        seconds[0] / seconds[1],
        ">= 1.7",
        "{:.0f} s against {:.0f} s".format(*seconds[::-1]),
    )


if __name__ == "__main__":
    with scratch():
        main()
