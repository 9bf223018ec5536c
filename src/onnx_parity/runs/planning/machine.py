"""The software and hardware that a result came from."""

import contextlib
import platform
from collections.abc import Iterable
from pathlib import Path

import psutil

from onnx_parity.core.releases import installed
from onnx_parity.core.settings import usable_cores

_PACKAGES = (
    "onnx-parity",
    "scikit-learn",
    "skl2onnx",
    "xgboost",
    "lightgbm",
    "catboost",
    "onnxmltools",
    "onnx",
    "onnxruntime",
    "onnxruntime-ep-webgpu",
    "onnx-ir",
    "protobuf",
    "numpy",
    "scipy",
    "pandas",
    "prefect",
    "mlflow",
)


def versions(others: Iterable[str] = ()) -> dict[str, str]:
    return {"python": platform.python_version()} | installed([*_PACKAGES, *others])


def hardware() -> dict[str, str]:
    return {
        "cpu": _processor(),
        "cores": str(usable_cores()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "platform": f"{platform.system()} {platform.machine()}",
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
