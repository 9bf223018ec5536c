"""`onnx-parity bisect`."""

import argparse
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from onnx_parity.cli.options import reading
from onnx_parity.cli.report_files import check_writable, write_document
from onnx_parity.core.errors import UsageError
from onnx_parity.engines.environments.index import releases_between
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.bisect.search import bisect
from onnx_parity.runs.bisect.subjects import trial_for


def execute(arguments: argparse.Namespace) -> int:
    try:
        package = canonicalize_name(arguments.package, validate=True)
        good, bad = Version(arguments.good), Version(arguments.bad)
    except (InvalidName, InvalidVersion) as error:
        raise UsageError(
            f"{error}. Write --package onnxruntime --good 1.22.1 --bad 1.27.0."
        ) from None
    if good >= bad:
        raise UsageError(f"--good {good} must be older than --bad {bad}.")
    check_writable(arguments)
    found: dict[str, object] = {"format": 1, "package": package, "skipped": {}}
    found |= dict.fromkeys(("last_good", "first_bad", "pin", "check"))
    data = Path(arguments.data) if arguments.data else None
    trial = trial_for(
        arguments.subject, package, str(good), arguments.settings, data, reading(arguments)
    )
    write_document(arguments.json, found)  # an older file must not stand in for a search that fails

    def print_result(release: str, finding: str) -> None:
        print(printable(f"{package} {release}: {finding}"), flush=True)

    outcome = bisect(
        str(good), str(bad), lambda: releases_between(package, good, bad), trial, print_result
    )
    ends = Version(outcome.last_good), Version(outcome.first_bad)
    unclear = [release for release in outcome.skipped if ends[0] < Version(release) < ends[1]]
    pin = f"{package}<={outcome.last_good}"
    print(f"\nThe first bad release is {package} {outcome.first_bad}. Pin {pin}.")
    if unclear:
        print(f"The fault may have come with {' or '.join(unclear)}, which could not be tried.")
    if others := [release for release in outcome.skipped if release not in unclear]:
        print(f"Stepped over: {', '.join(others)}.")
    result = {"last_good": outcome.last_good, "first_bad": outcome.first_bad, "pin": pin}
    more = {"skipped": outcome.skipped, "check": outcome.check.to_dict()}
    write_document(arguments.json, {**found, **result, **more})
    return 0
