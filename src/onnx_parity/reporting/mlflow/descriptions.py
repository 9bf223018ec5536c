"""Keeps our part of a description in MLflow, beside whatever people have written there."""

import re

TAG = "mlflow.note.content"  # the description of a run, an experiment or a logged model
_LONGEST = 5000  # MLflow's column for a version's description, and for an experiment's tag
_START, _END = "**onnx-parity", "_onnx-parity rewrites the text above. Write yours below it._"
_OURS = re.compile(
    rf"{re.escape(_START)}: ((?!{re.escape(_START)}: ).)*?{re.escape(_END)}", re.DOTALL
)
_OUTDATED = {f"{_START}: ": "**Outdated: ", _END: "_That is outdated._"}


def has_our_part(description: str) -> bool:
    return any(mark in description for mark in _OUTDATED)


def with_our_part(description: str, title: str, paragraphs: list[str]) -> str:
    """Put it first, or in place of the earlier one. The last paragraphs go if there is no room."""
    found = _OURS.search(description)
    before = _marked(description[: found.start()]) if found else ""
    after = _marked(description[found.end() :] if found else description and f"\n\n{description}")
    for count in reversed(range(len(paragraphs) + 1)):
        ours = "\n\n".join([f"{_START}: {title}**", *paragraphs[:count], _END])
        if len(whole := before + ours + after) <= _LONGEST:
            return whole
    return (before + after).strip()


def _marked(text: str) -> str:
    """Where a part of ours has lost its first or last line, it cannot be told from other text."""
    for mark, outdated in _OUTDATED.items():
        text = text.replace(mark, outdated)
    return text


def code(language: str, *lines: str) -> str:
    """Return a block that no text in it can end."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
