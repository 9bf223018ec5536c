"""All the checks of a run, and its verdict."""

import functools
import html
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from onnx_parity.core.results.check import ALONE, STATUSES, Check
from onnx_parity.core.results.coverage import Coverage, summed
from onnx_parity.core.results.totals import Totals
from onnx_parity.core.results.upgrades import ModelUpgrade

FORMAT = 1
PAGE = "report.html"  # the name of the HTML report, in the store and in MLflow
INSTALLED = "the installed releases"
STAYS_FAILED = " stays tagged `fail`"  # in a note, after the version's URI
_MOST_ROWS_SHOWN = 200
Verdict = Literal["pass", "fail", "incomplete"]
GRADES = ("whole", "in part", "faulty", "not run")
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}


@dataclass(frozen=True)
class CaseRecord:
    """A case's metadata, stored with its checks."""

    id: str
    family: str
    bundle: str | None = None  # its hash; None if the case was not built
    showcase: bool = False  # its model is logged to MLflow even when it passes
    build_seconds: float = 0.0
    run_seconds: float = 0.0
    operator: str | None = None  # the operator tested, for the support table
    model_hash: str | None = None
    model_bytes: int | None = None
    replays: dict[str, str] = field(default_factory=dict)  # earlier bundles, and each one's run
    registered: list[str] = field(default_factory=list)  # the model versions that get its verdict
    created: dict[str, int] = field(default_factory=dict)  # when each of those was registered
    estimator: str | None = None  # of a reference model: its row in the table of estimators
    form: str | None = None  # how its file is to be made: stock, repaired, portable or given


@dataclass(frozen=True)
class RunInfo:
    id: str
    suite: str
    seed: int
    strict: bool
    patterns: list[str]
    started: float  # seconds since the epoch
    versions: dict[str, str]
    hardware: dict[str, str]
    seconds: float = 0.0
    prefect_run_id: str | None = None
    prefect_url: str | None = None
    workers: list[dict[str, Any]] = field(default_factory=list)  # distinct machines that ran shards
    narrowed: bool = False  # by a flag other than -k
    source: str = ""  # the suite as `onnx-parity run` takes it
    target_versions: dict[str, dict[str, str]] = field(default_factory=dict)  # where they differ
    narrowing: list[str] = field(default_factory=list)  # what flags left out or changed, in words
    settings: dict[str, str] = field(default_factory=dict)  # that decide what is checked, and how
    # Recent runs of the suite that are no baseline: `run`, `started`, `verdict` and `why`.
    left_out: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Changes:
    """What is different since the baseline, beside each check's own `change`."""

    baseline: str  # a run's id, or INSTALLED
    versions: dict[str, list[str | None]] = field(default_factory=dict)  # before and after
    hardware: dict[str, list[str | None]] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)  # the cases whose file has other bytes
    lost: dict[str, str] = field(default_factory=dict)  # checks that no longer run, and why
    slower: list[str] = field(default_factory=list)
    settings: dict[str, list[str | None]] = field(default_factory=dict)
    baseline_started: float | None = None
    baseline_verdict: str | None = None
    not_tried: list[str] = field(default_factory=list)  # in an upgrade: the cases of such models
    by_model: list[ModelUpgrade] = field(default_factory=list)  # in an upgrade


def counts_of(checks: Iterable[Check]) -> dict[str, int]:
    counted = Counter(check.status for check in checks)
    return {status: counted[status] for status in STATUSES if counted[status]}


def grade_of(counts: Mapping[str, int]) -> str:
    """Return the grade of a support-table cell, from its counts by status."""
    if counts.keys() & {"fail", "error", "known"}:
        return "faulty"
    if not counts.keys() & {"pass", "warn"}:
        return "not run"
    return "in part" if counts.keys() - {"pass", "warn"} else "whole"


def operators_of(cases: Iterable[CaseRecord]) -> dict[str, str]:
    return {case.id: case.operator for case in cases if case.operator}


def verdict_from(counts: Mapping[str, float], *, has_compared: bool) -> Verdict:
    if counts.get("fail") or counts.get("error"):
        return "fail"
    return "pass" if has_compared and not counts.get("missing") else "incomplete"


def verdict_of(checks: Collection[Check]) -> Verdict:
    return verdict_from(counts_of(checks), has_compared=any(c.has_compared for c in checks))


