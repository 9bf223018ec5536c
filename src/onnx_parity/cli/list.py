"""`onnx-parity list`."""

import argparse
from collections.abc import Mapping

from onnx_parity.pipeline.selection import select_cases
from onnx_parity.reports.terminal import printable
from onnx_parity.results.check import BASELINE
from onnx_parity.suites.loading import load_suite
from onnx_parity.suites.names import PROBES, RESERIALIZERS


def execute(arguments: argparse.Namespace) -> int:
    suite = load_suite(arguments.suite)
    cases, _ = select_cases(suite, arguments.patterns)
    used = {BASELINE, *suite.targets}
    targets = {
        name: spec.description + ("" if name in used else " (only with --target)")
        for name, spec in suite.known_targets.items()
    }
    _section("Cases", {case.id: case.family for case in cases})
    _section("Targets", targets)
    _section("Reserializers", {name: RESERIALIZERS.get(name, "") for name in suite.reserializers})
    _section("Probes", {name: PROBES[name] for name in suite.probes})
    return 0


def _section(title: str, entries: Mapping[str, str]) -> None:
    width = max(map(len, entries), default=0)
    print(f"{title} ({len(entries)})")
    for name, text in entries.items():
        print(printable(f"  {name:{width}}  {text}".rstrip()))
    print()
