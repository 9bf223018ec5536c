"""Finds the runs that MLflow has missed, and publishes them."""

import contextlib
import time
from collections.abc import Callable, Iterator

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError, ParityError, describe
from onnx_parity.core.results.report import RunInfo
from onnx_parity.runs.judge import judge_run
from onnx_parity.runs.publishing import publish_run
from onnx_parity.runs.store import Store

MOST_AT_ONCE = 5
_PUBLISHING_SECONDS = 1800  # for which a run is left to whoever may be publishing it
_ABANDONED_SECONDS = 7 * 86400  # after which a run without a report is no longer looked at
_SETTLED = ("publishing", "settled")  # the newest run up to which nothing is owed

HasCrashed = Callable[[str], bool]  # of a Prefect flow run's id


def owed_runs(store: Store, has_crashed: HasCrashed = lambda _: False) -> list[str]:
    """Return them, the oldest first. A run whose flow crashed is owed too, and has no report."""
    settled = before = ""
    with contextlib.suppress(AbsentObjectError, CorruptObjectError):
        settled = before = store.get_note(*_SETTLED)
    owed, is_open = [], False
    for run in (run for run in store.runs() if run > before):
        state = None
        with contextlib.suppress(AbsentObjectError, CorruptObjectError):
            state = _is_owed(store, run, has_crashed)
        owed += [run] if state else []
        is_open |= state is not False
        settled = settled if is_open else run
    if settled != before:
        store.put_note(*_SETTLED, settled)
    return owed


def _is_owed(store: Store, run: str, has_crashed: HasCrashed) -> bool | None:
    """None means that it is too early to say."""
    if store.has_record(run, "publication"):
        return not store.is_published(run)
    is_judged = store.has_record(run, "report")
    facts = (
        store.get_summary(run).run if is_judged else RunInfo(**store.get_record(run, "plan")["run"])
    )
    assert facts is not None
    if facts.prefect_run_id and has_crashed(facts.prefect_run_id):
        return True
    age = time.time() - facts.started - facts.seconds
    if is_judged:
        return age > _PUBLISHING_SECONDS or None
    return False if age > _ABANDONED_SECONDS else None


def publish_owed(has_crashed: HasCrashed = lambda _: False) -> Iterator[str]:
    """Publish the oldest owed runs, and yield what became of each."""
    store, done = Store(), 0
    for number, run in enumerate(owed_runs(store, has_crashed)):
        if done == MOST_AT_ONCE or number == 2 * MOST_AT_ONCE:  # a few broken ones stop no other
            return
        with _claimed(store, run) as is_ours:
            if not is_ours or store.is_published(run):
                continue
            try:
                if not store.has_record(run, "report"):
                    judge_run(run, {})
                publish_run(run)
                done += 1
                yield f"Published the earlier run {run}, which MLflow had missed."
            except ParityError as error:
                yield f"The earlier run {run} is still owed. {describe(error)}"


@contextlib.contextmanager
def _claimed(store: Store, run: str) -> Iterator[bool]:
    """Keep two flows from publishing one run. The store has no lock, so the later write wins."""
    if store.has_record(run, "claim") and store.get_record(run, "claim") > time.time():
        yield False
        return
    store.put_record(run, "claim", until := time.time() + _PUBLISHING_SECONDS)
    time.sleep(1)
    if store.get_record(run, "claim") != until:
        yield False
        return
    try:
        yield True
    finally:
        store.put_record(run, "claim", 0)