@dataclass(frozen=True)
class Report:
    checks: tuple[Check, ...]
    run: RunInfo | None = None
    cases: tuple[CaseRecord, ...] = ()
    stale_expectations: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # faults of the run itself, such as an MLflow that is down
    mlflow: dict[str, str] | None = None
    notes: tuple[str, ...] = ()  # how the models and the data were read
    changes: Changes | None = None
    repairs: tuple[str, ...] = ()  # that `export` applied
    known_faults: dict[str, dict[str, Any]] = field(default_factory=dict)  # by expectation
    # A summary of a large run has only the checks that need attention, and this for all of them.
    summarizes: Totals | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        why = next((f". {c.message}" for c in self.checks if c.fails or c.status == "missing"), "")
        return f"<Report: {self.verdict}, {self.counts}{why}>"

    def _repr_html_(self) -> str:
        """A table for notebooks, with what is not a pass first."""
        fields = (
            "status",
            "case",
            "stage",
            "target",
            "inputs",
            "cause",
            "max_abs_error",
            "message",
        )
        checks = sorted(self.checks, key=lambda check: check.status == "pass")[:_MOST_ROWS_SHOWN]

        def row(tag: str, cells: Iterable[object]) -> str:
            texts = (
                "" if c is None else f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells
            )
            return "<tr>" + "".join(f"<{tag}>{html.escape(t)}</{tag}>" for t in texts) + "</tr>"

        rows = [row("th", fields), *(row("td", (getattr(c, f) for f in fields)) for c in checks)]
        paragraphs = (f"Verdict: {self.verdict}, {self.counts}", *self.problems, *self.notes)
        return (
            "".join(f"<p>{html.escape(text)}</p>" for text in paragraphs)
            + f"<table>{''.join(rows)}</table>"
        )

    @functools.cached_property
    def totals(self) -> Totals:
        return self.summarizes or Totals().add(self.checks, operators_of(self.cases))

    @property
    def verdict(self) -> Verdict:
        verdict = verdict_from(self.counts, has_compared=self.totals.compared > 0)
        return "incomplete" if verdict == "pass" and self.problems else verdict

    @property
    def is_complete(self) -> bool:
        """Whether values were compared, with no missing check or problem. Failures may exist."""
        return self.totals.compared > 0 and "missing" not in self.counts and not self.problems

    @property
    def is_one_model(self) -> bool:
        return len(self.cases) <= 1 and len({check.case for check in self.checks}) == 1

    @property
    def without_source(self) -> list[str]:
        """The cases that were checked as a file, and so compared with no model."""
        return [c.case for c in self.checks if (c.checked_file or {}).get("form") == ALONE]

    @property
    def still_failing(self) -> list[str]:
        """The registered versions that passed here, and keep the tag of an earlier failure."""
        return [note.partition(STAYS_FAILED)[0] for note in self.notes if STAYS_FAILED in note]

    @property
    def counts(self) -> dict[str, int]:
        return {status: count for status in STATUSES if (count := self.totals.statuses[status])}

    @property
    def coverage(self) -> Coverage:
        """How many leaves, splits, categories and words were verified, out of how many."""
        return summed(self.totals.coverage)

    @property
    def support(self) -> dict[str, dict[str, dict[str, int]]]:
        """For each operator and target, how many cases have each status as their worst."""
        return {
            op: self.totals.support.get(op, {}) for op in sorted(operators_of(self.cases).values())
        }

    def to_dict(self, *, brief: bool = False) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "counts": self.counts,
            "problems": list(self.problems),
            "notes": list(self.notes),
            "stale_expectations": list(self.stale_expectations),
            "run": asdict(self.run) if self.run else None,
            "mlflow": self.mlflow,
            "changes": asdict(self.changes) if self.changes else None,
            "coverage": self.coverage,
            "repairs": list(self.repairs),
            "known_faults": self.known_faults,
            "support": self.support,
            "cases": [dict(vars(case)) for case in self.cases],
            "checks": [check.to_dict(brief=brief) for check in self.checks],
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Report":
        return cls(
            checks=tuple(Check.from_dict(check) for check in values["checks"]),
            run=RunInfo(**values["run"]) if values["run"] else None,
            cases=tuple(CaseRecord(**case) for case in values["cases"]),
            stale_expectations=tuple(values["stale_expectations"]),
            problems=tuple(values["problems"]),
            mlflow=values["mlflow"],
            notes=tuple(values["notes"]),
            changes=Changes(**values["changes"]) if values.get("changes") else None,
            repairs=tuple(values.get("repairs", ())),
            known_faults=values.get("known_faults", {}),
            summarizes=Totals.from_dict(values["totals"]) if "totals" in values else None,
        )
