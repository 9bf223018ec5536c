"""A second opinion on an exported file, which shares no code with the probes or the comparator.

It feeds the file by its documented rules, as serving code would.
"""

from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from onnx_parity.core.results.check import Check, Link

_TYPES = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(int64)": "i8", "tensor(bool)": "?"}
_BOUND = 1e-5  # of the largest answer


def feeds_for(session: Any, rows: pd.DataFrame) -> dict[str, Any]:
    feeds = {}
    for value in session.get_inputs():
        part = rows[[value.name]] if value.name in rows else rows
        if value.type == "tensor(string)":
            feeds[value.name] = part.astype(object).fillna("").to_numpy()
        else:
            feeds[value.name] = part.astype(_TYPES[value.type]).to_numpy()
    return feeds


def differing_rows(file: bytes, estimator: Any, rows: pd.DataFrame) -> int:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    *labels, values = session.run(None, feeds_for(session, rows))
    methods = ["predict_proba", "decision_function"] if labels else ["predict"]
    expected = getattr(estimator, next(m for m in methods if hasattr(estimator, m)))(rows)
    expected, bound = expected.reshape(values.shape), _BOUND * np.abs(expected).max()
    differs = ~(np.abs(values - expected) <= bound).all(axis=1)
    if labels:
        best = np.sort(expected, axis=1)[:, -2:]
        is_tie = (np.ptp(best, axis=1) <= bound) & (best.shape[1] > 1)
        differs |= (labels[0] != np.ravel(estimator.predict(rows))) & ~is_tie
    return int(differs.sum())


def confirmed(link: Link, file: bytes, estimator: Any, rows: pd.DataFrame) -> Check:
    count = differing_rows(file, estimator, rows)
    figures: dict[str, Any] = {"rows": len(rows), "differing_rows": count, "device": "cpu"}
    if not count:
        return link.check("fresh-rows", "pass", "", **figures)
    message = f"In a plain comparison, {count} of {len(rows)} fresh rows differ."
    return link.check("fresh-rows", "fail", message, cause="wrong", **figures)
