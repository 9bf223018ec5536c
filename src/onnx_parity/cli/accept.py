"""`onnx-parity accept`."""

import argparse
import re
import tomllib
from pathlib import Path

import tomli_w

from onnx_parity.core.errors import UsageError
from onnx_parity.core.files import write_atomically
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import OWN_CASES, Check
from onnx_parity.core.results.expectations import Expectation, apply_expectations
from onnx_parity.core.results.symptoms import symptoms_of
from onnx_parity.core.suites.files import read_text, read_toml
from onnx_parity.core.suites.schema import SuiteFile
from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.store.objects import Store

_PACKAGES = {
    "export": ("scikit-learn", "skl2onnx", "onnxruntime"),
    "reserialize": ("onnx",),
    "runtime": ("onnx", "onnxruntime"),
    "replay": ("onnxruntime",),
}


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.reason.strip():
        raise UsageError("--reason is empty. Say why these checks fail.")
    store = Store()
    plan = load_plan(store.find_suite_run(arguments.run))
    path = Path(arguments.to or plan.suite.accepted)
    failing = _chosen(store.get_report(plan.run.id).checks, arguments.patterns)
    written = read_toml(path, SuiteFile).expectation if path.exists() else []
    applying = [entry for entry in written if entry.applies_to(plan.run.versions)]
    failing = [c for c in apply_expectations(failing, applying)[0] if c.status != "known"]
    if not failing:
        print(f"Run {plan.run.id} has no failure left to accept.")
        return 0

    packages = sorted({package for check in failing for package in _PACKAGES[check.stage]})
    expectation = Expectation(
        name=arguments.name
        or "-".join(re.findall(r"\w+", arguments.reason.lower())[:6])
        or "accepted",
        reason=arguments.reason,
        link=arguments.link,
        versions={name: f">={plan.run.versions[name].partition('+')[0]}" for name in packages},
        symptom=symptoms_of(failing),
    )
    _append(path, expectation)
    print(f"Accepted {len(failing)} failing checks of run {plan.run.id} in {path}")
    if any(c.case.startswith(OWN_CASES) and not c.differences for c in failing):
        print("It quotes their errors, which can hold values of your rows. Read it before sharing.")
    return 0


def _chosen(checks: tuple[Check, ...], patterns: list[str]) -> list[Check]:
    failing = [check for check in checks if check.status in ("fail", "error")]
    for pattern in patterns:
        if not any(globs.matches(f"*{pattern}*", check.id) for check in failing):
            raise UsageError(f"No failing check of the run matches {pattern!r}.")
    return [
        c for c in failing if not patterns or any(globs.matches(f"*{p}*", c.id) for p in patterns)
    ]


def _append(path: Path, expectation: Expectation) -> None:
    """Append the expectation as text, to preserve the file's comments and layout."""
    keys = expectation.model_dump(exclude_defaults=True)
    text = read_text(path).rstrip() + "\n\n" if path.exists() else ""
    text += tomli_w.dumps({"expectation": [keys]})
    try:
        tomllib.loads(text)
        write_atomically(path, text.encode())
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"Cannot add to {path}: {error}. Name another file with --to.") from error
