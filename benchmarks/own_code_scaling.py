"""Ten times the columns of a user's function, ten times its operations, and too many paths.

An argument gives the number of rounds. It exits with 1 if a target is missed.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from measuring import scratch, show
from sklearn.ensemble import RandomForestRegressor

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of

Code = Callable[[pd.DataFrame], Any]
Case = tuple[Code, pd.DataFrame]

_ROUNDS = 3
_MOST_TIMES = 12
_MOST_SECONDS_TO_REFUSE = 5
_TESTS_IN_A_ROW = 20
_RATES = {"red": 0.5, "green": 1.5, "blue": -1.0}


def table(width: int) -> pd.DataFrame:
    """Return rows with gaps, in which every tenth column is text."""
    rng, columns = np.random.default_rng(0), dict[str, Any]()
    for number in range(width):
        if number % 10 == 9:
            columns[f"text{number}"] = rng.choice(["red", "Green", " blue ", "mauve"], 200)
        else:
            values = rng.normal(size=200).round(3)
            columns[f"number{number}"] = np.where(rng.random(200) < 0.05, np.nan, values)
    return pd.DataFrame(columns)


def features(rows: pd.DataFrame, operations: int) -> pd.DataFrame:
    """Apply a mix of operations, each to the next column, and return the columns of numbers."""
    rows = rows.copy()
    numbers = [name for name in rows.columns if name.startswith("number")]
    texts = [name for name in rows.columns if name.startswith("text")]
    for step in range(operations):
        name, other = (numbers[(step + shift) % len(numbers)] for shift in (0, 1))
        text, constant = texts[step // 10 % len(texts)], 1 + step / 1024
        match step % 10:
            case 0 | 5:
                rows[name] = rows[name] * 0.5 + rows[other] / constant
            case 1 | 6:
                rows[name] = rows[name].fillna(constant)
            case 2 | 7:
                rows[name] = np.where(rows[other] > constant, -rows[name], rows[name])
            case 3 | 8:
                rows.loc[rows[name] < -constant, name] = -constant
            case 4:
                rows[text] = rows[text].str.strip().str.lower()
            case 9:
                rows[name] = rows[name] + rows[text].map(_RATES).fillna(0) * constant
    return rows[numbers]


def case_of(width: int, operations: int, *, has_model: bool) -> Case:
    rows, code = table(width), functools.partial(features, operations=operations)
    if not has_model:
        return code, rows
    forest = RandomForestRegressor(10, max_depth=5, random_state=0)
    forest.fit(code(rows), code(rows).sum(axis=1))
    return lambda given: forest.predict(code(given)), rows


def convert(code: Code, rows: pd.DataFrame) -> None:
    exact_file(source_of(code), rows).model()


def export(code: Code, rows: pd.DataFrame) -> None:
    report = onnx_parity.export(code, rows, "model.onnx")
    if report.verdict != "pass":
        sys.exit(f"The export did not pass:\n{report!r}")


def _seconds(work: Callable[..., None], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _median_seconds(work: Callable[..., None], cases: Sequence[Case], rounds: int) -> list[float]:
    """The cases alternate, after the first has run once to warm up."""
    work(*cases[0])
    times = [[_seconds(work, *case) for case in cases] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def scales(what: str, cases: Sequence[Case], sizes: str, rounds: int) -> bool:
    """Time a small and a large case in turns, and tell whether the targets are met."""
    ratios = []
    for work in (convert, export):
        small, large = _median_seconds(work, cases, rounds)
        ratios.append(large / small)
        figures = f"{small:.2f} s to {large:.2f} s", sizes
        show(f"{what}, {work.__name__}", ratios[-1], f"<= {_MOST_TIMES}", *figures)
    return max(ratios) <= _MOST_TIMES


def _points(row: pd.Series) -> int:
    points = 0
    for number in range(_TESTS_IN_A_ROW):
        if row.iloc[number] > 0:
            points += 2**number
    return points


def refuse_paths() -> None:
    rows = table(2 * _TESTS_IN_A_ROW).filter(like="number")
    try:
        convert(lambda given: given.apply(_points, axis=1), rows)
    except RefusedError as refusal:
        if "paths" in str(refusal):
            return
        raise
    sys.exit("The function with too many paths was not refused.")


def main(rounds: int) -> int:
    are_met = []
    for has_model, suffix in ((False, ""), (True, " before a forest")):
        wide = [case_of(width, width, has_model=has_model) for width in (20, 200)]
        long = [case_of(20, operations, has_model=has_model) for operations in (30, 300)]
        are_met += [
            scales(f"ten times the columns{suffix}", wide, "20 to 200 columns", rounds),
            scales(f"ten times the operations{suffix}", long, "30 to 300 operations", rounds),
        ]
    seconds = statistics.median(_seconds(refuse_paths) for _ in range(rounds))
    what = f"2^{_TESTS_IN_A_ROW} paths refused in {_MOST_SECONDS_TO_REFUSE} s"
    show(what, seconds / _MOST_SECONDS_TO_REFUSE, "<= 1", f"{seconds:.1f} s")
    return int(not all(are_met) or seconds > _MOST_SECONDS_TO_REFUSE)


if __name__ == "__main__":
    with scratch():
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else _ROUNDS))
