"""Ten times the log, in each form, and how soon a file that unpacks past the limit is refused."""

import bz2
import gzip
import json
import lzma
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from measuring import PRODUCT, measure, scratch
from scaling import show_growth
from sklearn.linear_model import Ridge

_COUNTS, _ROWS_IN_A_PART = (100_000, 1_000_000), 2000


def as_requests(rows: Any) -> None:
    with gzip.open("log/requests.jsonl.gz", "wt", compresslevel=1) as file:
        for start in range(0, len(rows), 4):
            body = {"columns": list(rows), "data": rows.to_numpy()[start : start + 4].tolist()}
            print(json.dumps({"time": start, "request": {"dataframe_split": body}}), file=file)


def as_parts(rows: Any) -> None:
    for start in range(0, len(rows), _ROWS_IN_A_PART):
        rows[start : start + _ROWS_IN_A_PART].to_csv(f"log/{start}.csv.gz", index=False)


FORMS: dict[str, Callable[[Any], None]] = {
    "gzipped requests": as_requests,
    "one JSON array": lambda rows: rows.to_json("log/rows.json", orient="records", indent=2),
    "gzipped CSV parts": as_parts,
}


def check(data: str) -> list[object]:
    return [PRODUCT, "check", "ridge.joblib", "--data", data]


if __name__ == "__main__":
    with scratch():
        values = np.random.default_rng(0).normal(size=(max(_COUNTS), 8)).round(4)
        table = pd.DataFrame(values).add_prefix("feature_")
        joblib.dump(Ridge().fit(table[:1000], values[:1000].sum(axis=1)), "ridge.joblib")
        for form, write in FORMS.items():
            costs = []
            for count in _COUNTS:
                shutil.rmtree("log", ignore_errors=True)
                Path("log").mkdir()
                write(table[:count])
                costs.append(measure(check("log"), memory=True))
            show_growth(form, costs[0], costs[1], "100,000 to 1,000,000 rows")
        table[:100].to_csv("few.csv", index=False)
        print(f"a check of 100 rows: {measure(check('few.csv')).seconds:.1f} s")
        packers: dict[str, Any] = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
        for suffix, packed in packers.items():
            Path(name := f"large.csv.{suffix}").write_bytes(packed(b"1,2,3,4\n" * 2**23) * 160)
            seconds = measure(check(name), codes=(2,)).seconds
            print(f"10 GiB in {name} is refused in {seconds:.1f} s")
