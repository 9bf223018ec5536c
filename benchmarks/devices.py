"""The share of the nightly's float32 cases with numeric inputs that compute on a GPU, and agree.

The argument is the JSON report of a `nightly` run that had `ort-webgpu`.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import show

from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.case import Case
from onnx_parity.catalogue.datasets import load
from onnx_parity.core.results.check import Check

_AGREES = "it computes on the device, and agrees"
_NO_FILE = "the stock converter gives no file that loads, and there is no lowered one"


def takes_float32(case: Case) -> bool:
    rows = load(case.data, case.dtype, 0).rows
    types = set(rows.dtypes) if isinstance(rows, pd.DataFrame) else {getattr(rows, "dtype", None)}
    return types == {np.dtype(np.float32)}


def model_of(case: Case) -> tuple[str, ...]:
    return repr(case.estimator), case.data, case.dtype


def outcome(checks: list[Check]) -> str:
    statuses = {check.status for check in checks}
    if wrong := statuses & {"fail", "error", "known"}:
        return f"{min(wrong)}: {next(c.expectation for c in checks if c.status in wrong)}"
    if any(check.ran_on_device for check in checks):
        return _AGREES
    if placement := checks[0].placement:
        return f"on the CPU: {' '.join(placement['cpu']) or 'it has no arithmetic'}"
    return _NO_FILE


def main(report: Path) -> None:
    on_gpu = defaultdict(list)
    for check in map(Check.from_dict, json.loads(report.read_text())["checks"]):
        if check.target == "ort-webgpu":
            on_gpu[check.case].append(check)
    cases = [case for case in catalogue().values() if case.estimator is not None]
    lowered = {model_of(case): case.id for case in cases if case.family == "lowered"}
    found: Counter[str] = Counter()
    for case in cases:
        if (case.id.startswith("sklearn/") or "/stock/" in case.id) and takes_float32(case):
            stock, other = outcome(on_gpu[case.id]), lowered.get(model_of(case))
            found[outcome(on_gpu[other]) if other and stock != _AGREES else stock] += 1
    for reason, count in found.most_common():
        print(f"{count:5}  {reason}")
    for count, which in (
        (found.total(), "cases"),
        (found.total() - found[_NO_FILE], "that have a file"),
    ):
        show("On the device", found[_AGREES] / count, ">= 0.9", f"of {count:,} {which}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
