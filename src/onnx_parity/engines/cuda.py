"""Asks NVIDIA's driver about its cards, and says why onnxruntime's CUDA build cannot use one.

The driver numbers the cards as onnxruntime does, after `CUDA_VISIBLE_DEVICES`. `nvidia-smi` may
number them otherwise.
"""

import ctypes
import functools
import importlib
from dataclasses import dataclass

PROVIDER = "CUDAExecutionProvider"
_CAPABILITY = (75, 76)  # the driver's numbers for the major and the minor compute capability
_LEAST_DRIVER = {12: 525, 13: 580}  # by the major version of CUDA
_BUILT_FOR = {13: ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (12, 0))}  # in onnxruntime-gpu 1.32


@dataclass(frozen=True)
class Card:
    name: str
    uuid: str
    capability: tuple[int, int]


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@functools.cache
def card(device_id: int) -> Card | None:
    driver, device = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), device_id):
        return None
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetUuid_v2(uuid, device)
    major, minor = ctypes.c_int(), ctypes.c_int()
    for value, attribute in zip((major, minor), _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    return Card(name.value.decode(errors="replace"), uuid.raw.hex(), (major.value, minor.value))


def advice(device_id: int) -> str | None:
    """Return what to do about a CUDA provider that does not work, or None if there is none."""
    needed = int(getattr(importlib.import_module("onnxruntime"), "cuda_version", "")[:2] or 0)
    if not needed:
        return None
    release = f"driver {_LEAST_DRIVER[needed]} or newer" if needed in _LEAST_DRIVER else "a driver"
    needs = f"This onnxruntime-gpu is built for CUDA {needed}, and needs {release}"
    driver, version = _driver(), ctypes.c_int()
    if driver is None:
        return f"{needs}. This machine has no NVIDIA driver."
    driver.cuDriverGetVersion(ctypes.byref(version))
    if (has := version.value // 1000) < needed:
        return f"{needs}. This driver is for CUDA {has}: upgrade it, or see docs/gpu.md."
    if (found := card(device_id)) is None:
        return f"The driver shows no card {device_id}. Check device_id and CUDA_VISIBLE_DEVICES."
    major, minor = found.capability
    # Code for one capability also runs on later ones of the same major version.
    if needed in _BUILT_FOR and not any(a == major and b <= minor for a, b in _BUILT_FOR[needed]):
        return (
            f"This onnxruntime-gpu has no code for the {found.name} "
            f"(compute capability {major}.{minor}). See docs/gpu.md."
        )
    return "Install its libraries: pip install 'onnxruntime-gpu[cuda,cudnn]'"
