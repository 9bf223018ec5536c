"""How much of a model a verdict rests on, as the JSON report has it."""

from collections.abc import Iterable, Mapping
from typing import Any

KINDS = (
    *("leaves", "splits", "categories", "combinations", "words"),
    *("neighbours", "vectors", "centres", "knots"),
    "lines",  # of the user's own code, which count once a row has run them
)
MOST_NAMED = 10  # of the unverified parts of each kind
MOST_LINES = 100
Coverage = dict[str, dict[str, Any]]  # for each kind: `verified`, `total` and `unverified`


def summed(by_case: Iterable[tuple[str, Mapping[str, Mapping[str, Any]]]]) -> Coverage:
    """Add up the coverage of several models. A name starts with its case, if there are several."""
    entries = list(by_case)
    total: Coverage = {kind: {"verified": 0, "total": 0, "unverified": []} for kind in KINDS}
    for case, coverage in entries:
        for kind, part in coverage.items():
            total[kind]["verified"] += part["verified"]
            total[kind]["total"] += part["total"]
            names = [f"{case}: {name}" if entries[1:] else name for name in part["unverified"]]
            most = MOST_LINES if kind == "lines" else MOST_NAMED
            total[kind]["unverified"] = [*total[kind]["unverified"], *names][:most]
    return total


def outputs_line(methods: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{name} stands for {method}" for name, method in methods.items())
    return f"Outputs: {pairs}."
