"""The built-in transforms. A module here registers each of its own with `@register(NAME)`."""

from collections.abc import Callable
from pathlib import Path

from onnx_parity.core.errors import ParityError

Write = Callable[[Path, Path], None]  # reads the first file, and writes the second
REGISTERED: dict[str, Write] = {}


class NothingToDoError(ParityError):
    """The transform would not change this model, so its check is skipped."""


def register(name: str) -> Callable[[Write], Write]:
    return lambda write: REGISTERED.setdefault(name, write)
