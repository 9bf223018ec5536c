"""Asks the installed pandas what `Series.str` does with a column that pyarrow holds.

Arrow has Unicode tables of its own, and each release of pandas leaves other cases to Python.
"""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from onnx_parity.convert.text.characters import Ranges, as_class, every_character, ranges_of
from onnx_parity.convert.text.streams import ANY
from onnx_parity.convert.text.strings import matches
from onnx_parity.graph.values import Value

_END_OF_CASES = 0x20000  # the later planes hold ideographs, tags and private characters


def asked(texts: Sequence[str], method: str, *arguments: Any, **options: Any) -> list[Any]:
    column = importlib.import_module("pandas").Series(texts, dtype="string[pyarrow]")
    return list(getattr(column.str, method)(*arguments, **options).to_numpy(object).tolist())


def holds_any(texts: Value, ranges: Ranges) -> Value:
    return matches(texts, f"{ANY}*{as_class(ranges)}{ANY}*")


def _characters(end: int | None = None) -> list[str]:
    return [*every_character()[:0xD800], *every_character()[0xE000:end]]


@functools.cache
def passing_in_arrow(method: str) -> Ranges:
    """Return the characters that pass a test such as `isdigit`."""
    characters = _characters()
    return ranges_of(c for c, ok in zip(characters, asked(characters, method), strict=True) if ok)


@functools.cache
def stripped_in_arrow() -> Ranges:
    characters = _characters(_END_OF_CASES)
    left = asked(characters, "strip")
    return ranges_of(c for c, rest in zip(characters, left, strict=True) if not rest)


@functools.cache
def changes_in_arrow(method: str) -> dict[str, str]:
    """Return what `lower`, `upper` or `swapcase` changes. Arrow looks at no neighbours."""
    characters = _characters(_END_OF_CASES)
    pairs = zip(characters, asked(characters, method), strict=True)
    return {old: new for old, new in pairs if old != new}


@functools.cache
def disputed_letters(method: str) -> Ranges:
    """Return the characters that a method about case treats otherwise than Python's."""
    characters, own, disputed = _characters(_END_OF_CASES), getattr(str, method), set[str]()
    for before, after in (("", ""), ("", "a"), ("", "A"), ("a", ""), ("A", ""), ("A", "a")):
        texts = [before + c + after for c in characters]
        answers = zip(characters, texts, asked(texts, method), strict=True)
        disputed.update(c for c, text, answer in answers if answer != own(text))
    return ranges_of(disputed)
