"""Shared code for engines that are external programs."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.commands import CommandError, run_command
from onnx_parity.engines.session import Exchange, Feeds, Session, UnsupportedError


def program_session(
    run: Callable[[Feeds, Path], dict[str, object]], spec: TargetSpec, exchange: Exchange
) -> Session:
    def in_new_folder(feeds: Feeds) -> dict[str, object]:  # so that no output can be a stale one
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
            return run(feeds, Path(scratch))

    return Session(in_new_folder, "its own device" if spec.on_device else "cpu", exchange=exchange)


def call_program(spec: TargetSpec, exchange: Exchange, scratch: Path, **values: object) -> str:
    try:
        printed = run_command(spec, scratch, **values)
    except CommandError as error:
        if error.code is None:  # a crash is never a skip, whatever it printed first
            raise
        found = spec.unsupported_pattern and re.search(spec.unsupported_pattern, error.log or "")
        if found or error.code == spec.unsupported_exit_code:
            raise UnsupportedError(f"it says so: {found[0] if found else error}") from None
        raise
    if spec.device_pattern is not None:
        counts = re.findall(spec.device_pattern, printed)
        work = sum(int(n) for n in counts if n.isdecimal())
        exchange.device_work = (exchange.device_work or 0) + work
    return printed
