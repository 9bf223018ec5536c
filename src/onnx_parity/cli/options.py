"""Converts the flags shared by `check`, `compare` and `inspect` into library options."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from onnx_parity.core.errors import UsageError
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.schema import Suite
from onnx_parity.inputs.readers.layout import ReadOptions


def reading(arguments: argparse.Namespace) -> ReadOptions:
    columns = [name.strip() for name in arguments.columns.split(",")] if arguments.columns else []
    return ReadOptions(columns, arguments.decimal, arguments.encoding, arguments.data_key)


def destinations(arguments: argparse.Namespace) -> tuple[Path | None, Path | None]:
    """Return the file and the folder that `export` is to write."""
    if not (arguments.output or arguments.serving):
        raise UsageError("Say where to write the file: -o FILE, --serving DIR, or both.")
    file, folder = (Path(own) if own else None for own in (arguments.output, arguments.serving))
    return file, folder


def stated_outputs(pairs: Sequence[str]) -> dict[str, str]:
    """Read the values of `--output NAME=METHOD`."""
    stated: dict[str, str] = {}
    for pair in pairs:
        name, _, method = pair.rpartition("=")
        if not name or not method:
            raise UsageError(
                f"Write --output {pair} as NAME=METHOD, such as scores=decision_function. "
                "It says what an output of the ONNX file stands for."
            )
        if stated.setdefault(name, method) != method:
            raise UsageError(f"--output gives {name} two methods. Keep one.")
    return stated


def suite_of(arguments: argparse.Namespace) -> Suite:
    keys = (
        "settings",
        "targets",
        "skip_probes",
        "strict",
        "atol",
        "rtol",
        "quantile",
        "exact",
        "max_flips",
        "timeout",
    )
    return adhoc_suite(
        arguments.command,
        reserializers=getattr(arguments, "reserializers", ()),
        min_agreement=getattr(arguments, "min_agreement", None),
        **{key: getattr(arguments, key) for key in keys},
    )
