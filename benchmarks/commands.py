"""`compare` against Polygraphy, and what verifying every leaf adds to `check`."""

import json
import statistics
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
from measuring import PRODUCT, in_turns, measure, scratch, show
from sklearn.ensemble import RandomForestRegressor

from onnx_parity.convert.stock import export

_PAIRS, _ROUNDS = 100, 5
# One call a pair, as on one file and two runners: the least that Polygraphy needs.
_POLYGRAPHY = [Path(sys.executable).with_name("polygraphy"), "run", "--onnxrt", "--onnxrt"]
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
    """Write small forests to the folder `a`, and to `b` with other names and metadata."""
    features, target = table(200, 0)
    for side in "ab":
        Path(side).mkdir(exist_ok=True)
    for number in range(count):
        forest = RandomForestRegressor(10, max_depth=4, random_state=number).fit(features, target)
        model = export(forest, features, "forest", {})
        onnx.save(model, f"a/{number}.onnx")
        model.graph.name, model.doc_string = "copy", "Written again."
        for node in model.graph.node:
            node.name += "_copy"
        onnx.save(model, f"b/{number}.onnx")


def pair() -> None:
    write_pairs(1)
    command = [PRODUCT, "compare", "a/0.onnx", "b/0.onnx"]
    ours, theirs = in_turns([command, [*_POLYGRAPHY, "a/0.onnx"]], 21)
    show("compare, one pair", ours / theirs, "<= 1.3", f"{ours:.2f} s against {theirs:.2f} s")


def folders() -> None:
    write_pairs(_PAIRS)
    times, theirs = [], 0.0
    for first in range(_ROUNDS):  # in turns, since a machine's speed drifts
        times.append(measure([PRODUCT, "compare", "a", "b"]).seconds)
        for number in range(first, _PAIRS, _ROUNDS):
            theirs += measure([*_POLYGRAPHY, f"a/{number}.onnx"]).seconds
    ours = statistics.median(times)
    figures = f"{ours:.2f} s against {theirs:.1f} s"
    show("compare, folders, faster by", theirs / ours, ">= 25", figures)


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
        for name in sys.argv[1:] or ("pair", "folders", "coverage"):
            {"pair": pair, "folders": folders, "coverage": coverage}[name]()
