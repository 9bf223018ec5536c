"""Checks that ONNX files compute what their models do."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx_parity.api import Check, Report, UsageError, assert_parity, check, compare, export

__all__ = ["Check", "Report", "UsageError", "assert_parity", "check", "compare", "export"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from onnx_parity import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
