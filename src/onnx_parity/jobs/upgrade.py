"""The jobs that set the two sides of an upgrade beside each other: their answers, and their speed.

A worker holds one side's file, and runs it for a moment whenever it has its turn.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.storage.bundle import unpack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.session import Feeds, Session
from onnx_parity.verify.conclusion import conclude
from onnx_parity.verify.tolerances import Strictness, measure_tolerance

_TURN_SECONDS = 0.002
_ADVICE = (
    "Stay on the installed releases, or train the model again under the new ones. To accept the "
    "difference, add a `[[tolerance]]`."
)


def changed_answers(suite: Suite, case: str, installed: bytes, new: bytes) -> list[Check]:
    """A model and its new file can agree with each other, and both differ from before."""
    old, link = unpack(installed), Link(case, "export")
    before, now = old.batches[0], unpack(new).batches[0]
    if before.rows != now.rows:
        message = (
            "The two sides did not get the same rows. Let `data` name rows that stay the same."
        )
        return [link.whole("missing", message, "answers", shareable=message)]
    expected, actual = flatten(before.expected), flatten(now.expected)
    if len(expected) == len(actual) and expected.keys() != actual.keys():  # only their names
        actual = dict(zip(expected, actual.values(), strict=True))
    strictness = Strictness(pooled=old.stands_alone)
    tolerance = measure_tolerance(suite, link, strictness, before, expected, old.methods)
    if (diff := compare(expected, actual, tolerance)).agrees:
        return []
    check = conclude(link, before, diff, ("the installed releases", "the new ones"))
    opening = "The model itself answers otherwise under the new releases."
    shareable = f"{opening} {check.differing_rows} of {check.rows} rows differ."
    check = replace(check, finding=f"{opening} {check.finding}", shareable=shareable)
    return [replace(check, id=link.name("answers"), kind="answers", inputs=None).advised(_ADVICE)]


@dataclass
class _Held:
    session: Session
    feeds: Feeds
    core: int | None


_held: list[_Held] = []


def hold(suite: Suite, packed: bytes, core: int) -> int:
    """Load a bundle's file for `take_turn`. Return its rows, or 0 if their number is fixed."""
    bundle, spec = unpack(packed), suite.primary
    real, session = bundle.batches[0], open_session(spec, bundle.model, suite.folder)
    _held[:] = [_Held(session, real.feeds, core if spec.threads == 1 else None)]
    try:
        for rows in (1, 3):
            _call(rows)()
    except Exception:  # whatever the engine says of another size
        return 0
    return 0 if session.takes_one_row else real.rows


def _call(rows: int) -> Callable[[], object]:
    """Return a call on so many rows, or with 0 on the inputs as they are."""
    [held] = _held
    feeds = {name: _resized(value, rows) if rows else value for name, value in held.feeds.items()}
    is_plain = not held.session.takes_one_row and all(
        isinstance(v, np.ndarray) for v in feeds.values()
    )
    run = held.session.run if is_plain else held.session
    return lambda: run(feeds)


def _resized(value: Any, rows: int) -> Any:
    if isinstance(value, np.ndarray):
        return value[np.arange(rows) % len(value)] if value.ndim else value
    return [value[n % len(value)] for n in range(rows)]


def take_turn(rows: int) -> float:
    """Return the seconds of the quickest call in a moment. Other work can only slow one down."""
    call, quickest = _call(rows), float("inf")
    with _on_core(_held[0].core):
        end = (now := time.perf_counter()) + _TURN_SECONDS
        while now < end:
            call()
            started, now = now, time.perf_counter()
            quickest = min(quickest, now - started)
    return quickest


@contextlib.contextmanager
def _on_core(number: int | None) -> Iterator[None]:
    """Both sides get the same core, since a machine's cores need not be equally fast."""
    if number is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[number % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
