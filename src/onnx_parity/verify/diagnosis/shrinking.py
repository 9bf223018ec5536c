"""Finds the smallest input that fails in the same way: first rows, then cells, then words."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from onnx_parity.core.comparator import measures
from onnx_parity.core.comparator.diff import Diff
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.diagnosis.failed_check import FailedCheck

Item = TypeVar("Item")
Cell = tuple[str, int]  # an input, and a position in its one row
_ROWS_TRIED = 8
_MOST_TRIALS = 300
_MOST_SHOWN = 8
_MIN_ERROR_SHARE = 0.05  # of the row's error must remain, or the fault would look like rounding


def fewest(items: Sequence[Item], fails: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """Return a small subset of `items` that still fails, by dropping ever smaller chunks."""
    kept, size, trials = list(items), len(items), 0
    while size and trials < _MOST_TRIALS:
        start = 0
        while start < len(kept) and trials < _MOST_TRIALS:
            rest, trials = kept[:start] + kept[start + size :], trials + 1
            if fails(rest):
                kept = rest
            else:
                start += size
        size //= 2
    return kept


def _rows(feeds: Feeds) -> int:
    """Return the length that all inputs share, or 0."""
    sizes = {
        len(value) if isinstance(value, list) or np.ndim(value) else 0 for value in feeds.values()
    }
    return sizes.pop() if len(sizes) == 1 else 0


def _take_rows(feeds: Feeds, rows: Sequence[int]) -> Feeds:
    return {
        name: [value[row] for row in rows] if isinstance(value, list) else value[list(rows)]
        for name, value in feeds.items()
    }


def _size(diff: Diff) -> float:
    errors = [np.max(leaf.error[leaf.bad]) for leaf in diff.differing.values() if leaf.is_float]
    return float(max(errors, default=0.0))


def shrink(failed: FailedCheck) -> tuple[FailedCheck, str] | None:
    """Return the same failure on the smallest input, and that input in words."""
    diff, count = failed.diff(), _rows(failed.feeds)
    if failed.expect is None or not count or diff.agrees:
        return None
    kinds = set(measures.differences(diff))

    def fails(feeds: Feeds, least: float = 0.0) -> bool:
        try:
            found = failed.with_feeds(feeds).diff()
        except Exception:
            return False
        seen = set(measures.differences(found))
        return bool(seen) and seen <= kinds and _size(found) >= least

    singles = (_take_rows(failed.feeds, [row]) for row in _worst_rows(diff, count))
    row = next((feeds for feeds in singles if fails(feeds) and failed.same_cause(feeds)), None)
    if row is None:
        rows = fewest(range(count), lambda r: bool(r) and fails(_take_rows(failed.feeds, r)))
        feeds = _take_rows(failed.feeds, rows)
        if len(rows) == 1 or not failed.same_cause(feeds):
            return None
        shown = ", ".join(map(str, rows[:_MOST_SHOWN])) + (", ..." if rows[_MOST_SHOWN:] else "")
        return failed.with_feeds(feeds), f"{len(rows)} rows together ({shown}), and no row alone"
    least = _MIN_ERROR_SHARE * _size(failed.with_feeds(row).diff())
    if not all(isinstance(value, np.ndarray) and value.ndim <= 2 for value in row.values()):
        return failed.with_feeds(row), "one row"
    feeds, cells = _shrunk_cells(row, failed.real, lambda feeds: fails(feeds, least))
    if not failed.same_cause(feeds):
        feeds, cells = row, _cells(row)
    return failed.with_feeds(feeds), _describe_input(feeds, cells, failed)


def _worst_rows(diff: Diff, count: int) -> list[int]:
    worst = np.zeros(count)
    for leaf in diff.differing.values():
        if leaf.bad.shape[:1] == (count,):
            errors = np.where(leaf.bad, leaf.error if leaf.is_float else 1e-300, 0.0)
            worst = np.fmax(worst, errors.reshape(count, -1).max(axis=1))
    return list(np.argsort(-worst, kind="stable")[:_ROWS_TRIED].tolist())


def _cells(row: Feeds) -> list[Cell]:
    return [(name, position) for name, value in row.items() for position in range(value.size)]


def _typical(values: Any) -> Any:
    """Return a typical value that occurs in each column: the median, or the commonest text."""
    columns = values.reshape(len(values), -1).T
    if values.dtype == object:
        return np.array([Counter(column).most_common(1)[0][0] for column in columns], dtype=object)
    present = [np.sort(c[c == c]) if (c == c).any() else c for c in columns]
    return np.array([column[len(column) // 2] for column in present], values.dtype)


def _shrunk_cells(
    row: Feeds, real: Feeds, fails: Callable[[Feeds], bool]
) -> tuple[Feeds, list[Cell]]:
    typical = {name: _typical(real[name]) for name in row}
    if any(typical[name].size != value.size for name, value in row.items()):
        return row, _cells(row)

    def keeping(cells: Sequence[Cell]) -> Feeds:
        feeds = {name: typical[name].copy() for name in row}
        for name, position in cells:
            feeds[name][position] = row[name].flat[position]
        return {name: value.reshape(row[name].shape) for name, value in feeds.items()}

    cells = fewest(_cells(row), lambda kept: fails(keeping(kept)))
    feeds = keeping(cells)
    for name, position in cells:
        if isinstance(feeds[name].flat[position], str):
            feeds = _shrunk_text(feeds, name, position, fails)
    return feeds, cells


def _shrunk_text(feeds: Feeds, name: str, position: int, fails: Callable[[Feeds], bool]) -> Feeds:
    def keeping(words: Sequence[str]) -> Feeds:
        value = feeds[name].copy()
        value.flat[position] = " ".join(words)
        return {**feeds, name: value}

    words = feeds[name].flat[position].split(" ")
    return keeping(fewest(words, lambda kept: bool(kept) and fails(keeping(kept))))


def _describe_input(feeds: Feeds, cells: Sequence[Cell], failed: FailedCheck) -> str:
    if not cells:
        return "one typical row"
    parts = []
    for name, position in cells[:_MOST_SHOWN]:
        value, names = feeds[name].flat[position], failed.columns.get(name)
        column = (
            names[position] if names else f"{name}[{position}]" if feeds[name].size > 1 else name
        )
        text = (
            repr(value[:80]) if isinstance(value, str) else "NaN" if value != value else str(value)
        )
        if name in failed.times and isinstance(value, np.integer):
            is_date = failed.times[name].startswith("datetime")
            time = np.int64(value).view("M8[ns]" if is_date else "m8[ns]")
            text = str(np.datetime_as_string(time, unit="auto") if is_date else time)
        parts.append(f"{column}={text}")
    if len(cells) > _MOST_SHOWN:
        parts.append(f"and {len(cells) - _MOST_SHOWN} more")
    return ", ".join(parts) + (", the rest typical" if len(cells) < len(_cells(feeds)) else "")
