"""A CatBoost model of 1,000 trees with 10,000 categories: the time to export it, and its file."""

import statistics
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from measuring import PRODUCT, measure, scratch

from onnx_parity.core.plugins import extra

_ROWS, _SHOPS = 60_000, 10_000


def orders(seed: int, shops: int) -> tuple[pd.DataFrame, Any]:
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0)
    shop = rng.permutation(np.arange(_ROWS) % shops)
    plan, city = rng.integers(12, size=_ROWS), rng.integers(200, size=_ROWS)
    rows = pd.DataFrame({"shop": [f"shop {n}" for n in shop], "plan": [f"plan {n}" for n in plan]})
    rows = rows.assign(city=city, kind=rng.choice(["web", "app"], _ROWS))
    rows[[f"x{n}" for n in range(6)]] = rng.normal(size=(_ROWS, 6))
    score = effects.normal(size=(12, 200))[plan, city] + effects.normal(size=shops)[shop]
    return rows, score + rows["x0"] * (plan % 3 - 1) + rows["x1"] + rng.normal(size=_ROWS) > 0


def main() -> None:
    rows, target = orders(0, _SHOPS)
    model = extra("catboost").CatBoostClassifier(1000, verbose=0, allow_writing_files=False)
    model.fit(rows, target, cat_features=["shop", "plan", "city", "kind"]).save_model("model.cbm")
    rows[:1000].to_parquet("rows.parquet")
    command = [PRODUCT, "export", "model.cbm", "--data", "rows.parquet", "-o", "model.onnx"]
    cost = measure([*command, "--json", "report.json"], memory=True)
    sizes = [Path(name).stat().st_size / 1e6 for name in ("model.onnx", "model.cbm")]
    print(f"export: {cost.seconds:.0f} s, {cost.megabytes:,.0f} MB")
    print("size: {:.0f} MB, against {:.0f} MB".format(*sizes))
    print("coverage:", pd.read_json("report.json", typ="series")["coverage"])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)
    fresh = orders(1, _SHOPS + 1000)[0]
    for count in (1, 100, 10_000):
        some = fresh[:count]
        feeds = {
            v.name: some[[v.name]].astype(str if "string" in v.type else float).to_numpy()
            for v in session.get_inputs()
        }
        calls = (
            lambda feeds=feeds: session.run(None, feeds)[1],
            lambda some=some: model.predict_proba(some, thread_count=1),
        )
        error = np.abs(calls[0]() - calls[1]()).max()
        rounds = [[timeit.timeit(call, number=1) * 1e3 for call in calls] for _ in range(15)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{count} rows: {ours:.2f} against {theirs:.2f} ms; they differ by {error:.0e}")


if __name__ == "__main__":
    with scratch():
        main()
