"""Reads the values of a JSON file one at a time, on however many lines they stand.

The streaming parsers of libraries refuse `NaN`, which Python's own servers write into their logs.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from onnx_parity.core.errors import UsageError

_CHUNK, _LONGEST_VALUE = 1 << 20, 1 << 27  # characters
_NEAR_THE_END = 32  # a number or a word that ends so near the buffer's end may go on
_SPACE = re.compile(r"\s*")
_OF_ROWS = re.compile(r"\[\s*[\[{]")
_DECODE = json.JSONDecoder().raw_decode


class _TooLongError(Exception):
    pass


def values_in(file: TextIO, *, splits_long_arrays: bool) -> Iterator[tuple[int, Any]]:
    """Yield each value with its line. An array of arrays or objects stands for its items.

    With `splits_long_arrays`, so does any array that is too long to be one row.
    """
    text = _Scanner(file)
    while mark := text.next_mark():
        if text.is_at(_OF_ROWS):
            yield from text.items()
            continue
        try:
            yield text.value(_CHUNK if splits_long_arrays and mark == "[" else None)
        except _TooLongError:
            yield from text.items()


class _Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file, self._buffer, self._at, self._is_whole = file, "", 0, False
        self._line, self._counted = 1, 0

    def _line_at(self, position: int) -> int:
        self._line += self._buffer.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def _read_more(self) -> None:
        self._line_at(self._at)
        rest = self._buffer[self._at :]
        more = self._file.read(max(_CHUNK, len(rest)))
        self._buffer, self._at, self._counted, self._is_whole = rest + more, 0, 0, not more

    def next_mark(self) -> str:
        """Pass over white space, and return the next character. At the end there is none."""
        while True:
            self._at = found.end() if (found := _SPACE.match(self._buffer, self._at)) else self._at
            if self._is_whole or len(self._buffer) - self._at > _CHUNK // 16:
                return self._buffer[self._at : self._at + 1]
            self._read_more()

    def is_at(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self._buffer, self._at) is not None

    def value(self, longest: int | None = None) -> tuple[int, Any]:
        while True:
            line, safe = self._line_at(self._at), len(self._buffer) - _NEAR_THE_END
            try:
                value, end = _DECODE(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > safe or error.msg.startswith("Unterminated")
                if self._is_whole or not is_cut:
                    raise self._not_json(error.pos) from error
            except (ValueError, RecursionError) as error:
                raise self._not_json(self._at) from error
            else:
                if self._is_whole or end <= safe:
                    self._at = end
                    return line, value
            if longest and len(self._buffer) - self._at > longest:
                raise _TooLongError
            if len(self._buffer) - self._at > _LONGEST_VALUE:
                raise UsageError(
                    f"the value on line {line} is past the limit of {_LONGEST_VALUE:,} characters. "
                    "Split it into several lines or files."
                )
            self._read_more()

    def items(self) -> Iterator[tuple[int, Any]]:
        mark = ","
        while mark == ",":
            self._at += 1
            self.next_mark()
            yield self.value()
            mark = self.next_mark()
        if mark != "]":
            raise self._not_json(self._at)
        self._at += 1

    def _not_json(self, position: int) -> UsageError:
        first = self._line_at(self._at)
        last = self._line_at(max(len(self._buffer[:position].rstrip()), self._at))
        place = f"line {first}" if first == last else f"the value on lines {first} to {last}"
        return UsageError(f"{place} is not JSON, or is cut short. Correct or remove it.")
