"""Finds the function behind a `module:function` reference."""

import importlib
import pkgutil
import re
import sys
from typing import Any

from onnx_parity.core.errors import UsageError, caused_by, describe

TRUST = "If you trust whoever wrote it, pass --trust, or set `trust = true` in the suite."
_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")
_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_IN_FILE = re.compile(rf"(.+\.py):{_NAME}")


def names_a_model(text: str) -> bool:
    """Tell whether a text is `FILE.py:NAME` or `MODULE:NAME`. A name may have dots."""
    return bool(_IN_FILE.fullmatch(text) or re.fullmatch(f"{_NAME}:{_NAME}", text))


def file_in(text: str) -> str:
    """Return the file of `FILE.py:NAME`, or any other text as it is."""
    return found[1] if (found := _IN_FILE.fullmatch(text)) else text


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
        raise not_imported(reference, error) from error


def not_imported(what: str, error: Exception) -> UsageError:
    """A user's module may read rows as it is imported, so its errors may quote them."""
    if isinstance(error, ImportError):
        fix = "Install the module, or put it beside the suite file."
        return UsageError(f"Cannot load {what}: {describe(error)}. {fix}")
    return caused_by(error, f"Cannot load {what}", "Correct the module, or its name.")


def install_command(name: str) -> str:
    return f'pip install ".[{name}]" in the clone of onnx-parity'


def extra(module: str, name: str = "") -> Any:
    """Import a module that an extra installs: the one called `name`, or else as the module."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        fix = f"Run: {install_command(name or module)}"
        raise UsageError(f"{module} does not import ({describe(error, 100)}). {fix}") from error


def import_all(package: str) -> None:
    """Import each module of a package, so that what the modules register is known."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
