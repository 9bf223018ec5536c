"""`onnx-parity gate`."""

import argparse
import math
import tempfile
from pathlib import Path

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.locations import fetch
from onnx_parity.reporting.entries import printable
from onnx_parity.reporting.gating.gate import OPEN, File, decide


def execute(arguments: argparse.Namespace) -> int:
    if arguments.max_age is not None and not 0 <= arguments.max_age < math.inf:
        raise UsageError("--max-age takes a number of days, such as 2 or 0.5.")
    file = None if arguments.file is None else _hashed(arguments.file)
    found = decide(arguments.uri, file, arguments.max_age, allow_relaxed=arguments.allow_relaxed)
    print(printable(f"{'OPEN' if found.code == OPEN else 'SHUT'}    {found.reason}"))
    if found.fix:
        print(printable(f"        {found.fix}"))
    return found.code


def _hashed(location: str) -> File:
    from onnx_parity.inputs.readers.onnx_files import open_onnx  # slow to import

    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        return File(location, open_onnx(fetch(location, "", Path(scratch), ["onnx"])).sha256())
