"""Finds the rows for a user's model: its `data`, or else what MLflow knows of."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from onnx_parity.core.errors import StoreError, UsageError, redact
from onnx_parity.core.suites.schema import Logged, OwnModel
from onnx_parity.inputs.locations import input_example
from onnx_parity.inputs.registered import DATA_TAG, numbered
from onnx_parity.inputs.row_locations import fetch_rows


class UndecidedError(UsageError):
    """The user has to say more before the model can be checked. In a run it is `missing`."""


class NoRowsError(UndecidedError):
    """Nothing names rows that can be read."""


def rows_for(
    entry: OwnModel,
    logged: Logged,
    folder: str,
    scratch: Path,
    examples: Sequence[Path],
    require_fit: Callable[[Path], object],
    notes: list[str],
) -> Any:
    """Return the path of the rows, or the rows themselves.

    `examples` are the fetched models whose input example counts. `require_fit` raises a
    `UsageError` unless the model takes the rows of a path.
    """
    if entry.data is not None:
        return fetch_rows(entry.data, folder, scratch / "data")
    refusals: list[UsageError] = []

    def found(place: str, whose: str) -> Path | None:
        try:
            require_fit(path := fetch_rows(place, folder, scratch / f"data-{len(refusals)}"))
        except (UsageError, StoreError) as error:
            opening = f"{whose} names {redact(place)}, which gave no rows."
            said, shareable = (f"{opening} {text}" for text in (error, error.shareable))
            refusals.append(UsageError(said, shareable=shareable))
            return None
        notes.append(f"{whose} gave the rows: {redact(place)}.")
        return path

    if logged.tagged_data is not None:  # somebody chose these, so no others stand in for them
        if path := found(logged.tagged_data, f"The tag `{DATA_TAG}`"):
            return path
        raise _no_rows(entry, logged, refusals)
    for example in (own for own in map(input_example, examples) if own is not None):
        return _of_example(example, scratch, notes)
    for place in logged.datasets:
        if path := found(place, "The dataset of its run"):
            return path
    raise _no_rows(entry, logged, refusals)


def _of_example(rows: Any, scratch: Path, notes: list[str]) -> Any:
    first = next(iter(rows.values()), ()) if isinstance(rows, dict) else rows
    count = len(first) if hasattr(first, "__len__") and not hasattr(first, "shape") else None
    count = 1 if isinstance(first, str) else count or (*getattr(first, "shape", ()), 1)[0]
    notes.append(
        f"Warning: its real rows are only the {count} of its input example, from which the probes "
        "are made too. Give `data` to check more."
    )
    if isinstance(rows, pd.DataFrame):  # the reader restores the types that JSON lost
        rows.rename(columns=str).to_parquet(path := scratch / "example.parquet")
        return path
    return rows


def as_request(example: dict[str, Any], scratch: Path) -> Path:
    path = scratch / "example.json"
    path.write_text(json.dumps({"inputs": example}, default=lambda array: array.tolist()))
    return path


def _no_rows(entry: OwnModel, logged: Logged, refusals: Sequence[UsageError]) -> NoRowsError:
    fix = 'Pass --data, or add the line `data = "rows.csv"` to a [[model]] for it in the suite.'
    if version := numbered(logged.version):
        facts = ", ".join(
            map(repr, (version.name, version.number, DATA_TAG, "s3://BUCKET/rows.csv"))
        )
        fix += f" Or tag it: `mlflow.MlflowClient().set_model_version_tag({facts})`"
    said, shareable = (
        " ".join([f"The model {entry.name} has no rows.", *reasons, fix])
        for reasons in (map(str, refusals), [own.shareable for own in refusals])
    )
    return NoRowsError(said, shareable=shareable)
