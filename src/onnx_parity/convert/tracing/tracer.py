"""Converts users' code by running it on stand-ins that add nodes to the graph."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from onnx_parity.convert.frame import Frame, Write
from onnx_parity.convert.tracing import calls
from onnx_parity.convert.tracing.frames import stand_in_for
from onnx_parity.convert.tracing.given_records import UnopenedRecords
from onnx_parity.convert.tracing.objects.base import GAP, Unusable
from onnx_parity.convert.tracing.objects.grids import Grid, Rows
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.paths import left_early
from onnx_parity.convert.tracing.results import next_columns
from onnx_parity.convert.tracing.runs import completed
from onnx_parity.convert.tracing.state import Place, Snapshot
from onnx_parity.convert.tracing.trace import Abort, Trace, current
from onnx_parity.core.errors import RefusedError, RowsRefusedError, asking_a_model
from onnx_parity.graph.values import Value
from onnx_parity.inputs.records import Records

_Key = TypeVar("_Key")
# From the traced result and the real one for the sample, to named values.
Finish = Callable[[Any, Any], dict[_Key, Value]]


class _Changing(Unusable):
    """Stands in a variable that the code changes on each call."""

    def __init__(self, name: str) -> None:
        self._name, self._text = name, GAP

    @property
    def refusal(self) -> RefusedError:  # type: ignore[override]
        what = f"reads {self._name}, which changes from call to call"
        return current().refusal(what, "A file has no memory. Give that value as a column.")


def traced(function: Callable[[Any], Any], x: Frame, finish: Finish[_Key]) -> dict[_Key, Value]:
    """Return what `finish` makes of `function(x)`, or raise a `RefusedError`."""
    places = []

    def result_of(rows: Any) -> Any:
        before = _contents(rows)
        result = calls.call(function, rows)
        if _contents(rows) != before:
            places.append(current().entry)
        return result

    real, written = _really_called(function, x)  # which also loads what is loaded on first use
    found = _steadily_traced(function, x, result_of, lambda result: finish(result, real))
    if places:  # few steps need what is left of the rows, and tracing that may be refused
        left = functools.partial(_left_by, function, x, written, len(x.writes) + 1)
        x.writes.append(Write(x.identity, functools.cache(left), f"At {places[0]} the code"))
    return found


def _contents(rows: Any) -> list[Any]:
    """Return what differs once the code has written into its rows."""
    if isinstance(rows, UnopenedRecords):
        return []
    if isinstance(rows, Table):
        return [rows.outdated, rows.rows, *rows.names, *rows.slots]
    return [rows.outdated, *(rows.slots.flat if isinstance(rows, Grid) else [id(rows.item)])]


def _left_by(function: Callable[[Any], Any], x: Frame, sample: Any, seen: int) -> Frame:
    """Return the rows `x` as a function leaves them."""

    def rows_after(rows: Any) -> Any:
        calls.call(function, rows)
        return rows

    found = _steadily_traced(function, x, rows_after, lambda rows: next_columns(rows, sample))
    return replace(x, blocks=list(found.values()), sample=sample, answers={}, seen=seen)


def _steadily_traced(
    function: Callable[[Any], Any],
    x: Frame,
    run: Callable[[Any], Any],
    finish: Callable[[Any], dict[_Key, Value]],
) -> dict[_Key, Value]:
    """Trace `run`, which calls `function`, so that it reads nothing that calls change."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        snapshot = Snapshot([function])
        try:
            _really_called(function, x)
            changing = [place for place, _ in snapshot.changed_places()]
            found, left = _trace(run, x, finish, snapshot, changing)
            if left:
                found, _ = _trace(run, x, finish, snapshot, changing + left)
        finally:
            snapshot.restore()
    return found


def _really_called(function: Callable[[Any], Any], x: Frame) -> tuple[Any, Any]:
    """Return the result for the sample, and the sample as the function has left it."""
    rows = copy.deepcopy(x.sample)
    try:
        with asking_a_model(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(rows), rows
    except RowsRefusedError as error:
        raise RefusedError(
            f"The code raises on a batch of one row ({str(error)[:200]}).",
            "Make it answer each row alone, as a server would call it.",
        ) from None


def _trace(
    call: Callable[[Any], Any],
    x: Frame,
    finish: Callable[[Any], dict[_Key, Value]],
    snapshot: Snapshot,
    changing: list[Place],
    make: Callable[[Frame, Rows], Any] = stand_in_for,
) -> tuple[dict[_Key, Value], list[Place]]:
    """Also return the variables that outlast a call, and that the trace has changed."""
    if isinstance(x.sample, Records) and make is stand_in_for:
        stops = list(x.blocks[0].graph.stops)
        with contextlib.suppress(RefusedError):
            return _trace(call, x, finish, snapshot, changing, UnopenedRecords)
        x.blocks[0].graph.stops[:] = stops
    trace = Trace(x.blocks[0], x.conversion, calls.call, calls.REWRITER)
    index = getattr(x.sample, "index", None)
    trace.has_default_index = not isinstance(index, pd.Index) or index.equals(pd.RangeIndex(1))

    def run() -> dict[_Key, Value]:
        snapshot.restore()
        for place in changing:
            place.put(_Changing("a variable" if place.key is None else f"`{place.key}`"))
        result = call(make(x, Rows()))
        return left_early() if trace.scopes else finish(result)

    with trace.active(), contextlib.suppress(Abort):
        found = completed(run, lambda own: [(key, value.name) for key, value in own.items()])
    if trace.failure:
        raise trace.failure
    known = {(id(place.owner), place.key) for place in changing}
    left = [place for place, _ in snapshot.changed_places()]
    return found, [place for place in left if (id(place.owner), place.key) not in known]
