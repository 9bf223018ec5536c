"""Automations, which Prefect's server carries out even when no worker is left."""

import itertools
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.publishing.webhook import VARIABLE, webhook
from onnx_parity.tasks import names
from onnx_parity.tasks.liveness import RESUMING_SECONDS

HEARTBEAT_SECONDS = 30  # the least that Prefect allows
_NEW_MACHINE_SECONDS = 3600  # for which a run may wait until a cluster has grown
_TICKS = 400  # scheduled times to sample, enough to find a schedule's longest gap
# For each automation: the event after which silence means that a run is dead, and for how long.
WATCHES = {
    "onnx-parity: end runs without a heartbeat": ("heartbeat", 3 * HEARTBEAT_SECONDS),
    "onnx-parity: end runs that never start": ("Pending", 300),
    "onnx-parity: end runs that nobody is left to cancel": ("Cancelling", 300),
}
_RESUMING = "onnx-parity: resume parents that were killed"
AUTOMATIONS = (*WATCHES, _RESUMING)  # that every fleet has
_NOT_RESUMED = "onnx-parity: alert when a killed parent is not resumed"
_NOT_RESUMED_SECONDS = 120
_PARENTS: Any = {"prefect.resource.role": "flow", "prefect.resource.name": names.FLEET_FLOW}


def watch_runs(client: SyncPrefectClient, *, scales_from_zero: bool) -> None:
    for name, (event, seconds) in WATCHES.items():
        is_slow = scales_from_zero and event == "Pending"
        _watch(client, name, event, _NEW_MACHINE_SECONDS if is_slow else seconds)
    _watch_parents(client, _NEW_MACHINE_SECONDS if scales_from_zero else _NOT_RESUMED_SECONDS)


def _watch_parents(client: SyncPrefectClient, seconds: float) -> None:
    """Schedule a crashed parent again, and alert if it is not running after `seconds`."""

    def unless_going_on(within: float, *events: str, **labels: str) -> EventTrigger:
        states = (*events, "Running", "Completed", "Failed", "Cancelled")
        return EventTrigger(
            match={"prefect.resource.id": "prefect.flow-run.*", **labels},
            match_related=_PARENTS,
            after={"prefect.flow-run.Crashed"},
            expect={f"prefect.flow-run.{state}" for state in states},
            for_each={"prefect.resource.id"},
            posture=Posture.Proactive,
            threshold=1,
            within=timedelta(seconds=within),
        )

    # One that never ran cannot be loaded, and would only crash again.
    has_run = {"prefect.run-count": "!0"}
    trigger = unless_going_on(RESUMING_SECONDS, "AwaitingRetry", "Scheduled", **has_run)
    again = ChangeFlowRunState(
        name="AwaitingRetry", force=False, state=StateType.SCHEDULED, message="It will be resumed."
    )
    _put(client, AutomationCore(name=_RESUMING, trigger=trigger, actions=[again]))
    if (url := webhook()) is not None:
        notify = _notification(
            url,
            "onnx-parity {{ event.resource.name }}: incomplete. Its parent flow was killed, and no "
            "worker has resumed it. Try `onnx-parity doctor`.",
        )
        alert = AutomationCore(
            name=_NOT_RESUMED, trigger=unless_going_on(seconds), actions=[notify]
        )
        _put(client, alert)


def _notification(url: str, template: str) -> SendNotification:
    secrets: Any = {"url": url}  # which Prefect stores encrypted, and masks
    block: Any = CustomWebhookNotificationBlock(
        name=names.TAG,
        url="{{url}}",
        json_data={"text": "{{body}}"},
        secrets=secrets,
        headers=None,
        cookies=None,
    )
    saved = block.save(f"{names.TAG}-webhook", overwrite=True)
    return SendNotification(block_document_id=saved, subject="onnx-parity", body=template)


def _watch(client: SyncPrefectClient, name: str, event: str, seconds: float) -> None:
    """End runs that are silent for `seconds` after `event`: a killed one would stay Running."""
    ours: Any = {"prefect.resource.role": "tag", "prefect.resource.id": f"prefect.tag.{names.TAG}"}
    trigger = EventTrigger(
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related=ours,
        after={f"prefect.flow-run.{event}"},
        expect={"prefect.flow-run.*"},
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        threshold=1,
        within=timedelta(seconds=seconds),
    )
    ending = StateType.CANCELLED if event == "Cancelling" else StateType.CRASHED
    end = ChangeFlowRunState(
        name=None, force=False, state=ending, message=f"Nothing was heard of it for {seconds} s."
    )
    _put(client, AutomationCore(name=name, trigger=trigger, actions=[end]))


def _put(client: SyncPrefectClient, automation: AutomationCore) -> None:
    if existing := client.read_automations_by_name(automation.name):
        client.update_automation(existing[0].id, automation)
    else:
        client.create_automation(automation)


def _missed_run_alert_name(suite: Suite) -> str:
    return f"onnx-parity: alert when {suite.name} does not run"


def stop_watching(client: SyncPrefectClient, suite: Suite) -> None:
    for automation in client.read_automations_by_name(_missed_run_alert_name(suite)):
        client.delete_automation(automation.id)


def watch_schedule(client: SyncPrefectClient, suite: Suite) -> str:
    """Alert when no run has reached a verdict for the schedule's longest gap, plus the deadline."""
    assert suite.schedule is not None
    if (url := webhook()) is None:
        if client.read_automations_by_name(_missed_run_alert_name(suite)):
            return f"The alert for a {suite.name} that does not run stays as it was"
        return f"No alert if {suite.name} does not run: set {VARIABLE}, and deploy again"
    ticks = CronSim(suite.schedule.cron, datetime.now(ZoneInfo(suite.schedule.timezone)))
    times = [tick.astimezone(UTC) for tick in itertools.islice(ticks, _TICKS)]
    within = max(b - a for a, b in itertools.pairwise(times)) + timedelta(
        seconds=suite.fleet.deadline
    )
    deployment = client.read_deployment_by_name(f"{names.FLEET_FLOW}/{suite.name}")
    ours: Any = {"prefect.resource.id": f"prefect.deployment.{deployment.id}"}
    trigger = EventTrigger(
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related=ours,
        expect={"prefect.flow-run.Completed", "prefect.flow-run.Failed"},
        posture=Posture.Proactive,
        threshold=1,
        within=within,
    )
    hours = f"{within.total_seconds() / 3600:.3g} hours"
    name = suite.name.replace("{", "(").replace("}", ")")  # the body is a template
    notify = _notification(
        url, f"onnx-parity {name}: did not run. No verdict for {hours}; try `onnx-parity doctor`."
    )
    _put(
        client,
        AutomationCore(name=_missed_run_alert_name(suite), trigger=trigger, actions=[notify]),
    )
    return f"An alert goes out if {suite.name} gives no verdict for {hours}"
