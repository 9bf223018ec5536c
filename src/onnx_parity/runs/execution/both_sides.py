"""Compares the answers of a user's model on the two sides of an upgrade, and times its files."""

import statistics
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.upgrades import Timing
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names
from onnx_parity.runs.workers import borrowed, worker_for

_FEWEST_TURNS, _MOST_TURNS, _SECONDS = 7, 60, 2.0
_TRIES = 3
_BATCH_SECONDS, _BATCH_ROWS = 0.2, (10, 100, 1000, 10_000)  # if each row took as long as one alone


def beside_each_other(
    suite: Suite, case: str, bundles: Sequence[bytes]
) -> tuple[list[Check], list[dict[str, float]]]:
    """Return the checks and the timings. `bundles` are the installed side's, and the new one's."""
    model, installed = next(m for m in suite.models if m.case == case), suite.installed_side()
    with (
        borrowed([], suite.prereleases) as usual_old,
        borrowed(suite.requirements, suite.prereleases) as usual_new,
        worker_for(model, installed, usual_old) as old,
        worker_for(model, suite, usual_new) as new,
    ):
        job = job_names.upgrade.changed_answers
        checks = usual_old.call(
            job, suite, case, bundles[0], bundles[1], step_seconds=suite.timeout
        )
        timings = timed_in_turns(suite, [old, new], bundles, zlib.crc32(case.encode()))
    return checks, list(map(asdict, timings))


def timed_in_turns(
    suite: Suite, workers: Sequence[Worker], bundles: Sequence[bytes], core: int = 0
) -> list[Timing]:
    """Time one row and a batch. A slowdown must show again each time that the files are loaded."""

    def load() -> bool:
        job, sides = job_names.upgrade.hold, zip(workers, bundles, strict=True)
        are_free = [w.call(job, suite, own, core, step_seconds=suite.timeout) for w, own in sides]
        return all(are_free)

    def timing(rows: int) -> Timing:
        tries = [_in_turns(suite, workers, rows)]
        while len(tries) < _TRIES and tries[-1].is_finding(suite.max_slowdown):
            load()
            tries.append(_in_turns(suite, workers, rows))
        return min(tries, key=lambda own: (own.is_finding(suite.max_slowdown), own.slowdown))

    if not load():
        return [timing(0)]
    one_row = timing(1)
    fitting = (rows for rows in _BATCH_ROWS if rows * one_row.before <= _BATCH_SECONDS)
    return [one_row, timing(max(fitting, default=_BATCH_ROWS[0]))]


def _in_turns(suite: Suite, workers: Sequence[Worker], rows: int) -> Timing:
    """The sides take turns to go first, so that a machine that slows down favours neither."""
    seconds: tuple[list[float], list[float]] = ([], [])
    end = time.monotonic() + _SECONDS
    for turn in range(_MOST_TURNS):
        if turn >= _FEWEST_TURNS and time.monotonic() > end:
            break
        for side in (0, 1) if turn % 2 else (1, 0):
            job = job_names.upgrade.take_turn
            seconds[side].append(workers[side].call(job, rows, turn, step_seconds=suite.timeout))
    ratio = statistics.median(new / old for old, new in zip(*seconds, strict=True))
    before = statistics.median(seconds[0])
    return Timing(rows, float(f"{before:.4g}"), float(f"{before * ratio:.4g}"))
