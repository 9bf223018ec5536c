"""The metrics and parameters of a run. docs/mlflow.md lists their stable names."""

from collections import Counter
from collections.abc import Sequence

from onnx_parity.core.results.check import REAL_INPUTS, STATUSES, Check
from onnx_parity.core.results.report import CaseRecord, Report, RunInfo, counts_of
from onnx_parity.reporting.mlflow.charts import as_key

ERROR_OF, PPM_OF = "error.", "error_ppm."
_CHANGES = ("new", "failing", "fixed", "drifted", "flaky", "added")


def metrics(checks: Sequence[Check], cases: Sequence[CaseRecord]) -> dict[str, float]:
    counts = counts_of(checks)
    values: dict[str, float] = {f"checks.{status}": counts.get(status, 0) for status in STATUSES}
    values |= {
        "checks.total": len(checks),
        "checks.failing": sum(check.fails for check in checks),
        "checks.on_device": sum(check.ran_on_device for check in checks),
        "cases": len(cases),
        "seconds.build": round(sum(case.build_seconds for case in cases), 3),
        "seconds.run": round(sum(case.run_seconds for case in cases), 3),
    }
    # Split by status, so that one known failure does not hide every other error. Use only the
    # real rows, since the far-values probes would hide them too.
    for status in counts:
        members = [
            check for check in checks if check.status == status and check.inputs in REAL_INPUTS
        ]
        for field in ("max_abs_error", "max_scaled_error"):
            errors = [error for check in members if (error := getattr(check, field)) is not None]
            if errors:
                values[f"{field}.{status}"] = max(errors)
    return values


def run_metrics(report: Report) -> dict[str, float]:
    """Return the metrics that only the parent run has."""
    assert report.run is not None
    changes = Counter(check.change for check in report.checks)
    on_device = {check.case for check in report.checks if check.ran_on_device}
    values: dict[str, float] = {f"changes.{change}": changes[change] for change in _CHANGES}
    values |= {
        "changes.lost": len(report.changes.lost) if report.changes else 0,
        "changes.slower": len(report.changes.slower) if report.changes else 0,
        "device.coverage": len(on_device) / max(len(report.cases), 1),
        "seconds.total": report.run.seconds,
        "passed": float(report.verdict == "pass"),
    }
    families = {
        case.id: ERROR_OF + as_key(case.family.replace("models/", "models-", 1))
        for case in report.cases
    }
    for check in report.checks:
        if (
            check.inputs in REAL_INPUTS
            and check.status != "known"
            and check.max_scaled_error is not None
        ):
            key = families[check.case]
            values[key] = max(values.get(key, 0.0), check.max_scaled_error)
    # MLflow labels a bar with two decimals, which shows a float32 error as 0.00.
    return values | {
        PPM_OF + key.removeprefix(ERROR_OF): value * 1e6
        for key, value in values.items()
        if key.startswith(ERROR_OF)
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
