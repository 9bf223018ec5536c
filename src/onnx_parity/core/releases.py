"""The installed releases of packages."""

import contextlib
from collections.abc import Iterable
from importlib import metadata


def installed(packages: Iterable[str]) -> dict[str, str]:
    """A build such as `onnxruntime-gpu` or `xgboost-cpu` counts as its package."""
    found = {}
    for package in packages:
        for distribution in (package, f"{package}-gpu", f"{package}-cpu"):
            with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
                found[package] = metadata.version(distribution)
    return found
