"""A version's records as its tags, and the tags that show the verdict. See docs/formats.md."""

import calendar
import contextlib
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from onnx_parity.core.errors import ParityError
from onnx_parity.core.results.check import ALONE
from onnx_parity.core.storage.backends import check_format
from onnx_parity.inputs.registered import SHA256_TAG, Version
from onnx_parity.reporting.gating.records import Record
from onnx_parity.reporting.gating.standing import shown

FORMAT = 2  # the first had only the tags that show the verdict, and no number
FORMAT_TAG, VERDICT, RELAXED = "parity.format", "parity.verdict", "parity.relaxed"
CHECKED_AT, RUN, RUN_ID = "parity.checked_at", "parity.run", "parity.run_id"
CHECKED_AS = "parity.checked_as"
_RECORD = "parity.record."
_WORST_FIRST = ("fail", "incomplete", "relaxed", "pass")


def tag_of(record: Record) -> str:
    return _RECORD + record.key


def records_in(version: Version) -> list[Record]:
    """Return a version's records. The verdict that an earlier release left becomes one."""
    tags, found = version.tags, []
    try:
        check_format(int(tags.get(FORMAT_TAG, 1)), FORMAT, f"The verdict of {version.uri}")
        found = [Record.from_json(text) for key, text in tags.items() if key.startswith(_RECORD)]
    except (ValueError, TypeError) as error:
        raise ParityError(
            f"The `parity.` tags of {version.uri} were changed by hand, and cannot be read. "
            "Delete them, and check the version again."
        ) from error
    return found if FORMAT_TAG in tags else [*_of_first_format(tags), *found]


def _of_first_format(tags: Mapping[str, str]) -> list[Record]:
    """Its tags do not say whether the file was shipped, so it is taken to be."""
    if (verdict := tags.get(VERDICT)) not in ("pass", "fail"):
        return []
    run, started = tags.get(RUN, ""), 0
    with contextlib.suppress(ValueError):
        started = calendar.timegm(time.strptime(run[:15], "%Y%m%d-%H%M%S"))
    facts = (started, run, tags.get(RUN_ID, ""))
    return [
        Record("pass" if verdict == "pass" else "fail", *facts, sha256, is_shipped=True)
        for sha256 in hashes_in(tags)
    ]


def hashes_in(tags: Mapping[str, str]) -> list[str]:
    """The first format listed several, where one run had checked several files."""
    return [sha256 for sha256 in tags.get(SHA256_TAG, "").split(",") if sha256]


def time_of(record: Record) -> str | None:
    """Return the time as the tag has it, or None for a verdict of the first format."""
    if not (record.form or record.is_of_version):
        return None
    return datetime.fromtimestamp(record.time, UTC).isoformat(timespec="milliseconds")


def changes_to(old: Mapping[str, str], records: Sequence[Record]) -> dict[str, str | None]:
    """Return the tags to set or, if None, to delete, for a version to have these records.

    They are in an order that leaves no false pass wherever the writing breaks off.
    """
    kept: dict[str, str | None] = {tag_of(record): record.to_json() for record in records}
    failures_first = sorted(records, key=lambda record: record.verdict != "fail")
    wanted = {tag_of(record): kept[tag_of(record)] for record in failures_first}
    wanted[FORMAT_TAG] = str(FORMAT)
    details: dict[str, str | None] = {}
    verdict = "incomplete"
    if record := shown(records):
        verdict = record.verdict
        details = {RUN: record.run, RUN_ID: record.run_id, CHECKED_AT: time_of(record)}
        details[RELAXED] = record.relaxations or None
        details[CHECKED_AS] = "file" if record.form == ALONE else None
        if record.sha256 or not record.is_of_version:  # a registered file keeps its hash
            details[SHA256_TAG] = record.sha256 or None
    before = _WORST_FIRST.index(old[VERDICT]) if old.get(VERDICT) in _WORST_FIRST else 0
    if _WORST_FIRST.index(verdict) < before:
        wanted |= {VERDICT: verdict, **details}
    else:
        wanted |= {**details, VERDICT: verdict}
    wanted |= {key: None for key in old if key.startswith(_RECORD) and key not in kept}
    return {key: value for key, value in wanted.items() if old.get(key) != value}
