"""Sends alerts to a Slack-compatible webhook. Its address is a secret, and is never shown."""

import contextlib
import json
import os
import time
import urllib.error
import urllib.request

from onnx_parity.errors import AbsentObjectError, ParityError, UsageError
from onnx_parity.history.nights import nights_before
from onnx_parity.pipeline.plan import load_plan
from onnx_parity.reports.alerts import alert_for, for_slack
from onnx_parity.storage.store import Store

VARIABLE = "ONNX_PARITY_WEBHOOK"
_PAUSES = (0, 1, 3)


def webhook() -> str | None:
    url = os.environ.get(VARIABLE) or None
    if url is not None and not url.startswith(("http://", "https://")):
        raise UsageError(f"{VARIABLE} must be an address that starts with https://.")
    return url


def send(text: str) -> None:
    if (url := webhook()) is None:
        return
    body, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=10):
                return
        except Exception as error:
            why = f"HTTP {error.code}" if isinstance(error, urllib.error.HTTPError) else "no answer"
    raise ParityError(f"The alert was not delivered ({why}). Check {VARIABLE}.")


def alert_run(run_id: str) -> None:
    """Alert at most once. A run that -k or a flag has narrowed has someone watching it."""
    store, plan = Store(), load_plan(run_id)
    if not webhook() or plan.run.patterns or plan.suite.narrowed:
        return
    with contextlib.suppress(AbsentObjectError):
        if store.get_record(run_id, "alert")["problem"] is None:
            return
    last = next(nights_before(store, plan.run.suite, run_id), None)
    # A night that MLflow missed was called incomplete, whatever its checks said.
    verdict = (
        None if last is None else last.verdict if store.is_published(last.run) else "incomplete"
    )
    text = alert_for(store.get_outcome(run_id), verdict, last.failing if last else ())
    if text is not None:
        problem = None
        try:
            send(text)
        except ParityError as error:
            problem = str(error)
        store.put_record(run_id, "alert", {"text": text, "problem": problem})


def alert_stop(suite: str, why: str) -> None:
    """For a run that ended before it had a report."""
    with contextlib.suppress(ParityError):
        send(for_slack(f"onnx-parity {suite}: incomplete. The run did not finish. {why}"))
