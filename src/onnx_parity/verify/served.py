"""Checks a registered file as it is served: under its alias, and with its default output."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from onnx_parity.core.results.check import Check, Link
from onnx_parity.inputs.locations import default_output

_EXPORT_AGAIN = (
    "Export the source's version with `--register`, and move the file's alias to the new version."
)


def stale_check(case: str, why: str | None) -> Iterator[Check]:
    if why is not None:
        yield Link(case, "export").whole("fail", why, "stale", cause="wrong").advised(_EXPORT_AGAIN)


def served_check(checks: Sequence[Check], method: str | None, fetched: Path) -> Iterator[Check]:
    """Fail a registered file whose `predict` is not the `method` with which its source answers."""
    from onnx_parity.inputs.serving import ALL, split_column  # only a worker may import it

    output = default_output(fetched) if method else None
    for data in (check for check in checks if check.basis and output not in (None, "", ALL)):
        name, column = split_column(output or "")
        if (own := f"{(data.basis or {})['methods'].get(name)}{column}") != method:
            message = f"The registered file answers with {own}, and its source with {method}."
            yield data.link.whole("fail", message, "served", cause="wrong").advised(_EXPORT_AGAIN)
