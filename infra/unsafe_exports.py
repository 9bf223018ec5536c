"""Writes docs/unsafe-exports.md from the built-in expectations. `make docs` runs it."""

from pathlib import Path

from onnx_parity.catalogue.repaired import REFUSED
from onnx_parity.core.results.expectations import Expectation
from onnx_parity.core.suites.files import read_toml
from onnx_parity.core.suites.loading import CONFIGS
from onnx_parity.core.suites.schema import ExpectationFile

PAGE = Path(__file__).parents[1] / "docs" / "unsafe-exports.md"
_SECTIONS = {
    "wrong-answers": "Exports that run and give wrong answers",
    "no-model": "Estimators that do not convert, load or run",
    "boosting": "XGBoost, LightGBM and CatBoost",
    "tools": "Faults of reserializers and other targets",
    "operators": "Faults in single operators",
    "engines": "Faults of OpenVINO and tract in single operators",
}
# Faults of converter options, opsets and input types that `export` never uses.
_NOT_MET = (
    "bayesian-ridge-std",
    "class-labels-ignored",
    "output-without-shape",
    "qda-old-opset",
    "tfidf-nan",
)
_OPENING = """\
# What is unsafe to export today

The faults that the built-in suites find in the locked versions, by root cause. `make docs`
generates this page from `configs/expectations/`, and the tests in `tests/catalogue/` reproduce each
fault without this project's code. "Seen in" is the range to which the expectation applies: only
the locked versions were run.

"Not needed" marks a converter option or opset that [`export`](exporting.md) never uses.
"""


def _repair(entry: Expectation) -> str:
    if entry.name in _NOT_MET:
        return "Not needed"
    if not entry.repaired:
        return "No"
    return "In part" if entry.name in REFUSED else "Yes"


def page() -> str:
    lines = [_OPENING]
    for file, heading in _SECTIONS.items():
        entries = read_toml(CONFIGS / "expectations" / f"{file}.toml", ExpectationFile).expectation
        lines += [
            f"## {heading}\n",
            "| What | The fault | `export` repairs it | Workaround | Seen in |",
            "|---|---|---|---|---|",
        ]
        for entry in entries:
            link = f" [Upstream report]({entry.link})." if entry.link else ""
            versions = ", ".join(f"{name}{spec}" for name, spec in entry.versions.items())
            what = f"{entry.title}<br>`{entry.name}`"
            cells = (
                what,
                entry.reason + link,
                _repair(entry),
                entry.workaround or "None found.",
                versions,
            )
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
