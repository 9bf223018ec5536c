"""Turns a format of `strptime` into patterns, and says where a text's fields are."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from onnx_parity.convert.parsing.pieces import SPACE, any_case

# Whose rules hold. "guessed" takes only what pandas reads alike with the format and without.
Reader = Literal["pandas", "python", "guessed"]

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
NAMES = {
    "%B": MONTHS,
    "%b": tuple(name[:3] for name in MONTHS),
    "%A": WEEKDAYS,
    "%a": tuple(name[:3] for name in WEEKDAYS),
    "%p": ("AM", "PM"),
}
OFFSET = "[+-](?:[01][0-9]|2[0-3]):?[0-5][0-9]"
# With all digits, and with a single one.
_NUMBERS = {
    "%Y": ("[0-9]{4}", ""),
    "%y": ("[0-9]{2}", ""),
    "%m": ("1[0-2]|0[1-9]", "[1-9]"),
    "%d": ("3[01]|[12][0-9]|0[1-9]", "[1-9]"),
    "%H": ("2[0-3]|[01][0-9]", "[0-9]"),
    "%I": ("1[0-2]|0[1-9]", "[1-9]"),
    "%M": ("[0-5][0-9]", "[0-9]"),
    "%S": ("[0-5][0-9]", "[0-9]"),
}
_SAME_FIELD = {"%y": "%Y", "%b": "%m", "%B": "%m", "%I": "%H", "%a": "%A"}
_ANY_SPACE = r"[\t-\r\x1c-\x1f\x{85}\p{Z}]"
_MOST_DIGITS = 18  # that fit in an int64


class UnknownFormatError(Exception):
    """A format of dates has no exact form in a file."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.what = what


def items_of(date_format: str) -> list[str]:
    """Return a format's directives, runs of spaces and other characters."""
    return re.findall(r"%.?|\s+|.", date_format, re.DOTALL)


def _is_digits(item: str) -> bool:
    return item in _NUMBERS or item == "%f" or item in set("0123456789")


def _width(item: str) -> int:
    return 4 if item == "%Y" else len(item)


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


@dataclass(frozen=True)
class Place:
    """Where a field is, among the runs of digits of a text."""

    run: int
    digits_after: int
    width: int | None  # None for a field that is the whole run


class Layout:
    def __init__(self, date_format: str, reader: Reader) -> None:
        self.items, self.reader = items_of(date_format), reader
        self._check()
        self.places: dict[str, Place] = {}
        runs = [list(run) for found, run in itertools.groupby(self.items, _is_digits) if found]
        self.runs = len(runs)
        for number, run in enumerate(runs):
            if len(run) > 1 and ("%f" in run or sum(map(_width, run)) > _MOST_DIGITS):
                raise UnknownFormatError(f"{''.join(run)} without a separator")
            for at, item in enumerate(run):
                after = sum(map(_width, run[at + 1 :]))
                self.places[item] = Place(number, after, _width(item) if len(run) > 1 else None)

    def _check(self) -> None:
        directives = [item for item in self.items if item.startswith("%") and item != "%%"]
        for item in directives:
            if item not in {*_NUMBERS, *NAMES, "%f", "%z"}:
                raise UnknownFormatError(f"the directive {item}")
        if not directives:
            raise UnknownFormatError(f"the format {''.join(self.items)!r}")
        if len({_SAME_FIELD.get(item, item) for item in directives}) < len(directives):
            raise UnknownFormatError("a format that has a field twice")
        if "%z" in self.items[:-1]:
            raise UnknownFormatError("%z before the end of a format")

    def exact(self, names: Mapping[str, tuple[str, ...]] | None = None) -> str:
        """Return a pattern of the texts that the file reads, with only some `names` if given."""
        return "".join(
            f"(?:{self._exact(item, {**NAMES, **(names or {})})})" for item in self.items
        )

    def _exact(self, item: str, names: Mapping[str, tuple[str, ...]]) -> str:
        if item in names:
            return "|".join(map(any_case, names[item]))
        if item in _NUMBERS:
            full, short = _NUMBERS[item]
            if item == "%S" and self.reader == "pandas":
                full += "|6[01]"  # which run over into the next minute
            if self.places[item].width or not short:
                return full
            is_spaced = item == "%d" and self.reader != "guessed"
            return f"{full}|{' ?' if is_spaced else ''}{short}"
        if item == "%f":
            return "[0-9]{1,6}" if self.reader == "python" else "[0-9]{1,9}"
        if item == "%z":
            return f"Z|{OFFSET}"
        if self.reader != "guessed" and item.isspace():
            return f"{SPACE}+"
        if self.reader != "guessed" and item.isascii() and item.isalpha():
            return any_case(item)
        return _escaped("%" if item == "%%" else item)

    def possible(self) -> str:
        """Return a pattern of all texts that some release may read, and of a few more."""
        return "(?i)" + "".join(f"(?:{self._possible(item)})" for item in self.items)

    def _possible(self, item: str) -> str:
        if item in NAMES:
            return re.sub("[iI]", "[iİı]", "|".join(NAMES[item]))
        if item in _NUMBERS:
            either = "|".join(filter(None, _NUMBERS[item])) + ("|6[01]" if item == "%S" else "")
            before = {"%d": " ?", "%H": " ?", "%I": " ?"}.get(item, "")
            # The parser of ISO 8601 in pandas takes years before Christ.
            negative = "|-[0-9]{0,4}" if item == "%Y" and self.reader != "python" else ""
            return before + "(?:" + either.replace("[0-9]", r"\p{Nd}") + ")" + negative
        if item == "%f":
            return r"\p{Nd}{1,6}" if self.reader == "python" else r"\p{Nd}*"
        if item == "%z":
            return rf"{SPACE}*(?:Z|[+-][\p{{Nd}}:.]*){SPACE}*"
        if item.isspace():
            return f"{_ANY_SPACE}+"
        return "[iİı]" if item in "iIİı" else _escaped("%" if item == "%%" else item)
