"""Fills in the fields of a check that was stored before they existed.

This is the only place that reads a check's meaning from its id or its message.
"""

import re
from collections.abc import Mapping
from typing import Any

_ACTION = re.compile(r"Could not (train|convert|reserialize|load|run)\b")
_REPLAYED = re.compile(r"The file of run (\S+): ")


def parts_of_message(stored: Mapping[str, Any]) -> dict[str, Any]:
    finding = stored.get("message", "")
    for advice in stored.get("advice") or ():
        finding = finding.replace(f" {advice}", "")
    finding, opening, rest = finding.partition(" This is not covered by the expectation ")
    return {"finding": finding, "not_covered": opening.lstrip() + rest or None}


def added_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    fields, message = {"kind": "inputs"}, stored.get("message", "")
    if stored["inputs"] is None:
        fields["kind"] = re.sub(r"-[AB]$", "", stored["id"].rpartition(":")[2])
    if replayed := _REPLAYED.match(message):
        fields["replayed_run"], message = replayed[1], message[replayed.end() :]
    if action := _ACTION.match(message):
        fields["action"] = action[1]
        fields["failure"] = failure_type_in(message[action.end() :].partition(": ")[2])
    return fields


def failure_type_in(reason: str) -> str:
    if re.match(r"(it )?(crashed with|ended its process)", reason):
        return "crash"
    if re.match(r"(it )?timed out", reason):
        return "timeout"
    return "unavailable" if reason.startswith("it did not start") else "error"
