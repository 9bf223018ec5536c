"""Decides from a version's tags whether a file may be released."""

import contextlib
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime

from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.results.check import EXAMPLES
from onnx_parity.inputs.lineage import relatives, stale_against, stale_message, why_sourceless
from onnx_parity.inputs.logged_models import logged_model
from onnx_parity.inputs.registered import (
    OUTSIDE,
    Version,
    alias_in,
    version_of,
)
from onnx_parity.reporting.gating import tags
from onnx_parity.reporting.gating.records import Record

OPEN, REFUSED, UNKNOWN = 0, 1, 3  # the exit codes of a pass, a failure and no verdict
_DAY = 86400
_CLOCKS_DIFFER = 3600  # seconds: a time that is further in the future says nothing of the age


@dataclass(frozen=True)
class File:
    name: str
    sha256: str


@dataclass(frozen=True)
class Decision:
    code: int
    reason: str
    fix: str = ""


@dataclass(frozen=True)
class _Pass:
    is_relaxed: bool
    relaxations: str
    checked_at: str | None

    @property
    def days_old(self) -> float | None:
        with contextlib.suppress(ValueError):
            then = datetime.fromisoformat(self.checked_at or "")
            then = then if then.tzinfo else then.replace(tzinfo=UTC)
            seconds = (datetime.now(UTC) - then).total_seconds()
            return max(seconds, 0) / _DAY if seconds > -_CLOCKS_DIFFER else None
        return None


