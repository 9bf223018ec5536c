"""The keys of a suite file. docs/configuration.md describes them."""

import functools
import shlex
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator, model_validator

from onnx_parity.core.errors import UsageError, redact, unknown_name
from onnx_parity.core.plugins import is_reference
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import PRIMARY, case_id
from onnx_parity.core.results.expectations import Expectation, Strict
from onnx_parity.core.suites.names import REGISTRY, RESERIALIZERS, REWRITES
from onnx_parity.core.suites.tools import Releases, ReserializerSpec, TargetSpec

if TYPE_CHECKING:
    from onnx_parity.core.comparator.tolerance import Tolerance


def only(flag: str, chosen: Sequence[str], usual: Sequence[str]) -> str:
    """Say what a flag chose, and what it left out."""
    rest = ", ".join(name for name in usual if name not in chosen)
    said = f"{flag} chose {', '.join(map(redact, dict.fromkeys(chosen)))}."
    return f"{said} These did not run: {rest}." if rest else said


class ToleranceRule(Strict):
    case: str = "*"
    output: str = "*"
    target: str = "*"
    atol: float | None = Field(default=None, ge=0)
    rtol: float | None = Field(default=None, ge=0)
    quantile: float | None = Field(default=None, gt=0, le=1)
    exact: bool | None = None


class Schedule(Strict):
    cron: str
    timezone: str = "UTC"
    required: list[str] = Field(default_factory=list)  # added to the suite's own when deployed

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        from cronsim import CronSim, CronSimError

        try:
            CronSim(cron, datetime.now())
        except CronSimError as error:
            raise ValueError(f"{error}; write five fields, as in '0 2 * * *'") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, zone: str) -> str:
        import zoneinfo

        try:
            zoneinfo.ZoneInfo(zone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                unknown_name("time zone", zone, zoneinfo.available_timezones()).rstrip(".")
            ) from None
        return zone


class FleetLimits(Strict):
    deadline: float = Field(default=4 * 3600.0, gt=0)  # seconds, for all the shards of a run
    patience: float = Field(default=300.0, gt=0)  # seconds, for a pool that has no worker


class OwnModel(Releases):
    name: str = Field(min_length=1)
    estimator: str
    onnx: str | None = None
    data: str | None = None
    trust: bool = False
    repairs: bool = False  # without `onnx`, convert it as `export` does
    with_std: bool = False  # and then add its deviation as an output
    plugins: list[str] = Field(default_factory=list)
    skip_probes: list[str] = Field(default_factory=list)
    outputs: dict[str, str] = Field(default_factory=dict)  # the method that each stands for
    columns: list[str] = Field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    data_key: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_pattern_needs_no_name(cls, values: Any) -> Any:
        if isinstance(values, dict) and _is_pattern(str(values.get("estimator"))):
            if values.get("onnx"):
                raise ValueError("one `onnx` file cannot stand for several models; leave it out")
            return {"name": values["estimator"].removeprefix(REGISTRY), **values}
        return values

    @model_validator(mode="after")
    def _only_export_adds_a_deviation(self) -> "OwnModel":
        if self.with_std and (self.onnx or not self.repairs):
            raise ValueError("`with_std` needs `repairs = true`, and no `onnx` file")
        return self

    @property
    def case(self) -> str:
        return case_id(self.name)

    @property
    def is_pattern(self) -> bool:
        """Whether it stands for every registered model that has an alias."""
        return _is_pattern(self.estimator)


def _is_pattern(uri: str) -> bool:
    return uri.startswith(REGISTRY) and "*" in uri.rpartition("@")[0]


class Logged(Strict):
    """What MLflow said of a model when a run was planned."""

    skipped: str | None = None  # why it cannot be checked
    version: str | None = None
    requirements: list[str] = Field(default_factory=list)
    has_code: bool = False
    tagged_data: str | None = None
    datasets: list[str] = Field(default_factory=list)
    # These are of an ONNX model that `export` did not register.
    alone: str | None = None  # it has no source model, and this says how to name one
    source_is_from_run: bool = False
    passed_files: dict[str, str] = Field(default_factory=dict)  # by SHA-256, the tag of its pass


class OwnCases(Strict):
    """A user's source of several cases, whose ids are `models/NAME/...`."""

    name: str = Field(min_length=1)

    @property
    def case(self) -> str:
        return case_id(self.name)


class TestFolder(OwnCases):
    path: str


class Cut(OwnCases):
    onnx: str
    operator: str
    data: str | None = None
    shapes: dict[str, list[int]] = Field(default_factory=dict)
    oracle: Literal["ort-cpu-unoptimized", "reference"] = "ort-cpu-unoptimized"


class ExpectationFile(Strict):
    expectation: list[Expectation] = Field(default_factory=list)


class Replay(Strict):
    nights: int = Field(default=0, ge=0, le=100)
    runs: list[str] = Field(default_factory=list)


