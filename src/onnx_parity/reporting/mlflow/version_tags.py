"""Records a run's verdicts on the registered versions that it checked. See docs/gating.md."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.check import by_case
from onnx_parity.core.results.report import CaseRecord, Report
from onnx_parity.inputs.lineage import is_current, relatives, sources_of
from onnx_parity.inputs.registered import Version, if_present, write_tags
from onnx_parity.reporting.gating import tags
from onnx_parity.reporting.gating.gate import about_failure
from onnx_parity.reporting.gating.records import Record, records_of
from onnx_parity.reporting.gating.standing import blocks, shown, with_added
from onnx_parity.reporting.mlflow.models import Stored
from onnx_parity.reporting.mlflow.version_descriptions import describe_version

_TRIES = 4  # MLflow has no lock, so tags are read again until nobody else has changed them


class Tagger:
    def __init__(self, store: Stored, report: Report, run_id: str) -> None:
        """`run_id` is MLflow's."""
        self._store = store
        self._new: dict[str, list[Record]] = defaultdict(list)  # by the version's URI
        self._errors: list[Exception] = []
        checks = by_case(report.checks)
        for case in (case for case in report.cases if case.registered and case.id in checks):
            with self._going_on():
                found = records_of(report, case, checks[case.id], run_id)
                for version, own in _by_version(case, found):
                    self._new[version.uri] += own

    @contextlib.contextmanager
    def _going_on(self) -> Iterator[None]:
        """A version that refuses its tags must not keep another's failure from being recorded."""
        try:
            yield
        except Exception as error:
            self._errors.append(error)

    def write_failures(self) -> None:
        """Tag every version that did not pass. Call it first, since the rest may break off."""
        for uri, new in self._new.items():
            if not new or any(_is_failure(record) for record in new):
                with self._going_on():
                    self._write(uri, new)

    def write_passes(self) -> list[str]:
        """Tag the others. Return a note for each version whose tags do not show a plain pass."""
        notes: list[str] = []
        for uri, new in self._new.items():
            if new and not any(_is_failure(record) for record in new):
                with self._going_on():
                    notes += _notes(self._write(uri, new), new)
        if self._errors:
            raise self._errors[0]
        return notes

    def _write(self, uri: str, new: Sequence[Record]) -> Version | None:
        for _ in range(_TRIES):
            if (version := if_present(uri)) is None or (not new and tags.VERDICT in version.tags):
                break
            old = [self._with_rows(uri, record) for record in tags.records_in(version)]
            if any(map(_is_failure, new)):  # a clock that runs ahead must not outdate the failure
                old = [r for r in old if r.verdict == "fail" or r.time <= time.time()]
            if not (changes := tags.changes_to(version.tags, with_added(old, new, self._has_rows))):
                break
            write_tags(version, changes)
        else:  # its last write has not been read back
            version = if_present(uri)
        if version:
            describe_version(version)
        return version

    def _with_rows(self, uri: str, record: Record) -> Record:
        """An earlier release left the number of rows that failed in the store alone."""
        if record.verdict == "fail" and record.sha256 and not (record.form or record.rows):
            with contextlib.suppress(AbsentObjectError, CorruptObjectError):
                report = self._store.get_summary(record.run)
                cases = {case.id for case in report.cases if uri in case.registered}
                real = (c.rows for c in report.checks if c.case in cases and c.inputs == "data")
                return replace(record, rows=max(filter(None, real), default=0))
        return record

    def _has_rows(self, passed: Record, failure: Record) -> bool:
        from onnx_parity.core.storage.bundle import unpack
        from onnx_parity.inputs.row_hashes import has_all

        if passed.bundle and failure.bundle and passed.rows >= failure.rows:
            with contextlib.suppress(AbsentObjectError, CorruptObjectError):  # another store's
                bundles = (unpack(self._store.get_bundle(r.bundle)) for r in (passed, failure))
                return has_all(*(bundle.row_hashes for bundle in bundles))
        return False


def _is_failure(record: Record) -> bool:
    return record.verdict == "fail" and not record.is_accepted


def _by_version(
    case: CaseRecord, found: Sequence[Record]
) -> Iterator[tuple[Version, list[Record]]]:
    """Yield each version that a case's records are about, with those that are."""
    of_file = [record for record in found if not record.is_of_version]
    of_version = [record for record in found if record.is_of_version]
    for version in filter(None, map(if_present, case.registered)):
        if case.created.get(version.uri, version.created) != version.created:
            continue  # it was deleted, and its name and number were used again
        own = of_file if version.source is None else _as_served(version, case, of_file)
        # Under another alias it may still be the right file, and `gate` goes by the alias.
        faults = [r for r in of_version if r.inputs != ["stale"] or not is_current(version)]
        yield version, [*own, *(faults if version.source else ())]
        for record in (replace(r, is_of_version=False) for r in own if r.sha256):
            for other in relatives(version, record.sha256):
                if other.uri not in case.registered and _gets(other, record):
                    yield other, [record]


def _gets(other: Version, record: Record) -> bool:
    """Tell whether a record goes to a version that the check did not name."""
    if record.verdict != "fail" and other.is_first_format_file:
        return False
    return bool(other.source) or any(r.sha256 == record.sha256 for r in tags.records_in(other))


def _as_served(file: Version, case: CaseRecord, found: Sequence[Record]) -> list[Record]:
    """Return the records that count for a registered file, by what it was compared with."""
    sources, model = [source.uri for source in sources_of(file)], case.registered[0]
    if not sources or model in sources:
        return [replace(record, is_of_version=record.verdict != "fail") for record in found]
    # A model from a file may be its source, and another version is not.
    return [record for record in found if record.verdict == "fail" and model == file.uri]


def _notes(version: Version | None, new: Sequence[Record]) -> Iterator[str]:
    if version is None:
        return
    records, passed = tags.records_in(version), new[-1]
    verdict, record = version.tags.get(tags.VERDICT), shown(records)
    if record is not None and record.run == passed.run:
        if record.verdict == "relaxed":
            yield f"{version.uri} is tagged `relaxed`: {record.relaxations}."
    elif failure := standing_failure(records, passed):
        said = " ".join(about_failure(version, failure, "Repeat this check."))
        other = "" if verdict == "fail" else ", for another file. About this one:"
        yield f"{version.uri} stays tagged `{verdict}`{other or '.'} {said}"
    else:
        yield f"{version.uri} stays tagged `{verdict}`, by a check that counts for more."


def standing_failure(records: Sequence[Record], passed: Record) -> Record | None:
    """Return the failure that kept a pass out of the `records`, if one did."""
    if any(r.sha256 == passed.sha256 and r.verdict == passed.verdict for r in records):
        return None
    failures = [record for record in reversed(records) if record.verdict == "fail"]
    alike = (record for record in failures if record.form == passed.form)
    return next((record for record in failures if blocks(record, passed)), next(alike, None))
