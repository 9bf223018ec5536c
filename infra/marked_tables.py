"""Writes Markdown tables into a page, between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |\n" for line in lines
    )


def filled(page: Path, tables: dict[str, str]) -> str:
    """Return the page's text, with each table in the place that has its name."""
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda m: f"<!-- {m[1]} -->\n\n{tables[m[1]]}\n<!-- end -->",
        page.read_text(),
        flags=re.S,
    )
