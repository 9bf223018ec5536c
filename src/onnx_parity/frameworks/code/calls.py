"""Runs users' code, and sees what it gives to the models that it calls.

It listens with `sys.settrace`, which holds for one thread and changes none of the user's objects.
"""

import contextlib
import copy
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.code.contents import ANSWERING, is_library_model
from onnx_parity.frameworks.code.ownership import is_users_module
from onnx_parity.inputs.structure import SomeRows, View
from onnx_parity.inputs.table import Table, count_of

_METHODS = frozenset({*ANSWERING, "predict_log_proba", "kneighbors", "apply", "inplace_predict"})
_MOST_PIECES = 24  # into which a batch is cut to learn which of its rows reach a model
OnCall = Callable[[Any, Any], None]  # gets the model and its rows


class _SeenEnough(BaseException):
    """Ends the user's code early. Their `except Exception` does not catch it."""


@contextlib.contextmanager
def tracing(on_event: Callable[[FrameType, str, Any], Any]) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(on_event)
    try:
        yield
    finally:
        sys.settrace(before)


def _run(method: View, rows: Any, on_call: OnCall, model: Any = None) -> None:
    """Tell of each call of `model`, or of any model, but not of the calls that such a one makes."""
    inside: list[FrameType | None] = [None]

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if code.co_name not in _METHODS or code.co_argcount < 2:
            return
        called, given = (frame.f_locals.get(name) for name in code.co_varnames[:2])
        is_wanted = is_library_model(called) if model is None else called is model
        if not is_wanted or is_users_module(frame.f_globals.get("__name__")):
            return
        caller = frame.f_back
        while caller is not None and caller is not inside[0]:
            caller = caller.f_back
        if caller is None:
            inside[0] = frame
            on_call(called, given)

    rows = copy.deepcopy(rows)
    with contextlib.suppress(_SeenEnough), asking_a_model(), tracing(on_event):
        method(rows)


def called_models(methods: Sequence[View], rows: Any) -> list[Any]:
    """Return the models that the code calls on these rows, in the order of their first calls."""
    found: dict[int, Any] = {}
    for method in methods:
        with contextlib.suppress(RowsRefusedError):
            _run(method, rows, lambda model, _: found.update({id(model): model}))
    return list(found.values())


class InputOf:
    """The view of a model that users' code calls. Of several calls, the first one counts."""

    def __init__(self, model: Any, methods: Sequence[View]) -> None:
        self._model, self._methods = model, list(methods)
        self._steering: int | None = None  # a column that decides whether a row reaches the model

    def __call__(self, rows: Any) -> Any:
        calls, count = self._calls(rows), count_of(rows)
        if not calls:
            raise RowsRefusedError("No row reaches the model.")
        if (whole := _for_every_row(calls, count)) is not None:
            return whole
        if (places := _places_by_index(calls, rows)) is not None:
            return SomeRows(_joined(calls), places, count)
        return self._by_pieces(rows)

    def _calls(self, rows: Any) -> list[Any]:
        calls, count = [], count_of(rows)

        def on_call(_: Any, given: Any) -> None:
            if isinstance(given, list) or len(getattr(given, "shape", ())) > 0:
                calls.append(copy.deepcopy(given))
                if count_of(given) == count:
                    raise _SeenEnough

        for method in self._methods:
            _run(method, rows, on_call, self._model)
            if calls:
                self._methods = [method]
                break
        return [own for own in calls if count_of(own)]

    def _by_pieces(self, rows: Any) -> SomeRows:
        """Cut the batch until all rows of a piece reach the model, or none."""
        table = Table(rows)
        if self._steering is None:
            self._steering = self._find_steering(table)
        column = table.columns[self._steering]
        keys = np.unique(column.astype(str) if column.dtype == object else column, False, True)[1]
        pieces, found, places = deque(_halves(np.argsort(keys, kind="stable"), keys)), [], []
        for _ in range(_MOST_PIECES):
            if not pieces:
                break
            piece = pieces.popleft()
            calls = self._calls(table.build([own[piece] for own in table.columns]))
            if (whole := _for_every_row(calls, len(piece))) is not None:
                found.append(whole)
                places.append(piece)
            elif calls and len(piece) > 1:
                pieces += _halves(piece, keys)
        if not found:
            raise RowsRefusedError("It is not known which rows reach the model.")
        return SomeRows(_joined(found), np.concatenate(places), len(table))

    def _find_steering(self, table: Table) -> int:
        """Turn a row that reaches the model into one that does not, by bisecting the columns."""
        kinds: dict[bool, int] = {}
        for row in np.random.default_rng(0).permutation(len(table))[: 2 * _MOST_PIECES]:
            kinds[self._reaches(table.build([own[[row]] for own in table.columns]))] = row
            if len(kinds) == 2:
                break
        low, high = 0, len(table.columns)
        while len(kinds) == 2 and high - low > 1:
            middle = (low + high) // 2
            mixed = [own[[kinds[n >= middle]]] for n, own in enumerate(table.columns)]
            low, high = (middle, high) if self._reaches(table.build(mixed)) else (low, middle)
        return low

    def _reaches(self, row: Any) -> bool:
        try:
            return bool(self._calls(row))
        except RowsRefusedError:  # as when another segment's model gets no rows
            return False


def _halves(piece: Array, keys: Array) -> list[Array]:
    """Cut between two values of the sorted keys, as near to the middle as that can be."""
    cuts = np.flatnonzero(np.diff(keys[piece])) + 1
    middle = len(piece) // 2
    cut = cuts[np.abs(cuts - middle).argmin()] if len(cuts) else middle
    return [half for half in np.split(piece, [cut]) if len(half)]


def _for_every_row(calls: list[Any], count: int) -> Any:
    """Return the model's input if it got all rows in their order, at once or one by one."""
    sizes = list(map(count_of, calls))
    if count in sizes:
        whole = calls[sizes.index(count)]
        is_shuffled = hasattr(whole, "iloc") and not whole.index.is_monotonic_increasing
        if is_shuffled and set(whole.index) == set(range(count)):
            return whole.sort_index()
        return whole
    return _joined(calls) if sizes == [1] * count else None


def _places_by_index(calls: list[Any], rows: Any) -> Array | None:
    """An index that counts from 0 may have been reset, and so says nothing."""
    if not all(hasattr(own, "iloc") for own in (rows, *calls)) or not rows.index.is_unique:
        return None
    if all(own.index.equals(pd.RangeIndex(len(own))) for own in calls):
        return None
    places = np.concatenate([rows.index.get_indexer(own.index) for own in calls])
    return places if places.min() >= 0 and len(set(places.tolist())) == len(places) else None


def _joined(parts: list[Any]) -> Any:
    with asking_a_model():  # the code may give it rows of several widths
        if hasattr(parts[0], "iloc"):
            return pd.concat(parts)
        if scipy.sparse.issparse(parts[0]):
            return scipy.sparse.vstack(parts).tocsr()
        if isinstance(parts[0], list):
            return [row for part in parts for row in part]
        return np.concatenate(parts)
