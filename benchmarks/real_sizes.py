"""`check` and `export` on wide tables and a large forest, against a plain script. Both read CSV."""

import sys
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
from commands import table
from measuring import PRODUCT, Command, in_turns, measure, scratch, show
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

_ROWS = 500
_SCRIPT = """
import joblib, numpy, onnxruntime, pandas, skl2onnx
model, rows = joblib.load("model.joblib"), pandas.read_csv("rows.csv")
if hasattr(model, "steps"):
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("number"), "float32"))
    file = skl2onnx.to_onnx(model, rows[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(file.SerializeToString())
    feeds = {value.name: rows[[value.name]].to_numpy() for value in session.get_inputs()}
    got, expected = session.run(None, feeds)[1], model.predict_proba(rows)
else:
    values = rows.to_numpy("float32")
    file = skl2onnx.to_onnx(model, values[:1])
    [got] = onnxruntime.InferenceSession(file.SerializeToString()).run(None, {"X": values})
    got, expected = got.ravel(), model.predict(rows)
numpy.testing.assert_allclose(got, expected, atol=1e-4)
"""
SCRIPT: Command = [sys.executable, "-c", _SCRIPT]
CHECK: Command = [PRODUCT, "check", "model.joblib", "--data", "rows.csv"]
EXPORT: Command = [PRODUCT, "export", *CHECK[2:], "-o", "model.onnx"]


def numbers(columns: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(_ROWS, columns)).astype(np.float32)
    return pd.DataFrame(values).add_prefix("c")


def save(model: Any, rows: pd.DataFrame) -> None:
    joblib.dump(model, "model.joblib")
    rows.to_csv("rows.csv", index=False)


def write_wide(columns: int) -> None:
    rows = numbers(columns)
    save(Ridge().fit(rows, rows["c0"] + rows["c1"]), rows)


def write_mixed() -> None:
    rows, rng = numbers(200), np.random.default_rng(1)
    texts = pd.DataFrame(rng.choice(list("abcde"), (_ROWS, 100))).add_prefix("t")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(rows)),
        (OneHotEncoder(handle_unknown="ignore"), list(texts)),
    )
    rows = pd.concat([rows, texts], axis=1)
    save(make_pipeline(columns, LogisticRegression()).fit(rows, rows["c0"] > 0), rows)


def write_forest() -> None:
    features, target = table(18_000, 0)
    rows = pd.DataFrame(features).add_prefix("c")
    forest = RandomForestRegressor(60, random_state=0, n_jobs=-1).fit(rows, target)
    print(f"The forest has {sum(t.tree_.node_count for t in forest.estimators_):,} nodes.")
    save(forest.set_params(n_jobs=None), rows[:2000])


def _against_script(what: str, limit: float, codes: Sequence[int] = (0,)) -> float:
    ours, theirs = in_turns([CHECK, SCRIPT], 3, codes)
    show(what, ours / theirs, f"<= {limit}", f"{ours:.1f} s against {theirs:.1f} s")
    return ours


def wide() -> None:
    write_wide(800)
    [narrow] = in_turns([CHECK], 3)
    write_wide(8000)
    seconds = _against_script("check, 8,000 columns", 2)
    show("ten times the columns", seconds / narrow, "<= 12", f"{narrow:.1f} s to {seconds:.1f} s")
    write_mixed()
    _against_script("check, 300 mixed columns", 3)


def forest() -> None:
    """`check` finds the forest's fault with NaN, and explains it, so it exits with 1."""
    write_forest()
    script, check, export = (measure(c, memory=True, codes=(0, 1)) for c in (SCRIPT, CHECK, EXPORT))
    for what, cost, limit in (("check", check, 2.5), ("export", export, 3)):
        times = f"{cost.seconds:.1f} s against {script.seconds:.1f} s"
        show(f"{what}, forest", cost.seconds / script.seconds, f"<= {limit}", times)
    peaks = f"{check.megabytes:,.0f} MB against {script.megabytes:,.0f} MB"
    show("check, forest, memory", check.megabytes / script.megabytes, "<= 2", peaks)


if __name__ == "__main__":
    with scratch():
        for name in sys.argv[1:] or ("wide", "forest"):
            {"wide": wide, "forest": forest}[name]()
