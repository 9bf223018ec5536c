"""`onnx-parity export`."""

import argparse
from pathlib import Path

from onnx_parity.cli.check import checked
from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.report_files import requested_files
from onnx_parity.core.results.report import Report
from onnx_parity.runs.exporting import check_destination, with_file_written


def execute(arguments: argparse.Namespace) -> int:
    others = [
        arguments.model,
        arguments.data,
        arguments.settings,
        *requested_files(arguments).values(),
    ]
    check_destination(Path(arguments.output), others)
    return finish(_report(arguments), arguments)


@replaces_old_reports
def _report(arguments: argparse.Namespace) -> Report:
    return with_file_written(*checked(arguments), Path(arguments.output))
