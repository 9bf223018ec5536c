"""Finds the function behind a `module:function` reference."""

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from onnx_parity.errors import UsageError, describe

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def resolve(reference: str, folder: str | None = None) -> Callable[..., Any]:
    """Import `reference`. `folder` is searched last, so it cannot shadow an installed package."""
    if not is_reference(reference):
        raise UsageError(f"{reference!r} is not of the form module:function.")
    if folder and folder not in sys.path:
        sys.path.append(folder)
    module, name = reference.split(":")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(
            f"Cannot load {reference}: {describe(error)}. "
            "Install the module, or put it beside the suite file."
        ) from error
    return function
