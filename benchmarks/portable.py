"""Size, latency and memory of lowered files against the stock exports, on one CPU thread.

With the path of a Python that has `hummingbird-ml` as its argument, Hummingbird's files too.
"""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import onnx
from latency import timer
from measuring import scratch, show
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVR

from onnx_parity.convert.stock import stock_file
from onnx_parity.frameworks.sources import source_of
from onnx_parity.transforms.lowering.model import lowered

_ROUNDS = 5
_HUMMINGBIRD = """
import joblib, onnx, hummingbird.ml
estimator, rows = joblib.load("model.joblib")
onnx.save(hummingbird.ml.convert(estimator, "onnx", rows).model, "hummingbird.onnx")
"""
_ONE_BATCH = """
import numpy, onnxruntime, re
onnxruntime.InferenceSession("deep.onnx").run(None, {"X": numpy.load("rows.npy")})
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000)
"""
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(10_000, 20)).astype(np.float32)
VALUES = ROWS[:, 0] * ROWS[:, 1] + np.sin(ROWS[:, 2:6]).sum(axis=1) + RNG.normal(size=len(ROWS))


def models() -> Iterator[tuple[str, Any]]:
    classes, forest = np.digitize(VALUES, [-1, 1]), ensemble.RandomForestRegressor
    for name, estimator, target, count in [
        ("logistic regression", LogisticRegression(), classes, 2000),
        ("SVR, 2,000 rows", SVR(), VALUES, 2000),
        ("boosting, depth 3", ensemble.GradientBoostingRegressor(), VALUES, 2000),
        ("forest, depth 8", forest(max_depth=8, max_features=5), VALUES, 10_000),
        ("forest, full depth", forest(max_features=5), VALUES, 10_000),
    ]:
        yield name, estimator.fit(ROWS[:count], target[:count])


def by_hummingbird(python: str, estimator: Any, count: int) -> onnx.ModelProto | None:
    """Its files of trees take only the number of rows that they were made with."""
    joblib.dump((estimator, ROWS[:count]), "model.joblib")
    done = subprocess.run([python, "-c", _HUMMINGBIRD], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"  Hummingbird: {done.stderr.strip().splitlines()[-1][:120]}")
    return None if done.returncode else onnx.load("hummingbird.onnx")


def main(python: str | None) -> None:
    for name, estimator in models():
        stock = stock_file(source_of(estimator), ROWS[:100], "stock")[0]
        files = {"stock": stock, "lowered": lowered(stock)}
        print(f"{name}: {stock.ByteSize():,} bytes")
        if python and (theirs := by_hummingbird(python, estimator, 1)):
            files["Hummingbird"] = theirs
        ratios = {key: [file.ByteSize() / stock.ByteSize()] for key, file in files.items()}
        for count in (1, 1000):
            if python and count > 1 and "Hummingbird" in files:
                theirs = by_hummingbird(python, estimator, count)
                assert theirs is not None
                files["Hummingbird"] = theirs
            timers = [timer(file, ROWS[:count]) for file in files.values()]
            rounds = [[run() for run in timers] for _ in range(_ROUNDS)]
            seconds = [statistics.median(own) for own in zip(*rounds, strict=True)]
            for key, own in zip(files, seconds, strict=True):
                ratios[key].append(own / seconds[0])
        for key in list(files)[1:]:
            size, one, many = ratios[key]
            print(f"  {key}: size {size:.2f}x, one row {one:.2f}x, 1,000 rows {many:.2f}x")
    onnx.save(files["lowered"], "deep.onnx")
    np.save("rows.npy", ROWS)
    peak = float(subprocess.check_output([sys.executable, "-c", _ONE_BATCH]))
    show("10,000 rows through the last forest, in 2 GB", peak / 2000, "<= 1", f"{peak:,.0f} MB")


if __name__ == "__main__":
    other = str(Path(sys.argv[1]).absolute()) if sys.argv[1:] else None
    with scratch():
        main(other)
