"""Globs over ids: `*` is any text, `?` one character, `{a,b}` either. All else is literal."""

import functools
import re

_SPECIAL = re.compile(r"\\(.)|(\*+)|(\?)|\{([^{}]*,[^{}]*)\}|(.)", re.DOTALL)


def _translate(glob: str) -> str:
    parts = []
    for escaped, stars, one, choices, literal in _SPECIAL.findall(glob):
        if choices:
            parts.append("(?:" + "|".join(map(_translate, choices.split(","))) + ")")
        else:
            parts.append(".*" if stars else "." if one else re.escape(escaped or literal))
    return "".join(parts)


@functools.cache
def compiled(glob: str) -> re.Pattern[str]:
    return re.compile(_translate(glob), re.DOTALL)


def matches(glob: str, text: str) -> bool:
    return compiled(glob).fullmatch(text) is not None


def may_start_with(glob: str, prefix: str) -> bool:
    """False only if no text that starts with `prefix` can match."""
    literal = re.split(r"[\\*?{]", glob, maxsplit=1)[0]
    return literal.startswith(prefix) or prefix.startswith(literal)


def escape(text: str) -> str:
    """Return the glob that matches `text` alone."""
    return re.sub(r"([\\*?{])", r"\\\1", text)
