"""The metrics and parameters of a run. docs/formats.md lists their stable names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from onnx_parity.core.results.check import REAL_INPUTS, STATUSES, Check, by_case
from onnx_parity.core.results.relaxations import relaxations_of
from onnx_parity.core.results.report import CaseRecord, Report, RunInfo, Verdict, verdict_from
from onnx_parity.reporting.mlflow.charts import as_key

PPM_OF = "error_ppm."
_CHANGES = ("new", "failing", "fixed", "drifted", "flaky", "added")


class Family:
    def __init__(self) -> None:
        self.cases: list[CaseRecord] = []
        self.counts: Counter[str] = Counter()  # by status, and `on_device` and `compared`
        # By status, so that one known failure does not hide every other error. They are those of
        # the real rows, since the far-values probes would hide them too.
        self.errors: dict[tuple[str, str], float] = {}
        self.is_relaxed = False

    @property
    def verdict(self) -> Verdict:
        return verdict_from(self.counts, has_compared=self.counts["compared"] > 0)

    def add(self, check: Check) -> None:
        self.counts[check.status] += 1
        self.counts["compared"] += check.has_compared
        self.counts["on_device"] += check.ran_on_device
        for field in ("max_abs_error", "max_scaled_error") if check.inputs in REAL_INPUTS else ():
            if (error := getattr(check, field)) is not None:
                key = field, check.status
                self.errors[key] = max(self.errors.get(key, 0.0), error)


class Figures:
    """Takes the checks a part at a time."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.families: dict[str, Family] = defaultdict(Family)
        for case in report.cases:
            self.families[case.family].cases.append(case)
        self._family_of = {case.id: self.families[case.family] for case in report.cases}
        self._changes: Counter[str | None] = Counter()
        self._on_device: set[str] = set()
        self.devices: set[str] = set()

    def add(self, checks: Sequence[Check]) -> None:
        for check in checks:
            self._family_of[check.case].add(check)
        for case, own in by_case(checks).items():
            self._family_of[case].is_relaxed |= bool(relaxations_of(own))
        self._changes.update(check.change for check in checks)
        self._on_device |= {check.case for check in checks if check.ran_on_device}
        self.devices |= {check.device for check in checks if check.device}

    def of_run(self) -> dict[str, float]:
        report, changes = self._report, self._report.changes
        assert report.run is not None
        values = metrics(self.families.values())
        values |= {f"changes.{change}": self._changes[change] for change in _CHANGES}
        values |= {
            "changes.lost": len(changes.lost) if changes else 0,
            "changes.slower": len(changes.slower) if changes else 0,
            "device.coverage": len(self._on_device) / max(len(report.cases), 1),
            "seconds.total": report.run.seconds,
            "passed": float(report.verdict == "pass"),
        }
        for name, family in self.families.items():
            key = as_key(name.replace("models/", "models-", 1))
            for (field, status), error in family.errors.items():
                if field == "max_scaled_error" and status != "known":
                    values[f"error.{key}"] = worst = max(values.get(f"error.{key}", 0.0), error)
                    # MLflow labels a bar with two decimals, which shows a float32 error as 0.00.
                    values[PPM_OF + key] = worst * 1e6
        return values


def metrics(families: Iterable[Family]) -> dict[str, float]:
    """Return the metrics that both a parent and a child run have."""
    counts, cases, errors = Counter[str](), list[CaseRecord](), dict[str, float]()
    for family in families:
        counts += family.counts
        cases += family.cases
        for key, error in family.errors.items():
            errors[".".join(key)] = max(errors.get(".".join(key), 0.0), error)
    return errors | {
        **{f"checks.{name}": counts[name] for name in (*STATUSES, "on_device")},
        "checks.total": sum(counts[status] for status in STATUSES),
        "checks.failing": counts["fail"] + counts["error"],
        "cases": len(cases),
        "seconds.build": round(sum(case.build_seconds for case in cases), 3),
        "seconds.run": round(sum(case.run_seconds for case in cases), 3),
    }


def parameters(run: RunInfo) -> dict[str, str]:
    return {
        **{key: value[:6000] for key, value in run.settings.items() if key != "cases"},
        "suite": run.suite,
        "seed": str(run.seed),
        "strict": str(run.strict).lower(),
        "filter": " ".join(run.patterns)[:6000],
        **{f"version.{package}": version for package, version in run.versions.items()},
        **{f"hardware.{part}": value for part, value in run.hardware.items()},
    }
