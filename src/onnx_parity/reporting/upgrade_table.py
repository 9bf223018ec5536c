"""The table of what an upgrade does to each model, as the text that every report shows."""

from collections import Counter
from typing import NamedTuple

from onnx_parity.core.releases import MODEL_PACKAGES
from onnx_parity.core.results.report import Report
from onnx_parity.core.results.upgrades import RESULTS, ModelUpgrade, Timing

HEADINGS = ("Model", "Result", "Speed", "Ran on", "Why")
_LONGEST_REASON = 200


class Line(NamedTuple):
    model: str
    result: str
    speed: str
    releases: str
    why: str


def lines_of(report: Report) -> list[Line]:
    """Return a line for each model, the worst first. Only an upgrade has any."""
    models = report.changes.by_model if report.changes else []
    return [_line(own) for own in sorted(models, key=lambda own: RESULTS.index(own["result"]))]


def counted_results(lines: list[Line]) -> str:
    return ", ".join(
        f"{n:,} {result}" for result, n in Counter(own.result for own in lines).items()
    )


def as_columns(lines: list[Line]) -> list[str]:
    """Align the lines for a terminal. The long cells of each go below it."""
    model, result = (max(len(own[n]) for own in lines) for n in (0, 1))
    return [
        text
        for own in lines
        for text in (
            f"{own.model:{model}}  {own.result:{result}}  {own.speed}".rstrip(),
            *(f"  {cell}" for cell in (own.releases, own.why) if cell),
        )
    ]


def _line(model: ModelUpgrade) -> Line:
    timings = (Timing(int(own["rows"]), own["before"], own["after"]) for own in model["timings"])
    why = model["why"]
    why = why if len(why) <= _LONGEST_REASON else f"{why[: _LONGEST_REASON - 3]}..."
    speed = "; ".join(map(str, timings)) or "not timed"
    return Line(model["case"], model["result"], speed, _releases(model), why)


def _releases(model: ModelUpgrade) -> str:
    """Name those that move first. Of the others, the converter's and Python's are left out."""
    releases = model["releases"]
    if not any(new for _, new in releases.values()):
        old = ", ".join(f"{name} {own}" for name, (own, _) in releases.items() if _is_main(name))
        return old and f"only the installed side ran: {old}"
    moved = [
        f"{n} {old or 'none'} to {new or 'none'}"
        for n, (old, new) in releases.items()
        if old != new
    ]
    kept = [f"{n} {new}" for n, (old, new) in releases.items() if old == new and _is_main(n)]
    return "; ".join(filter(None, [", ".join(moved) or "no release moved", ", ".join(kept)]))


def _is_main(package: str) -> bool:
    return package in (*MODEL_PACKAGES, "onnxruntime")
