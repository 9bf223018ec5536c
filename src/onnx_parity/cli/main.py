"""The entry point. It imports a command only to run it, so `--help` answers at once."""

import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence

from onnx_parity.cli.parsers import parsers
from onnx_parity.core.errors import ParityError, UsageError, describe, unknown_name
from onnx_parity.core.settings import apply_quiet_defaults, collect_garbage_seldom
from onnx_parity.runs import job_names

_INTERRUPTED = 130
_JOBS: dict[str, Callable[..., object]] = {
    "check": job_names.model_files.examine_entry,
    "export": job_names.model_files.examine_entry,
    "compare": job_names.compare.compare_pair,
}


def _dispatch(argv: Sequence[str] | None) -> int:
    parser, commands = parsers()
    arguments, extra = parser.parse_known_args(argv)
    used = commands.get(arguments.command, parser)
    if extra and extra[0].startswith("-"):
        raise UsageError(
            unknown_name("option", extra[0].split("=")[0], used._option_string_actions)
        )
    if extra:
        used.error(f"unexpected argument {extra[0]!r}")
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return UsageError.exit_code
    apply_quiet_defaults()
    collect_garbage_seldom()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    if arguments.command in _JOBS:
        from onnx_parity.engines.processes.pool import start_ahead

        start_ahead(_JOBS[arguments.command])
    code: int = importlib.import_module(f"onnx_parity.cli.{arguments.command}").execute(arguments)
    sys.stdout.flush()
    return code


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(argv)
    except ParityError as error:
        print(f"onnx-parity: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("onnx-parity: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as in `onnx-parity list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("ONNX_PARITY_DEBUG"):
            raise
        hint = "Set ONNX_PARITY_DEBUG=1 for the traceback."
        print(f"onnx-parity: unexpected {describe(error)}. {hint}", file=sys.stderr)
        return ParityError.exit_code
