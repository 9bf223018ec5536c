"""Draws text that a regular expression matches, out of a model's words where they fit."""

import importlib
import string
from typing import Any

import numpy as np

# The standard library has no public parser.
_parser: Any = importlib.import_module("re._parser")
_compiler: Any = importlib.import_module("re._compiler")
_CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " "
_WORD_CHANCE = 0.8
_MOST_EXTRA_REPEATS = 2


def matching(pattern: str, rng: np.random.Generator, terms: list[str], count: int) -> list[str]:
    """Return up to `count` different texts. Anchors and look-arounds are not heeded."""
    parsed = _parser.parse(pattern)
    words = sorted({word for term in terms for word in term.split()})
    fitting: dict[tuple[int, bool], list[str]] = {}

    def among(item: Any, *, of_words: bool) -> list[str]:
        if (key := (id(item), of_words)) not in fitting:
            alone = _compiler.compile(_parser.SubPattern(parsed.state, [item]))
            fitting[key] = list(filter(alone.fullmatch, words if of_words else _CHARACTERS))
        return fitting[key]

    def pick(choices: Any) -> Any:
        return choices[rng.integers(len(choices))] if len(choices) else ""

    def written(items: Any) -> str:
        return "".join(map(one, items))

    def one(item: Any) -> str:
        kind, value = str(item[0]), item[1]
        if kind == "LITERAL":
            return chr(value)
        if kind in ("ANY", "IN", "NOT_LITERAL"):
            return str(pick(among(item, of_words=False)))
        if kind == "BRANCH":
            return written(pick(value[1]))
        if kind in ("SUBPATTERN", "ATOMIC_GROUP"):
            return written(value[-1] if kind == "SUBPATTERN" else value)
        if not kind.endswith("_REPEAT"):
            return ""
        least, most, inner = value
        is_run = len(inner) == 1 and str(inner[0][0]) in ("ANY", "IN", "NOT_LITERAL")
        if is_run and among(item, of_words=True) and rng.random() < _WORD_CHANCE:
            return str(pick(among(item, of_words=True)))
        times = rng.integers(least, min(most, least + _MOST_EXTRA_REPEATS) + 1)
        return "".join(written(inner) for _ in range(times))

    return sorted({written(parsed) for _ in range(count)})
