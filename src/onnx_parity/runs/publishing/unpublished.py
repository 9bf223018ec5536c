"""Finds the runs that MLflow has missed, and publishes them."""

import contextlib
import itertools
import time
from collections.abc import Callable, Collection, Iterator

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError, ParityError, describe
from onnx_parity.core.results.report import RunInfo
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import run_id_at
from onnx_parity.runs.publishing.publish import publish_run
from onnx_parity.runs.publishing.webhook import alert_run
from onnx_parity.runs.store.objects import Store

MOST_AT_ONCE = 5
_PUBLISHING_SECONDS = 1800  # for which a run is left to whoever may be publishing it
_ABANDONED_SECONDS = 7 * 86400  # after which a run without a report is no longer looked at
_SETTLED = ("publishing", "settled")  # the newest run up to which nothing is owed

HasCrashed = Callable[[str], bool]  # of a Prefect flow run's id


def owed_runs(store: Store, has_crashed: HasCrashed = lambda _: False) -> list[str]:
    """Return them, the oldest first. A run whose flow crashed is owed too, and has no report."""
    return [run for run, is_owed in _unsettled(store, has_crashed).items() if is_owed]


def _unsettled(store: Store, has_crashed: HasCrashed) -> dict[str, bool | None]:
    """Say of each run after the settled ones whether it is owed. None means too early to say."""
    settled = ""
    with contextlib.suppress(AbsentObjectError, CorruptObjectError):
        settled = store.get_note(*_SETTLED)
    return {run: _is_owed(store, run, has_crashed) for run in store.runs() if run > settled}


def _is_owed(store: Store, run: str, has_crashed: HasCrashed) -> bool | None:
    with contextlib.suppress(AbsentObjectError, CorruptObjectError):
        if store.has_record(run, "publication"):
            return not store.is_published(run)
        is_judged = store.has_record(run, "report")
        facts = (
            RunInfo(**store.get_record(run, "plan")["run"])
            if not is_judged
            else store.get_summary(run).run
        )
        assert facts is not None
        if facts.prefect_run_id and has_crashed(facts.prefect_run_id):
            return True
        if is_judged:
            return time.time() - facts.started - facts.seconds > _PUBLISHING_SECONDS or None
    # It is still going, or nothing of it can be read.
    return False if run < run_id_at(time.time() - _ABANDONED_SECONDS) else None


def publish_late(run: str) -> None:
    """Publish a stored run, and send the alert that it owes, even if MLflow is still away."""
    store = Store()
    if not store.has_record(run, "report"):  # its flow was killed: judge what it left
        judge_run(run, {})
    owes_alert = not store.is_published(run) or store.has_record(run, "alert")
    try:
        publish_run(run)
    finally:
        if owes_alert and store.has_record(run, "plan"):  # `check --log` has none, and no alert
            alert_run(run)


def publish_owed_about(versions: Collection[str]) -> None:
    """Publish the owed runs that checked one of the versions, so that no failure is overtaken."""
    store = Store()
    for run in owed_runs(store):
        with contextlib.suppress(ParityError):  # it stays owed
            if any(set(case.registered) & set(versions) for case in store.get_summary(run).cases):
                with _claimed(store, run) as is_ours:
                    if is_ours:
                        publish_late(run)


def publish_owed(has_crashed: HasCrashed = lambda _: False) -> Iterator[str]:
    """Publish the oldest owed runs, and yield what became of each."""
    store, done = Store(), 0
    states = _unsettled(store, has_crashed)
    if settled := list(itertools.takewhile(lambda run: states[run] is False, states)):
        store.put_note(*_SETTLED, settled[-1])
    for number, run in enumerate(filter(states.get, states)):
        if done == MOST_AT_ONCE or number == 2 * MOST_AT_ONCE:  # a few broken ones stop no other
            return
        with _claimed(store, run) as is_ours:
            if not is_ours or store.is_published(run):
                continue
            try:
                publish_late(run)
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
