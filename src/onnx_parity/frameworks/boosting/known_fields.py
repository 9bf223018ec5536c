"""Finds what a booster's dump holds beyond the fields that its reader knows."""

from collections.abc import Mapping
from typing import Any

from onnx_parity.core.errors import RefusedError


def unknown_field(dump: Mapping[str, Any], known: Mapping[str, str]) -> str | None:
    """Name a field that `known` lacks. That lists the fields of each object under the object's key.

    The root has the key "". Objects whose key is not listed may hold anything.
    """
    fields = {key: frozenset(words.split()) for key, words in known.items()}
    pending: list[tuple[str, Any]] = [("", dump)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, list):
            pending += [(key, item) for item in value if isinstance(item, dict)]
        elif isinstance(value, dict):
            if others := value.keys() - fields[key]:
                return f"the field {key}.{min(others)}" if key else f"the field {min(others)}"
            pending += [(own, value[own]) for own in value.keys() & fields.keys()]
    return None


def unknown_to_us(what: str) -> str:
    return f"It holds {what}, which onnx-parity does not know and which may change its answers."


def train_again(release: str) -> str:
    return f"Train it with {release} or older, or use a newer onnx-parity."


def unknown_content(what: str, release: str) -> RefusedError:
    """`release` is the newest of the library that the reader was written for."""
    return RefusedError(unknown_to_us(what), train_again(release))
