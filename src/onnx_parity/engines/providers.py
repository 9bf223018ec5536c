"""Puts an onnxruntime session on an execution provider, and proves what ran there.

All providers share this code. Requesting one is not enough: onnxruntime falls back to the CPU
with no more than a line in its log.
"""

import contextlib
import functools
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import onnxruntime

from onnx_parity.core.results.check import SOFTWARE_GPU
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines import cuda
from onnx_parity.engines.placement import Node, Placement
from onnx_parity.engines.session import UnavailableError

_NVIDIA = (cuda.PROVIDER, "TensorrtExecutionProvider")
_LOGGED = re.compile(r"\[[EW]:onnxruntime:[^\]]*\] ([^\n\x1b]*)")
_PREAMBLE = re.compile(r".*\[ONNXRuntimeError\] : \d+ : \w+ : |.*(?=CUDA failure)")
_GPU_BUILD = "Install the GPU build: uv sync --group gpu --no-install-package onnxruntime"
_NO_ADAPTER = "Install a GPU driver; docs/gpu.md also shows how to use a software one"
_SOFTWARE_DRIVERS = ("lvp_icd", "swiftshader")


@functools.cache
def _register(plugin: str) -> None:
    try:
        library = importlib.import_module(plugin).get_library_path()
    except ImportError as error:
        package = plugin.replace("_", "-")
        raise UnavailableError(f"{package} is not installed. Install that package.") from error
    onnxruntime.register_execution_provider_library(plugin, library)


@functools.cache
def _preload() -> None:
    with contextlib.redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()  # the CUDA libraries that pip installed


def _devices(spec: TargetSpec) -> list[Any]:
    """Return the devices that a plugin offers, hardware first."""
    if spec.plugin is None:
        return []
    _register(spec.plugin)
    offered = [device for device in onnxruntime.get_ep_devices() if device.ep_name == spec.provider]
    if not offered:
        raise UnavailableError(f"{spec.provider} found no device. {_NO_ADAPTER}.")
    return sorted(offered, key=_is_cpu)


def _is_cpu(offer: Any) -> bool:
    return bool(offer.device.type == onnxruntime.OrtHardwareDeviceType.CPU)


def attach(options: Any, spec: TargetSpec) -> list[Any] | None:
    """Set up `options`, and return the `providers` argument of the session."""
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if devices := _devices(spec):
        options.add_provider_for_devices(devices[:1], spec.provider_options)
        return None
    if spec.provider not in onnxruntime.get_available_providers():
        fix = _GPU_BUILD if spec.provider == cuda.PROVIDER else "Install a build that has it"
        raise UnavailableError(f"this onnxruntime has no {spec.provider}. {fix}")
    _preload()
    return [(spec.provider, spec.provider_options), "CPUExecutionProvider"]


def started(create: Callable[[], Any], spec: TargetSpec) -> Any:
    """Return the session of `create`, unless it fell back to the CPU. Only the log says why."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            session = create()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            log.seek(0)
            sys.stderr.write(said := log.read())
    if spec.provider in session.get_providers():
        return session
    found = _LOGGED.search(said)
    reason = _PREAMBLE.sub("", found[1]).rstrip(".") if found else "its log gives no reason"
    raise UnavailableError(
        f"onnxruntime fell back to the CPU, as {spec.provider} did not start: {reason}."
    )


def placement_of(session: Any, provider: str) -> Placement | None:
    """Return None if the session cannot tell."""
    groups: Any = getattr(session, "get_provider_graph_assignment_info", list)()

    def nodes(*, on_device: bool) -> tuple[Node, ...]:
        return tuple(
            Node(node.op_type, node.name, node.domain)
            for group in groups
            if (group.ep_name == provider) == on_device
            for node in group.get_nodes()
            if not node.op_type.startswith("Memcpy")
        )

    return Placement(nodes(on_device=True), nodes(on_device=False)) if groups else None


def device_of(spec: TargetSpec) -> str:
    if spec.provider == "CPUExecutionProvider":
        return "cpu"
    if not (devices := _devices(spec)):
        card = cuda.card(spec.device_id) if spec.provider in _NVIDIA else None
        return card.name if card else str(spec.provider)
    drivers = " ".join(os.environ.get(name, "") for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"))
    if _is_cpu(devices[0]) or any(name in drivers for name in _SOFTWARE_DRIVERS):
        return SOFTWARE_GPU
    device = devices[0].device
    unnamed = f"{device.vendor} GPU {device.device_id:#06x}".strip()  # the vendor can be empty
    return str(device.metadata.get("Description") or unnamed)
