"""A check's explanation, as it is stored. docs/formats.md describes its fields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.files import safe_name
from onnx_parity.core.results.check import Check

Keep = Callable[[str, Mapping[str, bytes]], str]  # saves a named folder; returns its address
_EMPTY: dict[str, Any] = {
    "smallest_input": None,
    "values": [],
    "reproduction": None,
    "holds_users_rows": False,
}


def with_explanation(
    check: Check, sentences: Sequence[str], attribution: tuple[str, str], **details: Any
) -> Check:
    """Attach blame and an explanation. `with_reproductions` later saves any `files` detail."""
    blame, reason = attribution
    whose = "Whose fault is undetermined" if blame == "undetermined" else f"The {blame} is at fault"
    explanation = {"text": [*sentences, f"{whose}: {reason}."], **_EMPTY, **details}
    return replace(check, blame=blame, explanation=explanation)


def with_reproductions(checks: Iterable[Check], keep: Keep | None) -> list[Check]:
    """Save each check's reproduction files with `keep`, and record their address instead."""
    kept = []
    for check in checks:
        if check.explanation and "files" in check.explanation:
            explanation = dict(check.explanation)
            files = explanation.pop("files")
            try:
                explanation["reproduction"] = keep and keep(safe_name(check.id), files)
            except ParityError as error:  # the verdict does not depend on it
                explanation["text"] = [*explanation["text"], describe(error)]
            check = replace(check, explanation=explanation)
        kept.append(check)
    return kept


def sentences_of(check: Check) -> list[str]:
    explanation = check.explanation or {}
    sentences = [*filter(None, [check.not_covered]), *explanation.get("text", [])]
    if folder := explanation.get("reproduction"):
        private = ", which holds your model and rows" if explanation["holds_users_rows"] else ""
        sentences.append(f"Reproduction{private}: {folder}")
    return sentences
