"""`onnx-parity inspect`."""

import argparse
from pathlib import Path

from onnx_parity.cli.options import reading
from onnx_parity.cli.output import print_section
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.runs import job_names


def execute(arguments: argparse.Namespace) -> int:
    suite, data = adhoc_suite("inspect"), Path(arguments.data) if arguments.data else None
    with native_worker() as worker:
        model = Path(arguments.model)
        sections = worker.call(
            job_names.inspection.inspect,
            suite,
            model,
            data,
            reading(arguments),
            step_seconds=suite.timeout,
        )
    for title, lines in sections.items():
        print_section(title, lines)
    return 0
