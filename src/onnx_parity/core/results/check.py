"""`Check`, the result of one comparison, and `Link`, which creates checks."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from onnx_parity.core.errors import FailureType
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.results.failure import Action, Failure
from onnx_parity.core.results.migration import added_fields, parts_of_message

Stage = Literal["export", "reserialize", "runtime", "replay"]
Status = Literal["pass", "warn", "fail", "error", "known", "skipped", "missing"]
Kind = Literal[
    "inputs",
    "model",
    "file",
    "signature",
    "outputs",
    "unmatched-outputs",
    "graph",
    "installed",
    "coverage",
    "variation",
    "stale",
    "served",
    "batch",
    "raises",
    "replaced",
    "answers",
    "speed",
]
Cause = Literal["tie", "precision", "boundary", "wrong"]

STATUSES: tuple[Status, ...] = get_args(Status)
BY_SEVERITY: tuple[Status, ...] = ("pass", "warn", "skipped", "known", "missing", "fail", "error")
PRIMARY = "ort-cpu"
WITNESS = "reference"  # nobody serves on this target, and it has faults of its own
SOFTWARE_GPU = "software GPU"  # a check's `device`, where a driver on the CPU stands in for one
OWN_CASES, OPERATOR_CASES = "models/", "ops/"
# Inputs that are not probes: a flip or a large loss of precision on them is a failure.
REAL_INPUTS = ("data", "single-row")
ALONE = "alone"  # the form of a file that is checked without a source model
EXAMPLES = "examples"  # the inputs that `export --serving` makes up


@dataclass(frozen=True, slots=True)
class Check:
    """The JSON report has these fields, and `message`. docs/formats.md describes them."""

    id: str
    case: str
    stage: Stage
    target: str
    reserializer: str | None
    inputs: str | None
    status: Status
    cause: Cause | None = None
    finding: str = ""
    max_abs_error: float | None = None
    rows: int | None = None
    differing_rows: int | None = None
    device_nodes: int | None = None
    step: str | None = None
    node: str | None = None
    change: str | None = None
    device: str | None = None
    max_scaled_error: float | None = None
    passing_tolerance: dict[str, float | None] | None = None
    differences: tuple[str, ...] = ()
    expectation: str | None = None
    bytes_changed: bool | None = None
    structure_changed: bool | None = None
    lost_fields: tuple[str, ...] | None = None
    log: str | None = None
    blame: str | None = None
    explanation: dict[str, Any] | None = None
    since: str | None = None
    points: list[list[float]] | None = None
    outputs: tuple[str, ...] | None = None
    kind: Kind = "inputs"
    failure: FailureType | None = None
    action: Action | None = None
    error_type: str | None = None
    replayed_run: str | None = None
    flipped_rows: int | None = None
    coverage: Coverage | None = None
    basis: dict[str, Any] | None = None
    placement: dict[str, Any] | None = None
    advice: tuple[str, ...] | None = None  # what to do
    export_command: str | None = None  # which ends one of those, where `export` has repairs
    not_covered: str | None = None  # why an expectation for this check does not cover the failure
    shareable: str | None = None  # the finding without any value, where the fields do not tell it
    in_file: bool | None = None  # of a step without a result: the file under test is what failed
    relaxed: tuple[str, ...] | None = None  # the settings that allow more than the default ones
    checked_file: dict[str, Any] | None = None  # on the first check of a user's model
    releases: dict[str, str] | None = None  # on that check too: those that it ran on
    loss: dict[str, Any] | None = None  # of a file that loses precision on purpose
    # Timings are ignored when two checks are compared.
    seconds: float | None = field(default=None, compare=False)
    load_seconds: float | None = field(default=None, compare=False)
    oracle_seconds: float | None = field(default=None, compare=False)

    @property
    def fails(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def has_fault(self) -> bool:
        """Whether it fails, or would without an expectation."""
        return self.fails or self.status == "known"

    @property
    def skips_an_output(self) -> bool:
        return self.kind == "unmatched-outputs" and self.status == "skipped"

    def fails_if(self, strict: bool) -> bool:
        return self.fails or (strict and self.status == "warn")

    @property
    def has_compared(self) -> bool:
        """Whether values were compared. False for known errors, skips and graph assertions."""
        return self.differing_rows is not None

    @property
    def ran_on_device(self) -> bool:
        """Whether values were compared whose main computation ran on a device."""
        is_main = self.placement is None or self.placement["main"] == "device"
        return bool(self.device_nodes) and self.rows is not None and is_main

    @property
    def has_other_outputs(self) -> bool:
        """Whether all that differs is that one side has an output which the other lacks."""
        kinds = {difference.rpartition(":")[2] for difference in self.differences}
        return bool(kinds) and kinds <= {"absent", "extra"}

    @property
    def is_about_the_file(self) -> bool:
        """The other stages test a reserializer's file, or that of an earlier run."""
        return self.stage in ("export", "runtime") and self.target != WITNESS

    @property
    def link(self) -> "Link":
        return Link(self.case, self.stage, self.target, self.reserializer)

    def advised(self, advice: str) -> "Check":
        """Add what to do. Commands and flags stand between backticks."""
        return replace(self, advice=(*(self.advice or ()), advice))

    def noted(self, sentences: str) -> "Check":
        """Add to the finding."""
        return replace(self, finding=f"{self.finding} {sentences}".strip())

    @property
    def message(self) -> str:
        """The finding, and what to do about it."""
        return " ".join(filter(None, (self.finding, self.not_covered, *(self.advice or ()))))

    def __reduce__(self) -> tuple[Any, ...]:
        """Every check is pickled on its way from a worker, and a dataclass's own way is slow."""
        return Check, _ARGUMENTS(self)

    def to_dict(self, *, brief: bool = False) -> dict[str, Any]:
        """Return the JSON fields. `brief`, used by the store, omits optional null fields."""
        pairs = zip(FIELDS, _VALUES(self), strict=True)
        values = {k: v for k, v in pairs if v is not None or k in _NEEDED} if brief else dict(pairs)
        if brief and self.finding == values["message"]:
            del values["finding"]
        for name in _LISTS:
            if values.get(name) is not None:
                values[name] = list(values[name])
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Check":
        known = {_KNOWN[name]: value for name, value in values.items() if name in _KNOWN}
        if "finding" not in known:
            known |= parts_of_message(values)
        if "kind" not in known:
            known |= added_fields(values)
        for name in _LISTS:
            if known.get(name) is not None:
                known[name] = tuple(known[name])
        return cls(**known)


