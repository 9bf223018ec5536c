"""Finds the files that hold some rows, tells their format, and opens them unpacked."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal, TextIO

from onnx_parity.core.errors import UsageError, describe

Format = Literal["delimited", "text", "json", "parquet", "tensors"]
LARGEST_UNPACKED = 2 << 30  # bytes
# Past `_SURELY_ALLOWED` bytes, a file may not be this many times its packed size. Rows never are.
_MOST_GROWTH, _SURELY_ALLOWED = 200, 256 << 20
_CHUNK = 1 << 20
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".npy", ".npz"), "tensors"),
    ".txt": "text",
}
_UNSUPPORTED = {".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".pkl", ".pickle", ".joblib"}
_UNSUPPORTED |= {".onnx", ".avro", ".orc", ".lz4", ".snappy"}
_NO_ROWS = (".md", ".crc", ".md5", ".sha256")
_JSON_START = re.compile(rb'\A\W{0,3}?\s*(\{\s*["}]|\[\s*[\[{"\d-])|\n\{"')
_REQUEST = re.compile(rb'"(dataframe_split|dataframe_records|instances|inputs)\\?":\s*[\[{]')
# A few accented letters do not tell code pages apart, so the most usual one is the only candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def _zstandard(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
}


def is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def is_test_data(path: Path) -> bool:
    """Tell whether a folder is in ONNX's test layout."""
    return path.is_dir() and any(any(path.glob(own)) for own in ("test_data_set_*", "input_*.pb"))


def is_a_part(name: str) -> bool:
    """Tell from its path in a folder whether a file holds rows. Spark's `_SUCCESS` does not."""
    words = name.split("/")
    is_hidden = any(not w or (w.startswith((".", "_")) and "=" not in w) for w in words)
    return not (is_hidden or name.endswith(_NO_ROWS))


def parts_of(path: Path) -> list[Path]:
    """Return a file alone, or the files of a folder or a glob, in the order of their numbers."""
    if is_test_data(path) or not (path.is_dir() or (is_glob(str(path)) and not path.exists())):
        return [path]
    matches = [path] if path.is_dir() else _matching(path)
    found = {own for own in matches if not own.is_dir()}
    for folder in filter(Path.is_dir, matches):
        found.update(_files_in(folder))
    if not (parts := [own for own in found if not _is_empty(own)]):
        what = "it holds no file with rows" if path.is_dir() else "no file with rows matches it"
        raise UsageError(f"{what}. Check the path.")
    return sorted(parts, key=lambda own: re.sub(r"\d+", lambda n: n[0].zfill(20), str(own)))


def _is_empty(part: Path) -> bool:
    """Rotation packs a log without lines too."""
    if not (part.stat().st_size and part.is_file()):
        return True
    if _is_packed(part):
        # A broken part stays, so that reading it names the fault.
        with contextlib.suppress(UsageError), _reading(part) as file:
            return not file.read(1)
    return False


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links to folders are followed, unless they lead in a circle."""
    for own in (own for own in folder.iterdir() if is_a_part(own.name)):
        if not own.is_dir():
            yield own
        elif own.resolve() not in (parents := (*above, folder.resolve())):
            yield from _files_in(own, parents)


def _matching(pattern: Path) -> list[Path]:
    """The folders that exist are taken as they are named, whatever marks their names have."""
    root = next(own for own in pattern.parents if own.is_dir())
    found = root.glob(re.sub(r"\*\*(?!/)", "*", str(pattern.relative_to(root))))
    return [own for own in found if is_a_part(own.relative_to(root).as_posix())]


@contextlib.contextmanager
def in_part(part: Path, parts: Sequence[Path]) -> Iterator[None]:
    """Have an error name the file, if there are several."""
    try:
        yield
    except (UsageError, UnicodeError) as error:
        if len(parts) == 1:
            raise
        own = error if isinstance(error, UsageError) else _not_decoded(error)
        raise UsageError(f"in {part}, {own}", shareable=f"in {part}, {own.shareable}") from error


def _not_decoded(error: UnicodeError) -> UsageError:
    encoding = getattr(error, "encoding", "text")
    return UsageError(f"the text is not {encoding}. Name its encoding with --encoding.")


def format_of(parts: Sequence[Path]) -> Format:
    first: dict[Format, Path] = {}
    for part in parts:
        with in_part(part, parts):
            first.setdefault(_format_of(part), part)
    if len(first) > 1:
        one, other, *_ = first.values()
        raise UsageError(
            f"{one.name} and {other.name} have different formats. Choose the files of one with a "
            f"glob, such as '{one.parent}/*{one.suffix}'."
        )
    return next(iter(first))


def _format_of(part: Path) -> Format:
    """Rotation adds to a log's name, as in `log.jsonl.2.gz`. A log may also have no suffix."""
    if part.is_dir():
        return "tensors"
    suffixes = [re.sub(r"[-_]\d.*", "", own) for own in map(str.lower, part.suffixes)]
    last = next((s for s in reversed(suffixes) if s not in _UNPACKERS and s[1:2].isalpha()), "")
    named = _FORMATS.get(last)
    if last in _UNSUPPORTED or (named == "tensors" and _is_packed(part)):
        ending = "".join(suffixes[suffixes.index(last) :])
        raise UsageError(f"{ending} files are not read. Save the rows as CSV or Parquet.")
    if named not in (None, "text"):
        return named
    with _reading(part) as file:
        start = file.read(4096).replace(b"\0", b"")
    if start.startswith(b"PAR1") and not named:
        return "parquet"
    is_json = _REQUEST.search(start) or (not named and _JSON_START.search(start))
    return "json" if is_json else named or "delimited"


