"""Keeps our part of a description in MLflow, beside whatever people have written there."""

import re
import time

TAG = "mlflow.note.content"  # the description of a run, an experiment or a logged model
_LONGEST = 5000  # MLflow's column for a version's description, and for an experiment's tag
_START, _END = "**onnx-parity", "_onnx-parity rewrites the text above. Write yours below it._"
_OURS = re.compile(rf"^{re.escape(_START)}.*?{re.escape(_END)}", re.DOTALL | re.MULTILINE)


def has_our_part(description: str) -> bool:
    return _OURS.search(description) is not None


def with_our_part(description: str, title: str, paragraphs: list[str]) -> str:
    """Put it first, or in place of the earlier one. The last paragraphs go if there is no room."""
    for count in reversed(range(len(paragraphs) + 1)):
        ours = "\n\n".join([f"{_START}: {title}**", *paragraphs[:count], _END])
        if found := _OURS.search(description):
            whole = description[: found.start()] + ours + description[found.end() :]
        else:
            whole = "\n\n".join(filter(None, [ours, description]))
        if len(whole) <= _LONGEST:
            return whole
    return _OURS.sub("", description)


def date_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def code(language: str, *lines: str) -> str:
    """Return a block that no text in it can end."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
