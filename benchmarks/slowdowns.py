"""How often an upgrade finds a file that is 30% slower, and how often it blames an equal one.

Each trial starts two new workers, as a run does. With `--busy`, every core has other work too.
"""

import contextlib
import os
import random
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

from onnx_parity.core.results.upgrades import slowdown_limit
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
    feeds = {"X": ROWS[:rows]}
    files = [model.SerializeToString() for model in models]
    pairs = [[onnxruntime.InferenceSession(own, options) for own in files] for _ in range(15)]

    def seconds(session: Any) -> float:
        timer = timeit.Timer(lambda: session.run(None, feeds))
        return statistics.median(timer.repeat(max(3, int(0.003 / timer.timeit(1))), 1))

    turns = (list(map(seconds, pair)) for pair in pairs * 3)
    return statistics.median(new / old for old, new in turns)


def slowed(model: onnx.ModelProto) -> tuple[onnx.ModelProto, float]:
    """Return the file whose larger slowdown, for one row or for 1,000, is nearest to 30%."""

    def ratio(nodes: int) -> float:
        return max(true_ratio([model, with_more_work(model, nodes)], rows) for rows in (1, 1000))

    found = {1: ratio(nodes := 1)}
    while found[nodes] < _PLANTED:
        found[nodes] = ratio(nodes := int(nodes * 1.2) + 1)
    best = min(found, key=lambda nodes: abs(found[nodes] - _PLANTED))
    return with_more_work(model, best), found[best]


def slowdown(models: list[onnx.ModelProto]) -> float:
    bundle = Bundle("m", b"", {}, None, [Batch("data", len(ROWS), {"X": ROWS})])
    bundles = [pack(replace(bundle, model=own.SerializeToString())) for own in models]
    with native_worker() as old, native_worker() as new:
        # Another release lays its memory out otherwise, as a worker does that has run something.
        new.call(hold, adhoc_suite("m"), random.choice(bundles), 0)
        return max(own.slowdown for own in timed_in_turns(adhoc_suite("m"), [old, new], bundles))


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
            slower, planted = slowed(file)
            with other_work((os.cpu_count() or 1) * ("--busy" in sys.argv)):
                real = [slowdown([file, slower]) for _ in range(_SLOWER_TRIALS)]
                none = [slowdown([file, file]) for _ in range(_EQUAL_TRIALS)]
            found, false = (sum(own >= slowdown_limit(None) for own in s) for s in (real, none))
            print(
                f"{name}: {planted - 1:.0%} slower is found in {found} of {len(real)} (measured "
                f"{min(real):.0%} to {max(real):.0%}). Equal files are blamed in {false} of "
                f"{len(none)} (at most {max(none):.0%}). "
                f"Target {'met' if found >= 0.9 * len(real) and not false else 'MISSED'}",
                flush=True,
            )
