"""Converts the flags shared by `check`, `compare` and `inspect` into library options."""

import argparse

from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.schema import Suite
from onnx_parity.inputs.readers.layout import ReadOptions


def reading(arguments: argparse.Namespace) -> ReadOptions:
    columns = [name.strip() for name in arguments.columns.split(",")] if arguments.columns else []
    return ReadOptions(columns, arguments.decimal, arguments.encoding)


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
        **{key: getattr(arguments, key) for key in keys},
    )
