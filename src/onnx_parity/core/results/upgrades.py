"""What an upgrade does to each of a user's models."""

from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

Result = Literal["broken", "changed", "slower", "not tried", "same"]
RESULTS: tuple[Result, ...] = get_args(Result)  # the worst first
_NOTICEABLE = 0.15  # half of the slowdown that must be found, and several times the noise
_LEAST_SECONDS = 5e-6  # the state of the allocator alone moves a call by 3 microseconds


@dataclass(frozen=True)
class Timing:
    rows: int  # 0 where the file takes only the inputs as they were given
    before: float  # the seconds of one call
    after: float

    @property
    def slowdown(self) -> float:
        return self.after / self.before - 1

    def is_slower_by(self, share: float) -> bool:
        return self.slowdown > share and self.after - self.before > _LEAST_SECONDS

    def is_finding(self, budget: float | None) -> bool:
        return self.is_slower_by(min(_NOTICEABLE, budget or _NOTICEABLE))

    def __str__(self) -> str:
        rows = {0: "one call", 1: "one row"}.get(self.rows, f"{self.rows:,} rows")
        return f"{rows} {self.before * 1e3:.3g} to {self.after * 1e3:.3g} ms ({self.slowdown:+.0%})"


class ModelUpgrade(TypedDict):
    """It holds no value of the rows."""

    case: str
    result: Result
    why: str
    releases: dict[str, list[str | None]]  # that it ran on, before and after
    timings: list[dict[str, float]]
