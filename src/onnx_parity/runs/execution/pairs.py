"""Pairs up the files given to `compare`, and runs each pair in a worker."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError
from onnx_parity.core.files import Source
from onnx_parity.core.results.check import PRIMARY, Check, case_id
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.settings import usable_cores
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.spreading import map_over_workers
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.runs import job_names
from onnx_parity.runs.execution.devices import absent_targets
from onnx_parity.verify.pair import Pair

_PAIRS_PER_WORKER = 25  # fewer small pairs take less time than a worker's start
_MOST_WORKERS = 8
_MOST_BYTES = 256 << 20  # of both folders, with any external data


def pairs_of(a: Source, b: Source, targets: Sequence[str]) -> list[Pair]:
    """Pair two files, or two folders' files by name. An unmatched file gets an absent path."""
    if len(targets) > 2:
        raise UsageError(
            f"There are {len(targets)} targets: {', '.join(targets)}. "
            "Give --target once for both models, or twice: for A, then for B."
        )
    both = (targets[0], targets[-1]) if targets else (PRIMARY, PRIMARY)
    folders = [side for side in (a, b) if isinstance(side, Path) and side.is_dir()]
    if not folders:
        return [Pair(case_id(a.stem if isinstance(a, Path) else "model"), (a, b), both)]
    if len(folders) == 1:
        raise UsageError(
            f"{folders[0]} is a folder, and the other is not. Give two files, or two folders."
        )
    names = sorted(
        {p.relative_to(f) for f in folders for p in f.rglob("*") if p.suffix.lower() == ".onnx"}
    )
    if not names:
        raise UsageError(f"Neither {folders[0]} nor {folders[1]} holds an .onnx file.")
    return [
        Pair(
            case_id(name.with_suffix("").as_posix()),
            (folders[0] / name, folders[1] / name),
            both,
            in_folder=True,
        )
        for name in names
    ]


def compare_all(
    worker: Worker,
    suite: Suite,
    pairs: Sequence[Pair],
    inputs: Any,
    shapes: Mapping[str, Sequence[int]],
    reading: ReadOptions,
) -> tuple[list[Check], list[str]]:
    used = {name: suite.known_targets[name] for name in pairs[0].targets}
    if used[pairs[0].targets[0]].engine == "probe":
        raise UsageError(
            f"A probe takes its shapes from another target. Give --target {PRIMARY} first."
        )
    absent = next(iter(absent_targets(worker, suite, used).values()), None)
    deadline = time.monotonic() + suite.explain_seconds
    unexplained = suite.model_copy(update={"explain_seconds": 0})

    def result_of(worker: Worker, pair: Pair) -> tuple[list[Check], list[str]]:
        lacking = [side for side in pair.sources if isinstance(side, Path) and not side.exists()]
        if pair.in_folder and lacking:
            why = f"It has no partner: {lacking[0]} does not exist."
            return [pair.link.whole("missing", why)], []
        if absent:
            return [pair.link.whole(*absent)], []
        is_late = pair is not pairs[0] and time.monotonic() > deadline
        given = replace(pair, inputs=inputs, shapes=shapes, reading=reading)
        found, notes = _compare(worker, unexplained if is_late else suite, given)
        return found, [f"{pair.case}: {note}" for note in notes] if pair.in_folder else notes

    # Given inputs and shapes can be of any size.
    is_light = inputs is None and not shapes and all(map(_takes_one_core, used.values()))
    count = _worker_count(pairs) if is_light and not suite.requirements else 1
    results = map_over_workers(result_of, pairs, worker, more=count - 1)
    return (
        [check for checks, _ in results for check in checks],
        [note for _, notes in results for note in notes],
    )


def _takes_one_core(spec: TargetSpec) -> bool:
    is_plain = spec.engine == "onnxruntime" and not (spec.on_device or spec.requirements)
    return is_plain and spec.threads == 1


def _worker_count(pairs: Sequence[Pair]) -> int:
    """Several workers share the pairs only if there are many, and all are small."""
    if len(pairs) < 2 * _PAIRS_PER_WORKER:
        return 1
    folders = {side.parent for pair in pairs for side in pair.sources if isinstance(side, Path)}
    files = {file for folder in folders for file in folder.rglob("*") if file.is_file()}
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        return 1
    return min(len(pairs) // _PAIRS_PER_WORKER, usable_cores(), _MOST_WORKERS)


def _compare(worker: Worker, suite: Suite, pair: Pair) -> tuple[list[Check], list[str]]:
    try:
        checks, notes = worker.call(
            job_names.compare.compare_pair, suite, pair, step_seconds=suite.timeout
        )
    except (NativeFaultError, UsageError) as error:
        if isinstance(error, UsageError) and not pair.in_folder:  # in a folder, the rest go on
            raise
        failure = Failure.of(error)
        return [pair.link.whole("error", str(error), failure=failure.type)], []
    return checks, notes
