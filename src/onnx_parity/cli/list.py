"""`onnx-parity list`."""

import argparse

from onnx_parity.cli.output import print_section
from onnx_parity.core.results.check import PRIMARY
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.names import PROBES, RESERIALIZERS, REWRITES
from onnx_parity.runs.planning.pinned_versions import with_versions
from onnx_parity.runs.planning.selection import select_cases


def execute(arguments: argparse.Namespace) -> int:
    suite, _ = with_versions(load_suite(arguments.suite))
    cases, _ = select_cases(suite, arguments.patterns)
    used = {PRIMARY, *suite.targets}
    targets = {
        name: spec.description + ("" if name in used else " (only with --target)")
        for name, spec in suite.known_targets.items()
    }
    print_section("Cases", {case.id: case.family for case in cases})
    print_section("Targets", targets)
    print_section(
        "Reserializers",
        {
            name: suite.reserializer(name).description
            + ("" if name in suite.reserializers else " (only with --reserializer)")
            for name in (
                *suite.reserializers,
                *RESERIALIZERS,
                *REWRITES,
                *suite.known_reserializers,
            )
        },
    )
    print_section("Probes", {name: PROBES[name] for name in suite.probes})
    return 0
