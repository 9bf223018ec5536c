"""`onnx-parity export`."""

import argparse
import re
from pathlib import Path

from onnx_parity.cli.check import checked
from onnx_parity.cli.options import destinations, reading, suite_of
from onnx_parity.cli.output import finish, replaces_old_reports
from onnx_parity.cli.progress import showing_progress
from onnx_parity.cli.report_files import keep_in, requested_files
from onnx_parity.core.errors import UsageError
from onnx_parity.core.plugins import file_in
from onnx_parity.core.results.check import PRIMARY, Check
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import home_path
from onnx_parity.jobs.messages import Examined
from onnx_parity.runs import job_names
from onnx_parity.runs.adhoc import as_report
from onnx_parity.runs.execution.pairs import compare_all, pairs_of
from onnx_parity.runs.exported_file import check_destinations, with_files_written
from onnx_parity.runs.workers import started

_FOR_FITTED_MODELS = {
    "--plugin": "plugins",
    "--with-std": "with_std",
    "--serving": "serving",
    "--trust": "trust",
    "--with": "requirements",
    "--reserializer": "reserializers",
    "--log": "log",
    "--register": "register",
    "--dump": "dump",
}


def execute(arguments: argparse.Namespace) -> int:
    others = [
        file_in(arguments.model),
        arguments.data,
        arguments.settings,
        *requested_files(arguments).values(),
    ]
    check_destinations(*destinations(arguments), others)
    return finish(_report(arguments), arguments)


@replaces_old_reports
def _report(arguments: argparse.Namespace) -> Report:
    if arguments.model.lower().endswith(".onnx"):
        with showing_progress() as progress:
            progress.say("Lowering the file, and comparing it with the original")
            report, file = _lowered(arguments)
        return with_files_written(report, Examined([], file=file), *destinations(arguments))
    if arguments.register is not None and not re.fullmatch(
        r"[^/:@*]*\w[^/:@*]*", arguments.register
    ):
        raise UsageError("--register takes a model's name, without /, :, @ or *.")
    return checked(arguments)


def _lowered(arguments: argparse.Namespace) -> tuple[Report, bytes]:
    """Compare the original on `ort-cpu` with its lowered form, there and on each target."""
    if not arguments.portable:
        raise UsageError(
            f"{arguments.model} is an ONNX file. Add --portable to lower it, "
            "or give the fitted model, which repairs need."
        )
    for flag, key in _FOR_FITTED_MODELS.items():
        if getattr(arguments, key):
            raise UsageError(f"{flag} is for a fitted model, not for an ONNX file. Leave it out.")
    suite, original = suite_of(arguments), Path(arguments.model)
    data = Path(arguments.data) if arguments.data else None
    with started(suite.requirements, suite.prereleases) as worker:
        file, notes = worker.call(
            job_names.portable.lower_file, original, step_seconds=suite.timeout
        )
        checks: list[Check] = []
        for target in dict.fromkeys([PRIMARY, *suite.targets]):
            pairs = pairs_of(original, file, [PRIMARY, target])
            found, more = compare_all(worker, suite, pairs, data, {}, reading(arguments))
            checks, notes = checks + found, notes + more
    notes = [f"A is {original}, and B is its lowered form.", *dict.fromkeys(notes)]
    return as_report(suite, checks, notes, keep_in(home_path() / "reproductions")), file
