"""How often an upgrade finds a file that is 30% slower, and how often it blames an equal one.

Each trial starts two new workers, as a run does. With `--busy`, every core has other work too.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from measuring import scratch
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from onnx_parity.core.results.upgrades import Timing
from onnx_parity.core.storage.bundle import Batch, Bundle, pack
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.jobs.upgrade import hold
from onnx_parity.runs.execution.both_sides import timed_in_turns

ROWS = np.random.default_rng(0).normal(size=(1000, 20)).astype("f4")
MODELS = {
    "ridge": Ridge(),
    "forest": RandomForestRegressor(50, max_depth=8, random_state=0),
    "network": MLPRegressor(hidden_layer_sizes=(128, 128), max_iter=5, random_state=0),
    "support vectors": SVR(),
}
_PLANTED, _SLOWER_TRIALS, _EQUAL_TRIALS = 1.3, 10, 20


def with_more_work(model: onnx.ModelProto, nodes: int) -> onnx.ModelProto:
    """Send the output through further nodes, which no optimizer removes."""
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    graph, last = changed.graph, "w0"
    graph.node.append(onnx.helper.make_node("Sin", [graph.output[0].name], [last]))
    for number in range(1, nodes):
        graph.node.append(onnx.helper.make_node("Sin", [last], [last := f"w{number}"]))
    graph.node.append(onnx.helper.make_node("Identity", [last], ["more"]))
    graph.output[0].name = "more"
    return changed


def true_ratio(models: list[onnx.ModelProto], rows: int) -> float:
    """Time both in one process, in several sessions each, with no code of the product."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    feeds = {"X": np.resize(ROWS, (rows, ROWS.shape[1]))}
    files = [model.SerializeToString() for model in models]
    pairs = [[onnxruntime.InferenceSession(own, options) for own in files] for _ in range(5)]

    def seconds(session: Any) -> float:
        timer = timeit.Timer(lambda: session.run(None, feeds))
        return statistics.median(timer.repeat(max(3, int(0.003 / timer.timeit(1))), 1))

    turns = (list(map(seconds, pair)) for pair in pairs * 2)
    return statistics.median(new / old for old, new in turns)


def slowed(model: onnx.ModelProto, batch: int) -> tuple[onnx.ModelProto, float]:
    """Return the file whose slowdown on a batch is nearest to 30%, and that ratio."""
    found: dict[int, float] = {}
    while max(found.values(), default=0) < _PLANTED:
        nodes = int(max(found, default=0) * 1.3) + 1
        found[nodes] = true_ratio([model, with_more_work(model, nodes)], batch)
    best = min(found, key=lambda nodes: abs(found[nodes] - _PLANTED))
    return with_more_work(model, best), found[best]


def timings(models: list[onnx.ModelProto]) -> list[Timing]:
    bundle = Bundle("m", b"", {}, None, [Batch("data", len(ROWS), {"X": ROWS})])
    bundles = [pack(replace(bundle, model=own.SerializeToString())) for own in models]
    with native_worker() as old, native_worker() as new:
        # Another release lays its memory out otherwise, as a worker does that has run something.
        new.call(hold, adhoc_suite("m"), bundles[1], 0)
        return timed_in_turns(adhoc_suite("m"), [old, new], bundles)


def findings(trials: list[list[Timing]]) -> str:
    count = sum(any(own.is_finding(None) for own in trial) for trial in trials)
    batches = [trial[-1].slowdown for trial in trials]
    return f"{count} of {len(trials)} ({min(batches):+.0%} to {max(batches):+.0%})"


@contextlib.contextmanager
def other_work(processes: int) -> Iterator[None]:
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(processes)]
    try:
        yield
    finally:
        for process in busy:
            process.kill()


if __name__ == "__main__":
    with scratch():
        for name, estimator in MODELS.items():
            file = to_onnx(estimator.fit(ROWS, ROWS[:, 0] * ROWS[:, 1]), ROWS[:1], target_opset=21)
            slower, planted = slowed(file, batch := timings([file, file])[-1].rows)
            with other_work((os.cpu_count() or 1) * ("--busy" in sys.argv)):
                real = [timings([file, slower]) for _ in range(_SLOWER_TRIALS)]
                none = [timings([file, file]) for _ in range(_EQUAL_TRIALS)]
            print(
                f"{name}, {batch:,} rows: {planted - 1:.0%} slower is found in {findings(real)}, "
                f"where the target is 9. An equal file is blamed in {findings(none)}.",
                flush=True,
            )
