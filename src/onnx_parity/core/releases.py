"""The installed releases of packages."""

import contextlib
import sys
from collections.abc import Iterable
from importlib import metadata

# The packages that train or convert a model, as against those that run its file.
BUILDERS = (
    "skl2onnx",
    "scikit-learn",
    "onnxmltools",
    "xgboost",
    "xgboost-cpu",
    "lightgbm",
    "catboost",
)
TRAINING_LIBRARIES = ("scikit-learn", "xgboost", "lightgbm", "catboost")
MODEL_PACKAGES = (*TRAINING_LIBRARIES, "numpy", "scipy", "pandas")  # that a source model runs on


def build_of(package: str) -> metadata.Distribution | None:
    """Return the installed build that gets imported, such as `onnxruntime-gpu` or `xgboost-cpu`."""
    found = []
    for name in (f"{package}-cpu", f"{package}-gpu", package):
        with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
            found.append(metadata.distribution(name))
    places = {folder: number for number, folder in reversed(list(enumerate(sys.path)))}
    return min(found, key=lambda b: places.get(str(b.locate_file("")), len(places)), default=None)


def installed(packages: Iterable[str]) -> dict[str, str]:
    return {package: build.version for package in packages if (build := build_of(package))}
