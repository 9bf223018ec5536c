"""The latency of the files of `export` against the stock ones and the models, on one thread."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import onnx
import onnxruntime
import timed_models
from measuring import scratch, show
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.stock import stock_file
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.feeding import Feeder
from onnx_parity.inputs.table import Table

_ROUNDS, _SECONDS = 15, 0.03
_FRESH = 4000  # rows, which no model is trained on
_SLACK = 10e-6  # seconds

Timer = Callable[[], float]


def _in_turn(call: Callable[[Any], Any], batches: Sequence[Any]) -> Timer:
    """The batches take turns, since a processor learns the branches of one that is repeated."""
    turns = itertools.cycle(batches)

    def seconds_per_call() -> float:
        started, calls = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < _SECONDS:
            call(next(turns))
            calls += 1
        return spent / calls

    return seconds_per_call


def timer(model: onnx.ModelProto, *batches: Any) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeder = Feeder(model, Table(batches[0]))
    feeds = [feeder.feeds(Table(rows).columns) for rows in batches]
    return _in_turn(lambda own: session.run(None, own), feeds)


def timed(recipes: Iterable[timed_models.Recipe]) -> Iterator[tuple[str, int, float, float]]:
    """Yield a model's name, the rows in a call, and the seconds of our file and the stock one."""
    for name, estimator, rows, target in recipes:
        model, fresh = clone(estimator).fit(rows[_FRESH:], target[_FRESH:]), rows[:_FRESH]
        source, sample = source_of(model), rows[_FRESH:][:100]
        files = exact_file(source, sample).model(), stock_file(source, sample, "stock")[0]
        for count in (1, 1000):
            batches = [fresh[start : start + count] for start in range(0, _FRESH, count)[:200]]
            timers = [*(timer(file, *batches) for file in files), _in_turn(model.predict, batches)]
            rounds = [[run() for run in timers] for _ in range(_ROUNDS)]
            ours, stock, own = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{name}, {count}: {ours * 1e6:,.1f} µs, {ours / stock:.2f}x the stock file's, "
                f"{ours / own:.2g}x that of predict",
                flush=True,
            )
            yield name, count, ours, stock


def main() -> None:
    usual = list(timed(timed_models.usual()))
    for counts in ([1], [1000], [1, 1000]):
        ratios = [ours / stock for _, count, ours, stock in usual if count in counts]
        show(f"median for {counts} rows", statistics.median(ratios), "<= 1", "usual models")
    for kind, found in (("usual", usual), ("rarer", list(timed(timed_models.rarer())))):
        ratio, name, count = max(((a - _SLACK) / b, name, n) for name, n, a, b in found)
        show(f"worst of the {kind} models, less 10 µs", ratio, "<= 1.25", f"{name}, {count}")
    for name, count, ours, stock in timed(timed_models.wide()):
        if count > 1:
            show(f"{name}, faster by", stock / ours, ">= 5", "over 10,000 features")


if __name__ == "__main__":
    with scratch(), threadpool_limits(1):
        main()