def decide(
    uri: str, file: File | None, max_age: float | None = None, *, allow_relaxed: bool = False
) -> Decision:
    """Without a `file`, go by the one that the tags are about. `max_age` is in days."""
    if (version := version_of(uri)) is None:
        raise UsageError(
            f"{uri} is not a registered version. Give models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    alias = alias_in(uri)
    if alias and (now := stale_against(version, alias)):
        reason = stale_message(version, alias, now)
        return Decision(REFUSED, reason, refresh_command(version, alias, now))
    if alias and (gone := why_sourceless(version)):
        fix = f"Register it again from its source's new name, or ask about {version.uri} itself."
        return Decision(UNKNOWN, f"{gone} So it may be stale.", fix)
    again = f"Run: {check_command(version, file)}"
    hashes = [file.sha256] if file else tags.hashes_in(version.tags)
    others = (other for sha256 in hashes for other in relatives(version, sha256))
    for holder in (version, *(other for other in others if not other.is_first_format_file)):
        for failure in reversed(tags.records_in(holder)):
            is_about_it = failure.sha256 in hashes or (failure.is_of_version and holder is version)
            if failure.verdict == "fail" and is_about_it and not failure.is_accepted:
                is_own = holder is version or holder.uri == version.source
                repeat = again if is_own else f"Run: {check_command(holder, file)}"
                return Decision(REFUSED, *about_failure(holder, failure, repeat))

    verdict, is_tagged = version.tags.get(tags.VERDICT), _is_tagged(version, file)
    if verdict == "fail" and is_tagged:
        run = version.tags.get(tags.RUN, "unknown")
        return Decision(REFUSED, f"{version.uri} is tagged `fail`, by the run {run}.", again)
    if verdict not in ("pass", "relaxed", "fail"):
        return Decision(UNKNOWN, f"No check of {version.uri} has reached a verdict.", again)
    if not (passes := _passes(version, file)):
        assert file is not None
        reason = f"{file.name} has the hash {file.sha256[:12]}, and no such file has passed for "
        return Decision(
            REFUSED, f"{reason}{version.uri}. Its verdict is about another file.", again
        )
    if not (allowed := [own for own in passes if allow_relaxed or not own.is_relaxed]):
        reason = f"{version.uri} passed only with relaxed settings: {passes[0].relaxations}."
        return Decision(
            REFUSED, reason, f"To accept that, pass --allow-relaxed. Else {_low(again)}"
        )
    return _by_age(version, file, allowed, max_age, again)


def _low(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _is_tagged(version: Version, file: File | None) -> bool:
    return file is None or file.sha256 in tags.hashes_in(version.tags)


def _passes(version: Version, file: File | None) -> list[_Pass]:
    """Return the file's passes, a plain one first. The tags overrule the record that they show."""
    own, hashes = version.tags, [file.sha256] if file else tags.hashes_in(version.tags)
    records = [r for r in tags.records_in(version) if r.verdict != "fail" and r.sha256 in hashes]
    found = []
    if _is_tagged(version, file):
        is_relaxed = own[tags.VERDICT] == "relaxed"
        found = [_Pass(is_relaxed, own.get(tags.RELAXED, ""), own.get(tags.CHECKED_AT))]
        records = [r for r in records if r.run != own.get(tags.RUN)]
    found += [_Pass(r.verdict == "relaxed", r.relaxations, tags.time_of(r)) for r in records]
    return sorted(found, key=lambda own: own.is_relaxed)


def _by_age(
    version: Version, file: File | None, passes: list[_Pass], max_age: float | None, again: str
) -> Decision:
    def is_recent(own: _Pass) -> bool:
        return max_age is None or (own.days_old is not None and own.days_old <= max_age)

    chosen = next(filter(is_recent, passes), passes[0])
    sha256 = file.sha256 if file else next(iter(tags.hashes_in(version.tags)), "unknown")
    age = "at an unknown time" if chosen.days_old is None else _ago(chosen.days_old)
    said = f"{file.name if file else 'The file'} ({sha256[:12]}) passed for {version.uri} {age}"
    if not is_recent(chosen):
        return Decision(UNKNOWN, f"{said}, and --max-age is {max_age:g} days.", again)
    how = f", with relaxed settings: {chosen.relaxations}" if chosen.is_relaxed else ""
    alone = " It was checked as a file, without a source model." if _is_alone(version) else ""
    return Decision(OPEN, f"{said}{how}.{alone}")


def _is_alone(version: Version) -> bool:
    return tags.CHECKED_AS in version.tags


def _ago(days: float) -> str:
    if days >= 2:
        return f"{days:.1f} days ago"
    return f"{days * 24:.1f} hours ago" if days * 24 >= 2 else f"{days * 1440:.0f} minutes ago"


def about_failure(version: Version, failure: Record, again: str) -> tuple[str, str]:
    """Say which failure stands, and how to clear it. `again` says how to repeat the check."""
    run = f"in the run {failure.run}"
    if failure.is_of_version:
        if "served" in failure.inputs:
            fix = f"Register it again with `{_register_command(str(version.source), version)}`."
            return f"{version.uri} did not answer as its source does, {run}.", fix
        return f"{version.uri} was stale {run}.", f"If it is the file that you want, {_low(again)}"
    if "replaced" in failure.inputs:
        passes = [tags.tag_of(own) for own in tags.records_in(version) if own.verdict != "fail"]
        fix = f"Restore it or, to accept the new file, delete the tag {', '.join(passes)}."
        said = f"The file of {version.uri} was no longer the one that had passed, {run}."
        return said, f"{fix} Then {_low(again)}" if passes else again
    what = "The file" if failure.sha256 else "The conversion"
    where = f" on {', '.join(failure.inputs)}" if failure.inputs else ""
    targets = f" ({', '.join(failure.targets)})" if failure.targets else ""
    rows = f"the {failure.rows:,} rows" if failure.rows else "the rows"
    how = "in the same order, " if failure.order_hash else ""
    how += f"with a --suite that has `seed = {failure.seed}`, " if how and failure.seed else ""
    how += "with --serving, " if EXAMPLES in failure.inputs else ""
    fix = (
        f"The failure stands until {rows} of that run pass, {how}with the same probes and targets. "
        f"If it does not matter to you, delete the tag {tags.tag_of(failure)} of {version.uri}."
        if tags.tag_of(failure) in version.tags
        else f"Check it again with {rows} of that run."
    )
    return f"{what} of {version.uri} failed{where}{targets} {run}.", f"{fix} Then {_low(again)}"


def check_command(version: Version, file: File | None) -> str:
    """Return the command that gives a version, or a file of it, a new verdict."""
    if version.source is None and _is_onnx(version):
        return "onnx-parity run SUITE"
    if version.source is not None:
        source = "MODEL" if version.source == OUTSIDE or why_sourceless(version) else version.source
        words = ["check", source, version.uri]
    else:
        words = ["check", version.uri, file.name] if file else ["export", version.uri]
        words += [] if file else ["-o", "model.onnx"]
    return shlex.join(["onnx-parity", *words, "--data", "ROWS", "--log"])


def _is_onnx(version: Version) -> bool:
    with contextlib.suppress(ParityError):  # the gate needs no right to read artifacts
        return bool((model := logged_model(version.uri, "")) and model.is_onnx)
    return _is_alone(version)


def refresh_command(file: Version, alias: str, source: Version) -> str:
    """Say how to replace a stale file."""
    command = _register_command(f"models:/{source.name}@{alias}", file)
    return f"Register the new file with `{command}`, and move the alias of {file.name} to it."


def _register_command(source: str, file: Version) -> str:
    words = ["onnx-parity", "export", "MODEL" if source == OUTSIDE else source, "--data", "ROWS"]
    return shlex.join([*words, "-o", "model.onnx", "--register", file.name])
