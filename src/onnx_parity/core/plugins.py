"""Finds the function behind a `module:function` reference."""

import importlib
import pkgutil
import re
import sys
from typing import Any

from onnx_parity.core.errors import UsageError, describe

_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def resolve(reference: str, folder: str | None = None) -> Any:
    """Import `module:name`, or a module. `folder` is searched last, so it shadows no package."""
    if folder and folder not in sys.path:
        sys.path.append(folder)
    module, _, name = reference.partition(":")
    try:
        imported = importlib.import_module(module)
        return getattr(imported, name) if name else imported
    except Exception as error:
        if module.startswith("onnx_parity."):
            raise UsageError(
                f"The installed packages do not work together: {describe(error)}. "
                "`pip check` may say which; `make install` gives releases that do."
            ) from error
        raise UsageError(
            f"Cannot load {reference}: {describe(error)}. "
            "Install the module, or put it beside the suite file."
        ) from error


def extra(package: str) -> Any:
    """Import a package that an extra of the same name installs."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise UsageError(
            f"{package} does not import ({describe(error, 100)}). "
            f'In the clone of onnx-parity, run: pip install ".[{package}]"'
        ) from error


def import_all(package: str) -> None:
    """Import each module of a package, so that what the modules register is known."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
