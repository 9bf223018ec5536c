"""The keys of a suite file. docs/configuration.md describes them."""

from typing import Any, Literal

from pydantic import Field, field_validator

from onnx_parity.comparison.tolerance import Tolerance
from onnx_parity.results import globs
from onnx_parity.results.expectations import Expectation, Strict


class ToleranceRule(Strict):
    case: str = "*"
    output: str = "*"
    target: str = "*"
    atol: float | None = Field(default=None, ge=0)
    rtol: float | None = Field(default=None, ge=0)
    quantile: float | None = Field(default=None, gt=0, le=1)
    exact: bool | None = None


class TargetSpec(Strict):
    engine: str
    description: str = ""
    optimization: Literal["none", "basic", "extended", "all"] = "all"


class ExpectationFile(Strict):
    expectation: list[Expectation] = Field(default_factory=list)


class SuiteFile(ExpectationFile):
    """What a user writes. A key that is left out means everything built in."""

    name: str | None = Field(default=None, min_length=1, max_length=100)
    extends: str | None = None
    cases: list[str] = Field(default=["*"], min_length=1)
    exclude: list[str] = Field(default_factory=list)
    catalogues: list[str] = Field(default_factory=list)
    targets: list[str] | None = None
    reserializers: list[str] | None = None
    probes: list[str] | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    strict: bool = False
    timeout: float = Field(default=120.0, gt=0)
    tolerance: list[ToleranceRule] = Field(default_factory=list)
    target: dict[str, TargetSpec] = Field(default_factory=dict)
    expectation_files: list[str] = Field(default_factory=list)
    builtin_expectations: bool = True

    @field_validator("tolerance", mode="before")
    @classmethod
    def _one_table_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value


class Suite(Strict):
    """A suite with nothing left to look up, as it is stored and handed to workers."""

    name: str
    folder: str  # where `module:function` references are looked for
    accepted: str  # the file that `onnx-parity accept` writes to
    cases: list[str]
    exclude: list[str]
    catalogues: list[str]
    baseline: TargetSpec
    targets: dict[str, TargetSpec]  # those of the runtime stage
    reserializers: list[str]
    probes: list[str]
    seed: int
    strict: bool
    timeout: float
    tolerance: list[ToleranceRule]
    expectations: list[Expectation]

    def tolerance_for(self, case: str, target: str, output: str) -> Tolerance:
        """Merge the rules that match. A later rule's keys replace an earlier one's."""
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
