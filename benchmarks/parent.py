"""The parent flow's work on a stored run of made-up checks: judging, publishing and summing up."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from measuring import Cost, measure, scratch, show
from synthetic import store_as_shards

from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import new_run_id, run_info
from onnx_parity.runs.store.objects import Store

# As in the nightly: 40 checks a case, of which a seventh are skipped and a hundredth warn.
_TARGETS, _INPUTS, _SHARD_CASES, _FAMILIES = 8, 5, 200, 50
_PARENT = """
import sys
from onnx_parity.flows import ending
from onnx_parity.runs.judging import judge
from onnx_parity.runs.publishing import publish as publishing
from onnx_parity.runs.store import objects as store

judge.judge_run(sys.argv[1], {})
publishing.publish_run(sys.argv[1])
ending.markdown.summary(store.Store().get_summary(sys.argv[1]))
"""


def _checks(number: int, case: str) -> Iterator[Check]:
    for n in range(_TARGETS * _INPUTS):
        link = Link(case, "runtime", f"target-{n // _INPUTS}") if n else Link(case, "export")
        error, inputs = (
            1e-7 / (1 + (number + n) % 97),
            f"probe-{n % _INPUTS}" if n % _INPUTS else "data",
        )
        check = link.check(inputs, "pass", "", rows=100, differing_rows=0, device="cpu")
        check = replace(check, max_abs_error=error, max_scaled_error=error)
        if n % 7 == 6:
            check = link.check(inputs, "skipped", "It has no such operator.")
        elif (number + n) % 100 == 0:
            check = replace(check, status="warn", cause="precision", finding=f"Off by {error}.")
        yield replace(check, seconds=1e-4) if inputs == "data" and n < 3 * _INPUTS else check


def stored_run(count: int, suite: str) -> str:
    size = count // (_TARGETS * _INPUTS)
    cases = [
        CaseRecord(f"made/{n}", f"family-{n * _FAMILIES // size}", model_hash=f"{n:016}")
        for n in range(size)
    ]
    run = replace(run_info(new_run_id(), load_suite("smoke"), [], time.time()), suite=suite)
    parts = (
        [
            check
            for n in range(at, min(at + _SHARD_CASES, size))
            for check in _checks(n, cases[n].id)
        ]
        for at in range(0, size, _SHARD_CASES)
    )
    store_as_shards(run, cases, parts)
    return run.id


def cost(count: int) -> Cost:
    """Measure the second of two runs, which has a baseline to compare with."""
    judge_run(first := stored_run(count, str(count)), {})
    Store().put_publication(first, {}, None)
    return measure([sys.executable, "-c", _PARENT, stored_run(count, str(count))], memory=True)


def main() -> None:
    measure([sys.executable, "-c", _PARENT, stored_run(40, "first")])  # creates MLflow's database
    usual, large = cost(100_000), cost(1_000_000)
    each = (large.seconds - usual.seconds) / 900
    print(f"{usual.seconds:.0f} s and {large.seconds:.0f} s: {each:.3f} ms for each further check")
    peaks = f"{usual.megabytes:,.0f} MB to {large.megabytes:,.0f} MB"
    show("ten times the checks, memory", large.megabytes / usual.megabytes, "<= 1.5", peaks)


if __name__ == "__main__":
    with scratch():
        main()
