"""Ten times the rows, and ten times the checks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from commands import write_forest
from measuring import PRODUCT, Cost, measure, scratch, show


def show_growth(what: str, usual: Cost, large: Cost, sizes: str) -> None:
    times, peaks = (
        f"{usual.seconds:.0f} s to {large.seconds:.0f} s",
        f"{usual.megabytes:.0f} MB to {large.megabytes:.0f} MB",
    )
    show(f"ten times the {what}, time", large.seconds / usual.seconds, "<= 11", times, sizes)
    show(f"ten times the {what}, memory", large.megabytes / usual.megabytes, "<= 2", peaks)


def rows() -> None:
    costs: dict[str, list[Cost]] = {"rows.npy": [], "rows.csv": []}
    for count in (100_000, 1_000_000):
        write_forest(count, 6)
        pd.DataFrame(np.load("rows.npy")).to_csv("rows.csv", index=False)
        for data, own in costs.items():
            command = [PRODUCT, "check", "forest.joblib", "--data", data]
            own.append(measure(command, memory=True, codes=(0, 1)))
    for data, (usual, large) in costs.items():
        show_growth(f"rows of {data}", usual, large, "100,000 to 1,000,000 rows")


def checks() -> None:
    """The same cases, with the same target under more names: each runs and compares anew."""
    measure([PRODUCT, "run", "-k", "StandardScaler"])  # creates the two databases
    costs, counts = [], []
    for targets in (9, 99):
        tables = "".join(f"[target.t{n}]\nengine = 'onnxruntime'\n" for n in range(targets))
        keys = "cases = ['sklearn/*{Regress,Scal,Ridge,Lasso,SV}*/*f32']\nreserializers = []\n"
        keys += f"targets = {[f't{n}' for n in range(targets)]}\n"
        Path(f"s{targets}.toml").write_text(keys + tables)
        command = [PRODUCT, "run", f"s{targets}.toml", "--json", "report.json"]
        costs.append(measure(command, memory=True))
        counts.append(sum(json.loads(Path("report.json").read_text())["counts"].values()))
    show_growth("checks", costs[0], costs[1], f"{counts[0]:,} to {counts[1]:,} checks")


if __name__ == "__main__":
    with scratch():
        rows()
        checks()
