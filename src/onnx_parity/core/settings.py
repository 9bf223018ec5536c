"""Settings from environment variables: where state is kept, and telemetry opt-outs."""

import atexit
import gc
import os
from pathlib import Path

from onnx_parity.core.errors import UsageError

SHARE_VALUES = "ONNX_PARITY_SHARE_VALUES"
QUIET_DEFAULTS = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def apply_quiet_defaults() -> None:
    """Switch off the telemetry of dependencies, before they load. A user's own value stays."""
    for name, value in QUIET_DEFAULTS.items():
        os.environ.setdefault(name, value)


def collect_garbage_seldom() -> None:
    """Raise our processes' GC threshold: GC takes a third of a large import or report otherwise."""
    gc.set_threshold(30_000)
    atexit.register(gc.freeze)  # or Python searches all objects several times as it ends


def home_path() -> Path:
    return Path(os.environ.get("ONNX_PARITY_HOME") or ".onnx-parity").expanduser().absolute()


def home(*folders: str) -> Path:
    """Return a folder under the home, made if need be."""
    path = home_path().joinpath(*folders)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot make {path}: {error.strerror}. Set ONNX_PARITY_HOME to a writable folder."
        ) from error
    return path


def store_location() -> str:
    return os.environ.get("ONNX_PARITY_STORE") or str(home() / "store")


def shares_values() -> bool:
    """Tell whether alerts, Prefect and MLflow may be sent values of a user's rows."""
    return os.environ.get(SHARE_VALUES, "").lower() in ("1", "true")


def usable_cores() -> int:
    """Return how many cores this process may use, within a container's quota too."""
    if given := os.environ.get("ONNX_PARITY_CORES"):
        if not (given.isdecimal() and int(given)):
            raise UsageError(f"ONNX_PARITY_CORES must be a whole number above 0, not {given!r}.")
        return int(given)
    import joblib  # slow to import

    return int(joblib.cpu_count())
