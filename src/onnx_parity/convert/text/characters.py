"""Sets of characters, taken from Python's Unicode tables and written out for RE2.

RE2's `\\w` knows ASCII only, and its `\\pL` follows the Unicode version of the engine's build.
"""

import functools
import re
import sys
from collections.abc import Callable, Iterable

import numpy as np

Ranges = tuple[tuple[int, int], ...]  # of code points: the first, and the one after the last


@functools.cache
def every_character() -> str:
    """Return a string in which each code point stands at its own index."""
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@functools.cache
def matched_by(run: re.Pattern[str]) -> Ranges:
    """Return the characters of a pattern such as `\\w+`."""
    return tuple(match.span() for match in run.finditer(every_character()))


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return tuple(found)


def ranges_of(characters: Iterable[str]) -> Ranges:
    return merged((code, code + 1) for code in map(ord, characters))


def complement(ranges: Ranges) -> Ranges:
    edges = [0, *(edge for pair in ranges for edge in pair), sys.maxunicode + 1]
    return tuple((a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b)


def as_class(ranges: Ranges) -> str:
    if not ranges:
        return rf"[^\x00-\x{{{sys.maxunicode:x}}}]"
    members = (
        rf"\x{{{start:x}}}" + (rf"-\x{{{end - 1:x}}}" if end - start > 1 else "")
        for start, end in ranges
    )
    return f"[{''.join(members)}]"


def as_literal(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


@functools.cache
def passing(test: Callable[[str], object]) -> Ranges:
    """Return the characters that pass a test such as `str.isdigit`."""
    return ranges_of(filter(test, every_character()))
