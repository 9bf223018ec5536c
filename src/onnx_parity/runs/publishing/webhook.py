"""Sends alerts to a Slack-compatible webhook. Its address is a secret, and is never shown."""

import contextlib
import logging
import os
import urllib.error
import urllib.request

from onnx_parity.core.errors import AbsentObjectError, ParityError, UsageError
from onnx_parity.reporting.alerts import alert_for, for_slack
from onnx_parity.runs.history.nights import NEWEST, nights_before
from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.store.objects import Store

VARIABLE = "ONNX_PARITY_WEBHOOK"
_RETRIED = (429, 500, 502, 503, 504)


def webhook() -> str | None:
    url = os.environ.get(VARIABLE) or None
    if url is not None and not url.startswith(("http://", "https://")):
        raise UsageError(f"{VARIABLE} must be an address that starts with https://.")
    return url


def send(text: str) -> None:
    if (url := webhook()) is None:
        return
    import httpx  # slow to import, and most runs send no alert
    from httpx_retries import Retry, RetryTransport

    for name in ("httpx", "httpx_retries"):  # they log the address
        logging.getLogger(name).setLevel(logging.WARNING)
    retry = Retry(total=2, backoff_factor=1, allowed_methods=["POST"], status_forcelist=_RETRIED)
    try:
        address = httpx.URL(url)
        # A client with a transport of its own does not look for a proxy in the environment.
        proxies = {} if urllib.request.proxy_bypass(address.host) else urllib.request.getproxies()
        transport = RetryTransport(httpx.HTTPTransport(proxy=proxies.get(address.scheme)), retry)
        with httpx.Client(transport=transport, timeout=10) as client:
            client.post(address, json={"text": text}).raise_for_status()
    except Exception as error:
        why = (
            f"HTTP {error.response.status_code}"
            if isinstance(error, httpx.HTTPStatusError)
            else "no answer"
        )
        raise ParityError(f"The alert was not delivered ({why}). Check {VARIABLE}.") from None


def alert_run(run_id: str) -> None:
    """Send a run's alert, at most once. Skip runs narrowed by flags: someone is watching those."""
    store, plan = Store(), load_plan(run_id)
    if not webhook() or plan.run.patterns or plan.suite.narrowed:
        return
    with contextlib.suppress(AbsentObjectError):
        if store.get_record(run_id, "alert")["problem"] is None:
            return
    last = next(nights_before(store, plan.run.suite, run_id), None)
    # A run that was not published to MLflow was reported as incomplete, whatever its checks.
    verdict = (
        None if last is None else last.verdict if store.is_published(last.run) else "incomplete"
    )
    newest = next(nights_before(store, plan.run.suite, NEWEST), None)
    if newest is not None and newest.run > run_id:
        verdict = None  # it is published late, so a recovery may no longer be true
    text = alert_for(
        store.get_outcome(run_id, as_summary=True), verdict, last.failing if last else ()
    )
    if text is not None:
        problem = None
        try:
            send(text)
        except ParityError as error:
            problem = str(error)
        store.put_record(run_id, "alert", {"text": text, "problem": problem})


def alert_stop(suite: str, why: str) -> None:
    """Send an alert for a run that ended before it had a report."""
    with contextlib.suppress(ParityError):
        send(for_slack(f"onnx-parity {suite}: incomplete. The run did not finish. {why}"))