# Python matches a keyword fastest if it is the very string that names the parameter.
_KNOWN = {entry.name: entry.name for entry in fields(Check)}
FIELDS = (*("message" if name == "finding" else name for name in _KNOWN), "finding")
_ARGUMENTS = operator.attrgetter(*_KNOWN)
_VALUES = operator.attrgetter(*FIELDS)
_NEEDED = ("reserializer", "inputs")
_LISTS = ("differences", "lost_fields", "outputs", "advice", "relaxed")


def by_case(checks: Iterable[Check]) -> dict[str, list[Check]]:
    found: dict[str, list[Check]] = {}
    for check in checks:
        found.setdefault(check.case, []).append(check)
    return found


def case_id(name: str) -> str:
    """Return the id of a user's model. Colons are replaced: they separate a check id's parts."""
    return f"{OWN_CASES}{name.replace(':', '_')}"


@dataclass(frozen=True)
class Link:
    """A case at one stage, with one target or reserializer: the unit that a run plans."""

    case: str
    stage: Stage
    target: str = PRIMARY
    reserializer: str | None = None

    @property
    def subject(self) -> str:
        return self.reserializer or self.target

    def name(self, part: str) -> str:
        return f"{self.case}:{self.stage}:{self.subject}:{part}"

    def check(self, inputs: str, status: Status, message: str, **figures: Any) -> Check:
        """Return the result for one batch of inputs."""
        return self._check(inputs, inputs, status, message, figures)

    def whole(self, status: Status, message: str, kind: Kind = "model", **figures: Any) -> Check:
        """Return a result that is about the model itself, and so has no inputs."""
        return self._check(kind, None, status, message, {"kind": kind, **figures})

    def failed(
        self,
        action: Action,
        failure: Failure,
        what: str,
        inputs: str | None = None,
        status: Status = "error",
        *,
        in_file: bool | None = None,
    ) -> Check:
        """Return the result of a step that failed. The message reads "WHAT: REASON"."""
        fields = {
            "failure": failure.type,
            "action": action,
            "error_type": failure.error_type,
            "log": failure.log,
            "in_file": in_file,
            "kind": "model" if inputs is None else "inputs",
        }
        return self._check(inputs or "model", inputs, status, f"{what}: {failure.reason}", fields)

    def _check(
        self, part: str, inputs: str | None, status: Status, message: str, figures: dict[str, Any]
    ) -> Check:
        where = (self.case, self.stage, self.target, self.reserializer, inputs)
        return Check(self.name(part), *where, status, finding=message, **figures)
