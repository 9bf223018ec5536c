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
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.runs import job_names
from onnx_parity.runs.execution.devices import absent_targets
from onnx_parity.verify.pair import Pair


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
    checks: list[Check] = []
    notes: list[str] = []
    deadline = time.monotonic() + suite.explain_seconds
    for pair in pairs:
        lacking = [side for side in pair.sources if isinstance(side, Path) and not side.exists()]
        if pair.in_folder and lacking:
            checks.append(
                pair.link.whole("missing", f"It has no partner: {lacking[0]} does not exist.")
            )
        elif absent:
            checks.append(pair.link.whole(*absent))
        else:
            if checks and time.monotonic() > deadline:
                suite = suite.model_copy(update={"explain_seconds": 0})
            found, new_notes = _compare(
                worker, suite, replace(pair, inputs=inputs, shapes=shapes, reading=reading)
            )
            checks += found
            notes += [f"{pair.case}: {note}" for note in new_notes] if pair.in_folder else new_notes
    return checks, notes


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
