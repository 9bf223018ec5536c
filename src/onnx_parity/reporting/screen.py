"""Cuts a summary down to a screen. The answer, the first fault and its first remedy always stay."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from onnx_parity.reporting.entries import Entry, ToDo

INDENT = 8
_MOST_ROWS = 3  # of one text, but for a remedy, whose command must stay whole
_KEPT = 9
# How long the heading and the details of an entry stay. The lowest goes first.
_RANKS = {
    "problem": (_KEPT, _KEPT),
    "missing": (_KEPT, 7),
    "fail": (6, 3),
    "error": (6, 3),
    "note": (5, 5),
    "basis": (4, 4),
    "warn": (6, 1),
    "known": (6, 2),
    "skipped": (6, 0),
}
_OTHERS = (5, 2)
# What became of the file and of its version, and what a reader must know to serve it.
_NEEDED = re.compile(
    r"^(Wrote|Registered|Nothing was registered|Warning:|Feed it) "
    r"| was (not written|left as it was)\.$| tagged `"
)


def _rows(text: object, width: int) -> int:
    return len(textwrap.wrap(str(text), width - INDENT)) or 1


def rows_of(entries: Sequence[Entry], width: int) -> int:
    return sum(_rows(text, width) for own in entries for text in (own.heading, *own.details))


def fitted(entries: Sequence[Entry], width: int, height: int) -> list[Entry]:
    """Shorten long texts, then leave out the least needed, until the entries fit."""
    longest = _MOST_ROWS * (width - INDENT - 10)

    def short(text: str) -> str:
        is_kept = len(text) <= longest or text.startswith("Warning: ")
        return text if is_kept else textwrap.shorten(text, longest, placeholder=" ...")

    entries = [
        Entry(label, short(heading), [d if isinstance(d, ToDo) else short(d) for d in details])
        for label, heading, details in entries
    ]
    spare, dropped = height - rows_of(entries, width), set()
    for rank, number, place in sorted(_ranked(entries), key=lambda r: (r[0], -r[1], -r[2])):
        if spare >= 0 or rank == _KEPT:
            break
        dropped.add((number, place))
        spare += _rows((entries[number].heading, *entries[number].details)[place], width)
    return [
        own._replace(
            details=[d for n, d in enumerate(own.details, 1) if (number, n) not in dropped]
        )
        for number, own in enumerate(entries)
        if (number, 0) not in dropped
    ]


def _ranked(entries: Sequence[Entry]) -> Iterator[tuple[int, int, int]]:
    """Yield the rank of each text, its entry's number, and its place there. The heading is 0."""
    first_fault = next((own for own in entries if own.label in ("fail", "error")), None)
    for number, own in enumerate(entries):
        of_heading, of_detail = _RANKS.get(own.label, _OTHERS)
        texts = (own.heading, *own.details)
        ranks = [of_heading, *[of_detail] * len(own.details)]
        for place, text in enumerate(map(str, texts)):
            if _NEEDED.search(text):
                ranks[place] = _KEPT - 1
        if own is first_fault:
            remedy = next((n for n, text in enumerate(texts) if isinstance(text, ToDo)), 0)
            ranks = [_KEPT if n in (1, remedy) else 5 for n in range(len(texts))]
            ranks[0] = _KEPT
        ranks[0] = max(ranks)
        yield from ((rank, number, place) for place, rank in enumerate(ranks))
