"""Known failures, as data, and how they turn a `fail` or an `error` into `known`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Cause, Check


class Strict(BaseModel):
    """The base of what is read from a user's file: an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


class Symptom(Strict):
    """Globs over check ids, and exactly how those checks are expected to fail."""

    checks: list[str] = Field(min_length=1)
    status: Literal["fail", "error"]
    cause: Cause | None = None
    error: str | None = Field(default=None, min_length=1)
    differences: list[str] | None = None
    max_abs_error: float | None = Field(default=None, ge=0)
    max_differing_share: float = Field(default=1.0, gt=0, le=1)

    @model_validator(mode="after")
    def _is_exact(self) -> Self:
        if self.status == "error" and self.error is None:
            raise ValueError("an expected error needs `error`, a part of its message")
        if self.status == "fail" and (self.cause is None or self.max_abs_error is None):
            raise ValueError("an expected failure needs its `cause` and a ceiling, `max_abs_error`")
        return self

    def mismatch(self, check: Check) -> str | None:
        """Say how `check` fails differently or worse, or return None if it fails as expected."""
        if check.status != self.status:
            return f"expects the status {self.status}"
        if self.cause is not None and check.cause != self.cause:
            return f"expects the cause {self.cause}"
        if self.error is not None and self.error not in check.message:
            return f"expects the text {self.error!r}"
        for difference in check.differences:
            if not any(globs.matches(glob, difference) for glob in self._allowed_differences):
                return f"does not expect {difference}"
        if self.max_abs_error is not None and (check.max_abs_error or 0) > self.max_abs_error:
            return f"allows an error of at most {self.max_abs_error:g}"
        if (check.differing_rows or 0) > self.max_differing_share * (check.rows or 0):
            return f"allows at most {self.max_differing_share:.0%} of the rows to differ"
        return None

    @property
    def _allowed_differences(self) -> list[str]:
        # `max_abs_error` does not bound a NaN or a wrong shape, so those must be listed.
        return ["*:values"] if self.differences is None else self.differences


class Expectation(Strict):
    """A known failure: one root cause and all of its symptoms."""

    name: str = Field(min_length=1)
    reason: str = Field(min_length=1)
    title: str | None = None
    workaround: str | None = None
    link: str | None = None
    repaired: bool = False  # by `export`, in all or most of its cases
    versions: dict[str, str] = Field(default_factory=dict)
    may_pass: bool = False  # it shows on some machines only, so a pass does not make it stale
    symptom: list[Symptom] = Field(min_length=1)

    @field_validator("versions")
    @classmethod
    def _are_specifiers(cls, versions: dict[str, str]) -> dict[str, str]:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        for package, specifier in versions.items():
            try:
                SpecifierSet(specifier)
            except InvalidSpecifier:
                raise ValueError(f"write the versions of {package} like '>=1.20,<1.22'") from None
        return versions

    def applies_to(self, installed: Mapping[str, str]) -> bool:
        from packaging.specifiers import SpecifierSet

        return all(
            package in installed
            and SpecifierSet(specifier).contains(installed[package], prereleases=True)
            for package, specifier in self.versions.items()
        )


def apply_expectations(
    checks: Iterable[Check], expectations: Sequence[Expectation]
) -> tuple[list[Check], set[tuple[str, str]]]:
    """Mark expected failures `known`. Also return each (expectation, glob) that matched one."""
    entries = [
        (expectation.name, symptom, glob, globs.compiled(glob))
        for expectation in expectations
        for symptom in expectation.symptom
        for glob in symptom.checks
    ]
    judged, used = [], set()
    for check in checks:
        if check.status in ("fail", "error"):
            matching = [entry for entry in entries if entry[3].fullmatch(check.id)]
            used |= {(name, glob) for name, _, glob, _ in matching}
            mismatches = [(name, symptom.mismatch(check)) for name, symptom, _, _ in matching]
            if covering := [name for name, mismatch in mismatches if mismatch is None]:
                check = replace(check, status="known", expectation=covering[0])
            elif mismatches:
                name, mismatch = mismatches[0]
                why = f"This is not covered by the expectation {name!r}, which {mismatch}."
                check = replace(check, not_covered=why)
        judged.append(check)
    return judged, used


def stale_expectations(
    expectations: Sequence[Expectation],
    used: set[tuple[str, str]],
    checks_of: Callable[[re.Pattern[str]], Iterable[Check]],
    cases_left_out: Sequence[str],
) -> list[str]:
    """Name each glob whose checks ran and no longer fail. `checks_of` takes a pattern of cases.

    A glob that also matches cases outside this run is skipped: those cases may still fail.
    """
    stale = []
    for expectation in (entry for entry in expectations if not entry.may_pass):
        for glob in (glob for symptom in expectation.symptom for glob in symptom.checks):
            if (expectation.name, glob) in used:
                continue
            case_glob, *rest = glob.split(":")
            if any(map(globs.compiled(case_glob).fullmatch, cases_left_out)):
                continue
            # A model that could not be converted or loaded had one check, and now has many.
            now = ":".join([case_glob, *rest[:-1], "data"]) if rest[-1:] == ["model"] else glob
            cases = globs.compiled(case_glob)
            agreeing = (check for check in checks_of(cases) if check.status in ("pass", "warn"))
            if any(globs.compiled(now).fullmatch(check.id) for check in agreeing):
                stale.append(f"{expectation.name}: {glob}")
    return stale


def known_faults(
    checks: Iterable[Check], expectations: Sequence[Expectation]
) -> dict[str, dict[str, Any]]:
    """Return what a reader needs to know of each expectation that made a check `known`."""
    met = {check.expectation for check in checks}
    keys = {"title", "reason", "workaround", "link", "repaired"}
    return {e.name: e.model_dump(include=keys) for e in reversed(expectations) if e.name in met}
