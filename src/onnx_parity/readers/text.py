"""Opens a text file in whatever encoding it was saved with."""

import codecs
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from onnx_parity.errors import UsageError
from onnx_parity.readers.layout import Column

_BLOCK = 1 << 20
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_LEGACY = ("cp1252", "cp1250", "cp1251", "mac_roman", "cp850", "cp932", "gbk")


def open_text(
    path: Path, columns: Sequence[Column], encoding: str | None, notes: list[str]
) -> TextIO:
    try:
        return path.open(encoding=encoding or _encoding(path, columns, notes), newline="")
    except LookupError:
        raise UsageError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None


def _encoding(path: Path, columns: Sequence[Column], notes: list[str]) -> str:
    with path.open("rb") as file:
        head = file.read(_BLOCK)
        for marks, encoding in _MARKS:
            if head.startswith(marks):
                return encoding
        even, odd = head[::2].count(0), head[1::2].count(0)
        if even or odd:
            if max(even, odd) < len(head) / 8 or min(even, odd) > max(even, odd) / 4:
                raise UsageError(
                    "it is not text. Give CSV, TSV, JSON Lines, Parquet, .npy or .npz."
                )
            return "utf-16-be" if even > odd else "utf-16-le"
        with contextlib.suppress(UnicodeDecodeError):
            decoder, block = codecs.getincrementaldecoder("utf-8")(), head
            while block:
                decoder.decode(block)
                block = file.read(_BLOCK)
            decoder.decode(b"", final=True)
            return "utf-8"
    # The model's own names and categories tell one code page from another.
    words = [w for c in columns for w in (c.name or "", *c.known) if not w.isascii()][:200]

    def hits(encoding: str) -> int:
        spelled = (word.encode(encoding, "replace") for word in words)
        return sum(b"?" not in word and word in head for word in spelled)

    encoding = max(_LEGACY, key=hits)
    notes.append(f"{path.name} is not UTF-8, and was read as {encoding}. --encoding names another.")
    return encoding
