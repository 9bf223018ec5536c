"""Translates a Python `token_pattern` for RE2, which onnxruntime uses.

In RE2, `\\w`, `\\d`, `\\s` and `\\b` know ASCII only.
"""

import importlib
import re
from dataclasses import dataclass
from typing import Any

from onnx_parity.frameworks.base import RefusedError

_WORD = r"\pL\pN_"
SPACE = r"\t-\r\x{1c}-\x{1f}\x{85}\pZ"
_CLASSES = {"CATEGORY_WORD": _WORD, "CATEGORY_DIGIT": r"\p{Nd}", "CATEGORY_SPACE": SPACE}
_parser: Any = importlib.import_module("re._parser")  # the standard library has no public one


@dataclass(frozen=True)
class Tokens:
    pattern: str
    only: str | None = None  # keep the tokens that match this as a whole
    has_alternatives: bool = False  # RE2 takes the longest, and Python the first


def translated(pattern: str) -> Tokens:
    if re.compile(pattern).flags != re.UNICODE:
        raise _refusal(pattern)
    items = list(_parser.parse(pattern))
    while len(items) == 1 and str(items[0][0]) == "SUBPATTERN":
        items = list(items[0][1][-1])
    ends = [n for n in (0, -1) if items and str(items[n][1]) == "AT_BOUNDARY"]
    inner = items[(0 in ends) : -1 if -1 in ends else None]
    try:
        text = _sequence(inner)
        if not ends or _takes_whole_words(inner):
            return Tokens(text, has_alternatives="|" in text)
        if len(ends) == 2 and _is_within_words(inner):
            return Tokens(f"[{_WORD}]+", only=text)
    except KeyError:
        pass
    raise _refusal(pattern)


def _refusal(pattern: str) -> RefusedError:
    return RefusedError(
        f"Its token_pattern {pattern} has no exact form in onnxruntime's regular expressions.",
        r"Leave out flags, look-arounds and lazy repeats, and use \b only around words.",
    )


def _takes_whole_words(items: list[Any]) -> bool:
    """A greedy run of `\\w` starts and ends at word boundaries by itself."""
    word = re.escape(f"[{_WORD}]")
    return bool(re.fullmatch(rf"({word})*\(\?:{word}\)\{{\d+,\}}", _sequence(items)))


def _is_within_words(items: Any) -> bool:
    """Tell whether it can match nothing but characters of `\\w`."""

    def holds(kind: str, value: Any) -> bool:
        if kind in ("LITERAL", "RANGE"):
            low, high = (value, value) if kind == "LITERAL" else value
            return all(re.match(r"\w", chr(code)) for code in range(low, high + 1))
        if kind == "CATEGORY":
            return str(value) in ("CATEGORY_WORD", "CATEGORY_DIGIT")
        if kind == "IN" and str(value[0][0]) == "NEGATE":
            return any(str(item) == "CATEGORY_NOT_WORD" for _, item in value)
        if kind == "BRANCH":
            return all(map(_is_within_words, value[1]))
        inner = {"IN": value, "MAX_REPEAT": None, "SUBPATTERN": None}
        return kind in inner and _is_within_words(inner[kind] or value[-1])

    return all(holds(str(kind), value) for kind, value in items)


def _sequence(items: Any) -> str:
    return "".join(_item(str(kind), value) for kind, value in items)


def _item(kind: str, value: Any) -> str:
    """Raise a `KeyError` for what has no exact form."""
    if kind == "MAX_REPEAT":
        low, high, inner = value
        return f"(?:{_sequence(inner)}){{{low},{'' if high == _parser.MAXREPEAT else high}}}"
    if kind == "SUBPATTERN" and not any(value[:3]):
        return f"(?:{_sequence(value[-1])})"
    if kind == "BRANCH":
        return f"(?:{'|'.join(map(_sequence, value[1]))})"
    if kind == "IN":
        return _class([(str(part), item) for part, item in value])
    if kind in ("LITERAL", "NOT_LITERAL"):
        return f"[{'' if kind == 'LITERAL' else '^'}{_member('LITERAL', value)}]"
    return {"ANY": "."}[kind]


def _class(members: list[tuple[str, Any]]) -> str:
    names = [str(value) if kind == "CATEGORY" else kind for kind, value in members]
    if len(names) == 1 and "_NOT_" in names[0]:
        return f"[^{_CLASSES[names[0].replace('_NOT', '')]}]"
    if names[0] == "NEGATE" and "CATEGORY_NOT_WORD" in names:  # as in [^\W\d_], for letters
        rest = {
            name if name != "LITERAL" else chr(value)
            for name, (_, value) in zip(names, members, strict=True)
        }
        rest -= {"NEGATE", "CATEGORY_NOT_WORD"}
        if rest <= {"CATEGORY_DIGIT", "_"}:
            numbers = r"\p{Nl}\p{No}" if "CATEGORY_DIGIT" in rest else r"\pN"
            return rf"[\pL{numbers}{'' if '_' in rest else '_'}]"
    return f"[{''.join(_member(kind, value) for kind, value in members)}]"


def _member(kind: str, value: Any) -> str:
    if kind == "LITERAL":
        return rf"\x{{{value:x}}}"
    if kind == "RANGE":
        return "-".join(_member("LITERAL", end) for end in value)
    return "^" if kind == "NEGATE" else _CLASSES[str(value)]
