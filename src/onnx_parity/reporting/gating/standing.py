"""Decides which of a version's records still stand, and which one its tags show.

The rules go by the records' times, so it does not matter in which order runs are published.
docs/gating.md states them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from onnx_parity.core.results.check import ALONE
from onnx_parity.reporting.gating.records import Record

HasRows = Callable[[Record, Record], bool]  # whether the first had all the rows of the second
_MOST_FAILURES, _MOST_PASSES = 20, 10  # Unity Catalog allows a version 50 tags


def with_added(old: Sequence[Record], new: Iterable[Record], has_rows: HasRows) -> list[Record]:
    """Return the records that stand once `new` are added."""
    records = {r.key: r for r in new if not _avoids_the_rows(r, old)} | {r.key: r for r in old}
    shipped = {r.sha256 for r in records.values() if r.is_shipped}
    every = [replace(r, is_shipped=r.sha256 in shipped) for r in _by_time(records.values())]
    # Once a file has been compared with a model, a pass without one says too little.
    compared = {r.sha256 for r in every if r.form != ALONE}
    passes = [r for r in every if r.verdict != "fail"]
    passes = [r for r in passes if r.form != ALONE or r.sha256 not in compared]

    failures = []
    for failure in (r for r in every if r.verdict == "fail"):
        verdicts = {p.verdict for p in passes if _clears(p, failure, has_rows)}
        if "pass" not in verdicts and not (verdicts and failure.is_of_version):
            failures.append(replace(failure, is_accepted=failure.is_accepted or bool(verdicts)))
    failures = _joined(failures)
    valid = [p for p in passes if not any(blocks(failure, p) for failure in failures)]
    newest = _by_time({(_file(p), p.verdict): p for p in valid}.values())
    # The pass with the most rows is kept too, for a failure that is published late.
    fullest = {(_file(p), p.verdict): p for p in sorted(valid, key=lambda p: p.rows)}.values()
    spare = [p for p in fullest if p not in newest]
    most_needed = [*spare, *sorted(newest, key=_rank)][-_MOST_PASSES:]
    return _by_time([*failures[-_MOST_FAILURES:], *most_needed])


def shown(records: Iterable[Record]) -> Record | None:
    """Return the record that the version's tags show: the newest on the files that matter most."""
    every, found, has_plain_pass = _by_time(records), None, False
    highest = max((_rank(r) for r in every if not r.is_accepted), default=0)
    for record in (r for r in every if _rank(r) == highest):
        if record.verdict != "relaxed" or not has_plain_pass:
            found = found if record.is_accepted else record
            has_plain_pass = record.verdict == "pass"
    return found


def blocks(failure: Record, passed: Record) -> bool:
    """Tell whether a failure that stands makes a pass worthless, be that earlier or later."""
    is_about_it = (
        failure.is_of_version
        or failure.sha256 == passed.sha256
        or (_is_same_conversion(failure, passed) and not passed.is_shipped)
    )
    return is_about_it and not (failure.is_accepted and passed.verdict == "relaxed")


def _by_time(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (record.time, record.verdict == "fail"))


def _rank(record: Record) -> int:
    """A file that somebody has comes first, then one that `export` would write, then the stock."""
    if record.is_shipped or record.is_of_version:
        return 2
    return int(record.form in ("repaired", "portable"))


def _file(record: Record) -> str:
    """Stock conversions count as one file, since their bytes can differ from one to the next."""
    is_stock = record.form == "stock" and not record.is_shipped
    return record.form if is_stock else record.sha256 or record.form


def _is_same_conversion(failure: Record, passed: Record) -> bool:
    return failure.form == passed.form and (failure.form == "stock" or not failure.sha256)


def _avoids_the_rows(new: Record, old: Sequence[Record]) -> bool:
    """From fewer rows `export` can write other bytes, which would slip past the failure."""
    if new.verdict == "fail" or new.form not in ("repaired", "portable"):
        return False
    if any(r.sha256 == new.sha256 for r in old):  # the file has a history of its own
        return False
    failures = (r for r in old if r.verdict == "fail" and not r.is_accepted)
    return any(r.form == new.form and r.rows > new.rows and r.time < new.time for r in failures)


def _clears(passed: Record, failure: Record, has_rows: HasRows) -> bool:
    """Tell whether a pass came later, and ran what had failed."""
    if passed.time <= failure.time:
        return False
    if failure.is_of_version:
        return passed.is_of_version
    if failure.sha256 != passed.sha256 and not _is_same_conversion(failure, passed):
        return False
    if set(failure.targets) - set(passed.targets):
        return False
    if not failure.form:  # an earlier release did not record what failed
        return not passed.left_out and passed.rows >= failure.rows
    if not failure.inputs:  # it was not converted, or did not load
        return passed.rows >= failure.rows
    if set(failure.inputs) & {*passed.left_out, *passed.refused}:
        return False
    if failure.inputs == ["data"]:
        return passed.rows_hash == failure.rows_hash or has_rows(passed, failure)
    return _drawn_from(passed) == _drawn_from(failure)


def _drawn_from(record: Record) -> tuple[object, ...]:
    """Other rows, another order or another seed give other probes."""
    return record.rows_hash, record.order_hash, record.seed


def _joined(failures: Sequence[Record]) -> list[Record]:
    """Keep one record for a file that fails on the same rows night after night."""
    found: dict[tuple[object, ...], Record] = {}
    for new in failures:
        key = (_file(new), _drawn_from(new), new.is_of_version, new.is_accepted)
        old = found.pop(key, new)
        found[key] = replace(
            new,
            rows=max(old.rows, new.rows),
            targets=sorted({*old.targets, *new.targets}),
            inputs=sorted({*old.inputs, *new.inputs}),
        )
    return list(found.values())