def _is_packed(part: Path) -> bool:
    return part.suffix.lower() in _UNPACKERS


@contextlib.contextmanager
def _reading(part: Path) -> Iterator[Any]:
    """Yield a stream of the unpacked bytes."""
    with part.open("rb") as raw:
        if not _is_packed(part):
            yield raw
            return
        try:
            with _UNPACKERS[part.suffix.lower()](raw) as file:
                yield _Limited(file, raw)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):  # of the disk, and not of the packing
                raise
            raise UsageError(
                f"it is cut short, or is no {part.suffix} file ({describe(error, 80)}). Copy it "
                "again, once it is written to its end.",
                shareable=f"it is cut short, or is no {part.suffix} file.",
            ) from error


class _Limited:
    def __init__(self, unpacked: Any, packed: IO[bytes]) -> None:
        self._unpacked, self._packed, self._count = unpacked, packed, 0

    def read(self, size: int) -> bytes:
        self._count += len(data := bytes(self._unpacked.read(size)))
        most = min(LARGEST_UNPACKED, max(_SURELY_ALLOWED, _MOST_GROWTH * self._packed.tell()))
        if self._count > most:
            raise UsageError(
                f"it unpacks past the limit: {LARGEST_UNPACKED >> 30} GiB or, beyond "
                f"{_SURELY_ALLOWED >> 20} MiB, {_MOST_GROWTH} times its size. Split it into a "
                "folder of parts, or unpack it yourself."
            )
        return data


@contextlib.contextmanager
def opened(part: Path) -> Iterator[IO[bytes]]:
    """Readers go back to the start, so a compressed file is unpacked into a temporary one."""
    with part.open("rb") if not _is_packed(part) else tempfile.TemporaryFile() as plain:
        if _is_packed(part):
            with _reading(part) as file:
                plain.writelines(iter(lambda: file.read(_CHUNK), b""))
            plain.seek(0)
        yield plain


@contextlib.contextmanager
def opened_as_text(part: Path, encoding: str | None, notes: list[str]) -> Iterator[TextIO]:
    with opened(part) as file:
        if encoding is None and (encoding := _encoding_of(file)) == "cp1252":
            note = f"{part.name} is not UTF-8, and was read as cp1252. --encoding names another."
            notes += [note] if note not in notes else []
        try:
            text = io.TextIOWrapper(file, encoding, newline="")
        except LookupError:
            raise UsageError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None
        with text:
            yield text


def _encoding_of(file: IO[bytes]) -> str:
    """Only the first megabytes that are not plain ASCII can tell."""
    import chardet

    chunks = iter(lambda: file.read(_CHUNK), b"")
    if not (sample := next((chunk for chunk in chunks if not chunk.isascii()), b"")):
        file.seek(0)
    sample += file.read(_CHUNK)
    file.seek(0)
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    if found["encoding"] is None:
        raise UsageError(
            "it is not text, or is in an unusual encoding. Give CSV, TSV, JSON, Parquet, .npy or "
            ".npz, or name the encoding with --encoding."
        )
    return str(found["encoding"])
