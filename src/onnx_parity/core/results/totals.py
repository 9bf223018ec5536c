"""What is counted over every check of a run, so that few of them need be held at once."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.results.check import BY_SEVERITY, OWN_CASES, PRIMARY, Check, Status, by_case
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.results.relaxations import is_loosened, relaxations_of


@dataclass
class Totals:
    statuses: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    on_device: Counter[str] = field(default_factory=Counter)  # by "TARGET on DEVICE"
    devices: Counter[str] = field(default_factory=Counter)  # that did a main computation
    targets: Counter[str] = field(default_factory=Counter)  # that gave a result
    compared: int = 0
    worst_error: float = 0.0  # the largest scaled error that passes
    coverage: list[tuple[str, Coverage]] = field(default_factory=list)  # with its case
    latencies: dict[str, dict[str, float]] = field(default_factory=dict)  # by target, then case
    # For each operator and target, how many cases have each status as their worst.
    support: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    results: Counter[str] = field(default_factory=Counter)  # by target or reserializer, also 0
    unchecked: list[str] = field(default_factory=list)  # users' models that have only skips
    loosened: list[str] = field(default_factory=list)  # cases that pass by a tolerance or flips
    relaxed: Counter[str] = field(default_factory=Counter)  # cases, by what was allowed them

    @property
    def idle(self) -> list[str]:
        """The targets and reserializers whose checks were all skipped or missing."""
        return [name for name, count in self.results.items() if not count and name != PRIMARY]

    def add(self, checks: Sequence[Check], operators: Mapping[str, str]) -> "Totals":
        """Count all checks of some cases. `operators` has the operator that a case tests."""
        worst: dict[tuple[str, str], Status] = defaultdict(lambda: "pass")
        for check in checks:
            status, place = check.status, (check.case, check.target)
            self.results[check.reserializer or check.target] += status not in ("skipped", "missing")
            self.statuses[status] += 1
            self.compared += check.has_compared
            if status == "pass":
                self.worst_error = max(self.worst_error, check.max_scaled_error or 0)
            elif status == "skipped":
                self.skipped[check.message] += 1
            if status != "missing":
                self.targets[check.target] += 1
            if check.ran_on_device:
                self.on_device[f"{check.target} on {check.device}"] += 1
                self.devices[check.device or ""] += 1
            if check.coverage:
                self.coverage.append((check.case, check.coverage))
            if check.seconds is not None:
                self.latencies.setdefault(check.target, {})[check.case] = check.seconds
            if check.case in operators and check.reserializer is None:
                worst[place] = max(worst[place], status, key=BY_SEVERITY.index)
        for (case, target), status in worst.items():
            cell = self.support.setdefault(operators[case], {}).setdefault(target, {})
            cell[status] = cell.get(status, 0) + 1
        for case, own in by_case(checks).items():
            self.relaxed.update(relaxations_of(own))
            if is_loosened(own) and any(check.coverage for check in own):
                self.loosened.append(case)
            if case.startswith(OWN_CASES) and all(check.status == "skipped" for check in own):
                self.unchecked.append(case)
        return self

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Totals":
        counters = {name for name, empty in vars(cls()).items() if isinstance(empty, Counter)}
        return cls(**{**values, **{name: Counter(values.get(name)) for name in counters}})
