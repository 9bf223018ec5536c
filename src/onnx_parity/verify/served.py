"""Checks a registered file as it is served: under its alias, and with its default output."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from onnx_parity.core.results.check import Check, Link
from onnx_parity.inputs.locations import default_output

_EXPORT_AGAIN = (
    "Export the source's version with `--register`, and move the file's alias to the new version."
)


def stale_check(case: str, why: str | None) -> Iterator[Check]:
    if why is not None:
        yield Link(case, "export").whole("fail", why, "stale", cause="wrong").advised(_EXPORT_AGAIN)


def replaced_check(case: str, sha256: str | None, passed: Mapping[str, str]) -> Iterator[Check]:
    """Fail a version whose file is not the one that has `passed`, which has the tag of each."""
    if passed and sha256 not in passed:
        message = "The file of this version is no longer the one that passed: its bytes differ."
        fix = (
            "Restore the file, or register the new one as a new version. If it was replaced on "
            f"purpose, delete the version's tag {', '.join(passed.values())}."
        )
        yield Link(case, "export").whole("fail", message, "replaced", cause="wrong").advised(fix)


def served_check(checks: Sequence[Check], method: str | None, fetched: Path) -> Iterator[Check]:
    """Fail a registered file whose `predict` is not the `method` with which its source answers."""
    from onnx_parity.inputs.serving import ALL, split_column  # only a worker may import it

    output = default_output(fetched) if method else None
    for data in (check for check in checks if check.basis and output not in (None, "", ALL)):
        name, column = split_column(output or "")
        if (own := f"{(data.basis or {})['methods'].get(name)}{column}") != method:
            message = f"The registered file answers with {own}, and its source with {method}."
            yield data.link.whole("fail", message, "served", cause="wrong").advised(_EXPORT_AGAIN)
