"""The jobs that set the two sides of an upgrade beside each other: their answers, and their speed.

A worker holds one side's file, and runs it for a moment whenever it has its turn.
"""

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Leaves, flatten
from onnx_parity.core.comparator.tolerance import BITWISE
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.storage.bundle import Bundle, unpack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.session import Feeds, Session
from onnx_parity.verify.conclusion import conclude
from onnx_parity.verify.tolerances import Strictness, measure_tolerance
from onnx_parity.verify.trials import batch_of

_TURN_SECONDS = 0.002
_SESSIONS, _SMALL_FILE = 11, 1 << 20
_STRIDE = 64 * 37  # bytes: it reaches each cache line of a page
# The others aim at thresholds or lose digits, so that a change of the last bit shows.
_STEADY_PROBES = ("missing-", "zeros", "negatives", "known-", "unseen-", "empty-", "text-", "dates")
_OTHER_ROWS = "The two sides did not get the same rows. Let `data` name rows that stay the same."
_TOO_MANY = "Its answers are too many to compare with those of the other side. Give it fewer rows."
_ADVICE = (
    "Stay on the installed releases, or train the model again under the new ones. To accept the "
    "difference, add a `[[tolerance]]`."
)


def changed_answers(suite: Suite, case: str, installed: bytes, new: bytes) -> list[Check]:
    """A model and its new file can agree with each other, and both differ from before."""
    old, now, link = unpack(installed), unpack(new), Link(case, "export")
    real = old.batches[0]
    before, after = ([flatten(own.batches[0].expected), *own.later_answers] for own in (old, now))
    if (real.rows, len(before)) != (now.batches[0].rows, len(after)):
        return [link.whole("missing", _OTHER_ROWS, "answers", shareable=_OTHER_ROWS)]
    pairs = [("your rows", *leaves) for leaves in zip(before, after, strict=True)]
    pairs += _same_probes(old, now)
    strictness = Strictness(pooled=old.stands_alone)
    tolerance = measure_tolerance(suite, link, strictness, real, before[0], old.methods)
    for inputs, expected, actual in pairs:
        if len(expected) == len(actual) and expected.keys() != actual.keys():  # only their names
            actual = dict(zip(expected, actual.values(), strict=True))
        if not (diff := compare(expected, actual, tolerance)).agrees:
            batch = batch_of("answers", expected)
            check = conclude(link, batch, diff, ("the installed releases", "the new ones"))
            said = f"The model itself answers {inputs} otherwise under the new releases."
            check = replace(check, finding=f"{said} {check.finding}", shareable=said)
            return [replace(check, kind="answers", inputs=None).advised(_ADVICE)]
    if not all(before):
        return [link.whole("missing", _TOO_MANY, "answers", shareable=_TOO_MANY)]
    return []


def _same_probes(old: Bundle, new: Bundle) -> Iterator[tuple[str, Leaves, Leaves]]:
    now = {batch.name: batch for batch in new.batches}
    for before in (own for own in old.batches if own.name.startswith(_STEADY_PROBES)):
        after = now.get(before.name)
        if after is None or before.tied_rows or after.tied_rows:
            continue
        if compare(flatten(before.feeds), flatten(after.feeds), BITWISE).agrees:
            yield f"the probe {before.name}", flatten(before.expected), flatten(after.expected)


@dataclass
class _Held:
    sessions: list[Session]
    feeds: Feeds
    core: int | None


_held: list[_Held] = []


def hold(suite: Suite, packed: bytes, core: int) -> bool:
    """Load a bundle's file for `take_turn`. Tell whether it takes any number of rows.

    Where its arrays happen to lie in memory can change a small model's time. So the
    turns go through several sessions, and their inputs start at other places.
    """
    bundle, spec = unpack(packed), suite.primary
    count = _SESSIONS if len(bundle.model) < _SMALL_FILE else 1
    sessions = [open_session(spec, bundle.model, suite.folder) for _ in range(count)]
    _held[:] = [_Held(sessions, bundle.batches[0].feeds, core if spec.threads == 1 else None)]
    try:
        with asking_a_model():
            for rows in (1, 3):
                _call(rows, 0)()
    except RowsRefusedError:
        return False
    return not sessions[0].takes_one_row


def _call(rows: int, turn: int) -> Callable[[], object]:
    """Return a call on so many rows, or with 0 on the inputs as they are."""
    [held] = _held
    session = held.sessions[turn % len(held.sessions)]
    feeds = {name: _placed(_resized(value, rows), turn) for name, value in held.feeds.items()}
    is_plain = not session.takes_one_row and all(isinstance(v, np.ndarray) for v in feeds.values())
    run = session.run if is_plain else session
    return lambda: run(feeds)


def _resized(value: Any, rows: int) -> Any:
    if not rows or getattr(value, "ndim", 1) == 0:
        return value
    places = np.arange(rows) % len(value)
    return value[places] if isinstance(value, np.ndarray) else [value[n] for n in places]


def _placed(value: Any, turn: int) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        return value
    room = np.empty(value.nbytes + mmap.PAGESIZE, np.uint8)
    start = (turn * _STRIDE - room.ctypes.data) % mmap.PAGESIZE
    moved = room[start : start + value.nbytes].view(value.dtype).reshape(value.shape)
    moved[...] = value
    return moved


def take_turn(rows: int, turn: int) -> float:
    """Return the seconds of the quickest call in a moment. Other work can only slow one down."""
    call, quickest = _call(rows, turn), float("inf")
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
