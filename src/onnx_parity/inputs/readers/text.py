"""Opens a text file in the encoding that it was saved with."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import chardet

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.layout import Column

_SAMPLE_BYTES = 1 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "mac_roman", "cp850", "cp932", "gb18030")


def open_text(
    path: Path, columns: Sequence[Column], encoding: str | None, notes: list[str]
) -> TextIO:
    try:
        return path.open(encoding=encoding or _detected(path, columns, notes), newline="")
    except LookupError:
        raise UsageError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None


def _detected(path: Path, columns: Sequence[Column], notes: list[str]) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    # A few accented letters do not tell code pages apart, so the model's must confirm one.
    known = {letter for c in columns for word in (c.name or "", *c.known) for letter in word}
    accented = {letter for letter in known if not letter.isascii()}
    choices = ("ascii", *_UNICODE, *(_CODE_PAGES if accented else _CODE_PAGES[:1]))
    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=choices, compat_names=False
    )
    encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]
    if encoding is None:
        raise UsageError("it is not text. Give CSV, TSV, JSON Lines, Parquet, .npy or .npz.")
    if encoding not in _UNICODE:
        letters = set(sample.decode(encoding, "ignore"))
        if accented and not all(letter.isascii() for letter in letters - accented):
            raise UsageError(
                f"it is not UTF-8, and as {encoding} it has characters that the model's names and "
                "categories lack. Name its encoding with --encoding, such as cp1252 or mac_roman."
            )
        notes.append(
            f"{path.name} is not UTF-8, and was read as {encoding}. --encoding names another."
        )
    return encoding
