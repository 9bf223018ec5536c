"""`onnx-parity inspect`."""

import argparse
from pathlib import Path

from onnx_parity.cli.options import reading
from onnx_parity.cli.output import print_section
from onnx_parity.isolation.pool import native_worker
from onnx_parity.suites.adhoc import adhoc_suite


def execute(arguments: argparse.Namespace) -> int:
    suite, data = adhoc_suite("inspect"), Path(arguments.data) if arguments.data else None
    with native_worker() as worker:
        job, model = "onnx_parity.pairs.inspecting:inspect", Path(arguments.model)
        sections = worker.call(
            job, suite, model, data, reading(arguments), step_seconds=suite.timeout
        )
    for title, lines in sections.items():
        print_section(title, lines)
    return 0
