"""`onnx-parity compare`."""

import argparse
import re
from pathlib import Path

from onnx_parity.cli.options import reading, suite_of
from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.report_files import keep_in
from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import home_path
from onnx_parity.runs import job_names
from onnx_parity.runs.adhoc import as_report
from onnx_parity.runs.execution.pairs import compare_all, pairs_of
from onnx_parity.runs.workers import started


def execute(arguments: argparse.Namespace) -> int:
    return finish(_report(arguments), arguments)


@replaces_old_reports
def _report(arguments: argparse.Namespace) -> Report:
    suite, shapes = suite_of(arguments), dict(map(_shape, arguments.shapes))
    pairs = pairs_of(Path(arguments.a), Path(arguments.b), suite.chosen_targets)
    data = Path(arguments.data) if arguments.data else None
    with started(suite.requirements, suite.prereleases) as worker:
        found = compare_all(worker, suite, pairs, data, shapes, reading(arguments))
        report = as_report(suite, *found, keep_in(home_path() / "reproductions"))
        for pair in pairs if arguments.dump else ():
            for side in zip("AB", pair.sources, pair.targets, strict=True):
                folder = Path(arguments.dump)
                worker.call(
                    job_names.dump.dump_file,
                    suite,
                    folder,
                    pair.case,
                    *side,
                    step_seconds=suite.timeout,
                )
    return report


def _shape(text: str) -> tuple[str, list[int]]:
    found = re.fullmatch(r"(.+)[=:]\[?(\d+(?:[x,] ?\d+)*)\]?", text)
    if found is None:
        raise UsageError(f"Cannot read --shape {text}. Write INPUT=1x128, or DIMENSION=128.")
    return found[1], [int(size) for size in re.findall(r"\d+", found[2])]