class SuiteFile(ExpectationFile, Releases):
    """A suite file as a user writes it. An omitted list defaults to all built-in entries."""

    name: str | None = Field(default=None, min_length=1, max_length=100)
    extends: str | None = None
    cases: list[str] = Field(default=["*"], min_length=1)
    exclude: list[str] = Field(default_factory=list)
    catalogues: list[str] = Field(default_factory=list)
    model: list[OwnModel] = Field(default_factory=list)
    test_folder: list[TestFolder] = Field(default_factory=list)
    cut: list[Cut] = Field(default_factory=list)
    targets: list[str] | None = None
    required: list[str] = Field(default_factory=list)
    reserializers: list[str] | None = None
    probes: list[str] | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    strict: bool = False
    timeout: float = Field(default=120.0, gt=0)
    tolerance: list[ToleranceRule] = Field(default_factory=list)
    target: dict[str, TargetSpec] = Field(default_factory=dict)
    reserializer: dict[str, ReserializerSpec] = Field(default_factory=dict)
    expectation_files: list[str] = Field(default_factory=list)
    builtin_expectations: bool = True
    schedule: Schedule | None = None
    fleet: FleetLimits = Field(default_factory=FleetLimits)
    against_installed: bool = False
    replay: Replay = Field(default_factory=Replay)
    explain_seconds: float = Field(default=60.0, ge=0)
    max_flips: float | None = Field(default=None, ge=0, le=1)
    max_slowdown: float | None = Field(default=None, ge=0.1)  # less cannot be told from noise

    @field_validator("tolerance", mode="before")
    @classmethod
    def _one_table_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value


@functools.cache
def _builtin_reserializer(name: str) -> ReserializerSpec:
    return ReserializerSpec.model_construct(  # not validated: it has neither command nor function
        kind="rewrite" if name in REWRITES else "lossless",
        description=(RESERIALIZERS | REWRITES)[name],
    )


class Suite(Releases):
    """A fully resolved suite, as it is stored and passed to workers."""

    name: str
    folder: str  # where `module:function` references are looked for
    accepted: str  # the file that `onnx-parity accept` writes to
    cases: list[str]
    exclude: list[str]
    catalogues: list[str]
    models: list[OwnModel]
    known_targets: dict[str, TargetSpec]
    chosen_targets: list[str]
    required: list[str]  # globs: for each, a target that matches must be able to start
    reserializers: list[str]
    probes: list[str]
    seed: int
    strict: bool
    timeout: float
    tolerance: list[ToleranceRule]
    expectations: list[Expectation]
    schedule: Schedule | None
    fleet: FleetLimits
    known_reserializers: dict[str, ReserializerSpec] = Field(default_factory=dict)
    test_folders: list[TestFolder] = Field(default_factory=list)
    cuts: list[Cut] = Field(default_factory=list)
    against_installed: bool = False
    replay: Replay = Field(default_factory=Replay)
    explain_seconds: float = 0.0
    max_flips: float | None = None
    min_agreement: float | None = None  # of `compare`
    max_slowdown: float | None = None
    witnesses: list[str] = Field(default_factory=list)  # extra targets shown in explanations
    source: str = ""  # the argument that `onnx-parity run` takes for it
    baseline_run: str | None = None  # to compare with, in place of the last complete one
    narrowed: bool = False  # flags have changed what it checks, so its runs are no baseline
    narrowing: list[str] = Field(default_factory=list)  # how, in words
    outputs: dict[str, str] = Field(default_factory=dict)  # of the one model that is being checked
    with_std: bool = False  # likewise
    with_serving: bool = False  # likewise
    # These three are by case, from the registry as it was when the run was planned.
    stale: dict[str, str] = Field(default_factory=dict)  # how a served file is out of date
    unresolved: dict[str, str] = Field(default_factory=dict)  # why no version was found
    logged: dict[str, Logged] = Field(default_factory=dict)
    keeps_bundles: bool = True  # otherwise one is packed only if a later stage needs it

    @property
    def primary(self) -> TargetSpec:
        return self.known_targets[PRIMARY]

    @property
    def targets(self) -> dict[str, TargetSpec]:
        """The targets of the runtime stage."""
        return {name: self.known_targets[name] for name in self.chosen_targets if name != PRIMARY}

    def installed_side(self) -> "Suite":
        """Return the suite as an upgrade runs it on the installed releases."""
        return self.model_copy(update={"requirements": []})

    def reserializer(self, name: str) -> ReserializerSpec:
        """Return the spec for a table name, built-in name, `module:function` or command line."""
        if name in self.known_reserializers:
            return self.known_reserializers[name]
        if name in RESERIALIZERS or name in REWRITES:
            return _builtin_reserializer(name)
        if is_reference(name):
            return ReserializerSpec(function=name)
        return ReserializerSpec(command=shlex.split(name), timeout=self.timeout)

    def reserializers_per(self, unit: Literal["file", "folder"]) -> list[str]:
        folders = [name for name, spec in self.known_reserializers.items() if spec.per == "folder"]
        return [name for name in self.reserializers if (name in folders) == (unit == "folder")]

    def with_targets(self, names: Sequence[str]) -> "Suite":
        """Replace the targets with `names`, if there are any. Each of those is required."""
        for name in names:
            if name not in self.known_targets:
                raise UsageError(unknown_name("target", name, self.known_targets))
        chosen: dict[str, Any] = {
            "chosen_targets": list(names),
            "required": list(map(globs.escape, names)),
        }
        said = only("--target", names, list(self.targets))
        chosen |= {"narrowed": True, "narrowing": [*self.narrowing, said]}
        return self.model_copy(update=chosen) if names else self

    def tolerance_for(self, case: str, target: str, output: str) -> "Tolerance":
        """Merge the rules that match. A later rule's keys replace an earlier one's."""
        from onnx_parity.core.comparator.tolerance import Tolerance  # it needs NumPy

        merged: dict[str, Any] = {}
        for rule in self.tolerance:
            if all(
                map(globs.matches, (rule.case, rule.target, rule.output), (case, target, output))
            ):
                keys = rule.model_dump(exclude={"case", "output", "target"}, exclude_none=True)
                if "atol" in keys or "rtol" in keys:
                    merged.pop("exact", None)
                merged |= keys
        return Tolerance(**merged)
