"""`Record`: what one check found about one file. A version keeps its records as tags."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from onnx_parity.core.results.check import ALONE, EXAMPLES, Check
from onnx_parity.core.results.relaxations import probes_left_out
from onnx_parity.core.results.report import CaseRecord, Report, verdict_of

OF_THE_VERSION = ("stale", "served")  # kinds of failure of a registered file, and not of its bytes
UNMATCHED = "unmatched-outputs"  # among what a pass refused: an output was not compared
_LONGEST_SETTINGS = 150  # Unity Catalog takes 1,000 characters in a tag


@dataclass(frozen=True)
class Record:
    verdict: Literal["pass", "relaxed", "fail"]
    # A pass has its run's start and a failure its end, so that no pass seems later than it was.
    time: float
    run: str
    run_id: str  # MLflow's
    sha256: str = ""  # empty where the model could not be converted
    form: str = ""  # stock, repaired, portable, given or alone; empty from an earlier release
    is_shipped: bool = False  # `export` wrote the file, or somebody gave it
    rows: int = 0
    rows_hash: str = ""
    order_hash: str = ""  # of the rows that probes are drawn from; empty if only `data` failed
    bundle: str = ""
    seed: int = 0
    targets: list[str] = field(default_factory=list)  # on which it passed, or failed
    inputs: list[str] = field(default_factory=list)  # those that failed, or `stale` or `served`
    left_out: list[str] = field(default_factory=list)  # of a pass: the probes that were skipped
    refused: list[str] = field(default_factory=list)  # of a pass: probes that compared nothing
    settings: str = ""  # of a relaxed pass: what else was allowed
    is_accepted: bool = False  # of a failure: its rows have had a relaxed pass
    # It is about a registered file as it is served: under its alias, and with its default output.
    is_of_version: bool = False

    @property
    def key(self) -> str:
        """Its name among a version's records. Publishing a run again gives the same one."""
        parts = (self.run, self.verdict, self.sha256, self.form, self.rows_hash, self.is_of_version)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]

    @property
    def relaxations(self) -> str:
        skipped = f"skipped {', '.join(self.left_out)}" if self.left_out else ""
        return "; ".join(filter(None, [skipped, self.settings]))

    def to_json(self) -> str:
        values = {key: value for key, value in asdict(self).items() if value or key in _NEEDED}
        return json.dumps(values, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Record":
        return cls(**json.loads(text))


_NEEDED = ("time", "run", "run_id")


def records_of(
    report: Report, case: CaseRecord, checks: Sequence[Check], run_id: str
) -> list[Record]:
    """Return what the checks of one case found. That is nothing, where they could not look."""
    run = report.run
    assert run is not None
    file = next((check.checked_file for check in checks if check.checked_file), {})
    basis = next((check.basis for check in checks if check.basis), {})
    common = Record(
        "fail",
        round(run.started + run.seconds, 3),
        run.id,
        run_id,
        file.get("sha256") or basis.get("sha256", ""),
        file.get("form", ""),
        is_shipped=file.get("form") in ("given", ALONE),
        rows=file.get("rows", 0),
        rows_hash=file.get("rows_hash", ""),
        order_hash=file.get("order_hash", ""),
        bundle=case.bundle or "",
        seed=run.seed,
    )
    found = []
    if kinds := sorted({str(c.kind) for c in checks if c.fails and c.kind in OF_THE_VERSION}):
        found.append(Record("fail", common.time, run.id, run_id, inputs=kinds, is_of_version=True))
    checks = [check for check in checks if not (check.fails and check.kind in OF_THE_VERSION)]
    of_file = [check for check in checks if check.is_about_the_file]
    if failing := [check for check in of_file if check.fails and has_looked(check)]:
        return [*found, _failure(common, failing)]
    # A run of an earlier release has no `file`, and did not record what it allowed.
    if not file or report.problems or verdict_of(checks) != "pass":
        return found
    if known := [check for check in of_file if check.status == "known" and has_looked(check)]:
        found.append(replace(_failure(common, known), is_accepted=True))
    left_out = probes_left_out(checks)
    settings = ", ".join(_allowances(checks, run.settings.get("max_flips", "none")))
    targets = {check.target for check in of_file if check.has_compared}
    refused = {c.inputs for c in of_file if c.status == "skipped" and c.target in targets}
    refused |= {UNMATCHED for c in of_file if c.skips_an_output}
    refused |= {EXAMPLES} - {check.inputs for check in of_file}
    passed = replace(
        common,
        verdict="relaxed" if left_out or settings else "pass",
        time=round(run.started, 3),
        is_shipped=common.is_shipped or (run.suite == "export" and not run.source),
        targets=sorted(targets),
        left_out=left_out,
        refused=sorted(filter(None, refused)),
        settings=settings[:_LONGEST_SETTINGS],
    )
    return [*found, passed]


def has_looked(check: Check) -> bool:
    """Tell a fault of the file, or of its conversion, from a check that could not be made."""
    if check.status == "fail" or check.cause is not None:
        return True
    if check.failure == "timeout" or "SIGKILL" in (check.error_type or ""):  # the machine's limits
        return False
    is_not_installed = check.error_type in ("ModuleNotFoundError", "ImportError", "MemoryError")
    return bool(check.in_file) or (check.action == "convert" and not is_not_installed)


def _failure(common: Record, failing: Sequence[Check]) -> Record:
    targets = sorted({check.target for check in failing})
    inputs = sorted({check.inputs for check in failing if check.inputs})
    inputs += ["replaced"] * any(check.kind == "replaced" for check in failing)
    order_hash = common.order_hash if set(inputs) - {"data"} else ""
    return replace(common, targets=targets, inputs=inputs, order_hash=order_hash)


def _allowances(checks: Sequence[Check], max_flips: str) -> list[str]:
    found = [setting for check in checks for setting in check.relaxed or ()]
    has_flips = any(check.cause in ("tie", "boundary") for check in checks)
    if max_flips != "none" and (float(max_flips) or has_flips):  # 0 still allows them on probes
        found.append(f"max_flips={max_flips}")
    found += [f"expectation {check.expectation}" for check in checks if check.status == "known"]
    return list(dict.fromkeys(found))
