"""Parses the command line. It imports a command only to run it, so `--help` answers at once."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from onnx_parity.errors import ParityError, UsageError, describe, unknown_name
from onnx_parity.settings import apply_quiet_defaults

_EXIT_CODES = "exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 incomplete"
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise UsageError(unknown_name(action.dest, value, action.choices))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"onnx-parity {version('onnx-parity')}")
        parser.exit()


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(
        prog="onnx-parity",
        description="Checks that ONNX files compute what their models do.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, **more: Any) -> _Parser:
        return commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, **more
        )

    def repeatable(where: _Parser, flag: str, dest: str, metavar: str, text: str) -> None:
        where.add_argument(
            flag,
            dest=dest,
            metavar=metavar,
            action="append",
            default=[],
            help=f"{text} (repeatable)",
        )

    suite_help = "smoke (the default), nightly, or a TOML file"
    k_help = "only the cases whose id matches GLOB, or contains it"

    run = command(
        "run", "Build a suite's models, check them, and log to MLflow.", epilog=_EXIT_CODES
    )
    run.add_argument("suite", nargs="?", default="smoke", metavar="SUITE", help=suite_help)
    repeatable(run, "-k", "patterns", "GLOB", k_help)
    repeatable(run, "--target", "targets", "NAME", "use this target in place of the suite's")
    repeatable(
        run,
        "--reserializer",
        "reserializers",
        "NAME",
        "use this one in place of the suite's: a name, or 'CMD {input} {output}'",
    )
    run.add_argument("--strict", action="store_true", help="make every warning a failure")
    run.add_argument("--json", metavar="FILE", help="write every check to FILE")

    listing = command("list", "Show the cases, targets, reserializers and probes of a suite.")
    listing.add_argument("suite", nargs="?", default="smoke", metavar="SUITE", help=suite_help)
    repeatable(listing, "-k", "patterns", "GLOB", k_help)

    run_help = "a run's id (default: the newest)"
    accept = command("accept", "Record the failures of a run as expectations.")
    accept.add_argument("run", nargs="?", metavar="RUN", help=run_help)
    accept.add_argument("--reason", required=True, help="why they fail, for a stranger to follow")
    repeatable(
        accept, "-k", "patterns", "GLOB", "only the checks whose id matches GLOB, or contains it"
    )
    accept.add_argument("--name", help="a short name for the root cause")
    accept.add_argument("--link", metavar="URL", help="the upstream report")
    accept.add_argument(
        "--to", metavar="FILE", help="default: SUITE.expectations.toml, which the suite reads"
    )

    publish = command("publish", "Log a stored run to MLflow. Repeating it adds nothing.")
    publish.add_argument("run", nargs="?", metavar="RUN", help=run_help)

    deploy = command("deploy", "Create or update the work pools and deployments in Prefect.")
    deploy.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="nightly (the default), or TOML files; those with a [schedule] are scheduled",
    )

    worker = command("worker", "Take work from a Prefect work pool, until stopped.")
    worker.add_argument("--pool", required=True, metavar="NAME", help="cpu, gpu, or a target's own")
    worker.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help="shards at once in the cpu pool (default: one per core)",
    )

    trigger = command(
        "trigger", "Start a run of a deployed suite on the workers.", epilog=_EXIT_CODES
    )
    trigger.add_argument(
        "suite", nargs="?", default="smoke", metavar="SUITE", help="its name (default: smoke)"
    )
    repeatable(trigger, "-k", "patterns", "GLOB", k_help)
    repeatable(trigger, "--target", "targets", "NAME", "use this target in place of the suite's")
    trigger.add_argument("--wait", action="store_true", help="wait, and exit with the verdict")
    trigger.add_argument("--json", metavar="FILE", help="with --wait, write every check to FILE")

    command("doctor", "Check each service, pool and provider, and say how to fix what is wrong.")

    ui = command("ui", "Serve MLflow on this machine, and print the link to the runs.")
    ui.add_argument("--port", type=int, help="default: 5000, or any free port")
    return parser, commands.choices


def _dispatch(argv: Sequence[str] | None) -> int:
    parser, commands = _parsers()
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
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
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
