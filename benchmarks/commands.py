"""`compare` and `check` against what people use in their place."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
from measuring import PRODUCT, in_turns, measure, scratch, show
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor

from onnx_parity.convert.stock import export

_PAIRS = 100
_BY_HAND = """
import joblib, numpy, onnxruntime, skl2onnx
forest, rows = joblib.load("forest.joblib"), numpy.load("rows.npy")
model = skl2onnx.to_onnx(forest, rows[:1]).SerializeToString()
[got] = onnxruntime.InferenceSession(model).run(None, {"X": rows})
numpy.testing.assert_allclose(got.ravel(), forest.predict(rows), atol=1e-4)
"""
# A plugin that takes the file's trees, the proof and its rows out of `check`.
_WITHOUT_COVERAGE = """
from onnx_parity.inputs import graph_structure
from onnx_parity.inputs.coverage import tree_rows as trees
graph_structure.trees_of = lambda node: []
trees._entries = lambda structure, name: []
"""


def table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    features = np.random.default_rng(seed).normal(size=(rows, 20)).astype(np.float32)
    return features, features[:, :5].sum(axis=1) + np.sin(features[:, 5])


def write_forest(rows: int, depth: int | None) -> None:
    forest = RandomForestRegressor(100, max_depth=depth, random_state=0).fit(*table(1000, 0))
    joblib.dump(forest, "forest.joblib")
    np.save("rows.npy", table(rows, 1)[0])


def write_pairs(count: int) -> None:
    features, target = table(50, 0)
    for number in range(count):
        network = MLPRegressor(hidden_layer_sizes=16, max_iter=1, random_state=number).fit(
            features, target
        )
        for side in "ab":
            Path(side).mkdir(exist_ok=True)
            onnx.save(export(network, features, "net", {}), f"{side}/{number}.onnx")


def pair() -> None:
    write_pairs(1)
    bare = [sys.executable, "-c", "import onnx, onnxruntime"]
    ours, theirs = in_turns([[PRODUCT, "compare", "a/0.onnx", "b/0.onnx"], bare], 21)
    show("compare, one pair", ours / theirs, "<= 1.6", f"{ours:.2f} s against {theirs:.2f} s")


def folders() -> None:
    write_pairs(_PAIRS)
    [ours] = in_turns([[PRODUCT, "compare", "a", "b"]], 3)
    # One call a pair, as on one file and two runners: the least that Polygraphy needs.
    polygraphy = [Path(sys.executable).with_name("polygraphy"), "run", "--onnxrt", "--onnxrt"]
    theirs = sum(measure([*polygraphy, f"a/{number}.onnx"]).seconds for number in range(_PAIRS))
    show(
        "compare, folders, faster by",
        theirs / ours,
        ">= 10",
        f"{ours:.2f} s against {theirs:.1f} s",
    )


def check() -> None:
    write_forest(10_000, None)
    command = [PRODUCT, "check", "forest.joblib", "--data", "rows.npy"]
    # It finds the forest's fault with NaN, and explains it, so it exits with 1.
    ours, theirs = in_turns([command, [sys.executable, "-c", _BY_HAND]], 3, codes=(0, 1))
    show("check", ours / theirs, "<= 2", f"{ours:.1f} s against {theirs:.1f} s")


def coverage() -> None:
    """What verifying every leaf adds, on a forest of a million nodes."""
    forest = RandomForestRegressor(100, random_state=0, n_jobs=-1).fit(*table(8000, 0))
    joblib.dump(forest.set_params(n_jobs=None), "forest.joblib")
    np.save("rows.npy", table(1000, 1)[0])
    command = [PRODUCT, "check", "forest.joblib", "--data", "rows.npy"]
    command += ["--skip-probe", "missing-values"]
    Path("without_coverage.py").write_text(_WITHOUT_COVERAGE)
    without = [*command, "--plugin", "without_coverage.py"]
    ours, theirs = in_turns([[*command, "--json", "report.json"], without], 3)
    leaves = json.loads(Path("report.json").read_text())["coverage"]["leaves"]
    verified = f"{leaves['verified']:,} of {leaves['total']:,} leaves"
    show("coverage", ours / theirs, "<= 1.33", f"{ours:.1f} s against {theirs:.1f} s", verified)


if __name__ == "__main__":
    with scratch():
        for name in sys.argv[1:] or ("pair", "folders", "check", "coverage"):
            {"pair": pair, "folders": folders, "check": check, "coverage": coverage}[name]()
