"""A check's `loss` in words. docs/formats.md describes its fields."""

import math
from collections.abc import Mapping
from typing import Any

from onnx_parity.core.listing import listed

_MOST_OUTPUTS = 3


def rounded_down(share: float) -> float:
    """Keep two digits of what a share lacks of 1, as in 0.99973, and never round it up."""
    if not 0 < share < 1:
        return float(f"{share:.3g}")
    digits = min(1 - math.floor(math.log10(1 - share)), 12)
    return float(f"{math.floor(share * 10**digits)}e-{digits}")


def share_in_words(share: float) -> str:
    return f"{rounded_down(share):.12g}"


def percent(share: float) -> str:
    return f"{100 * rounded_down(share):.10g}%"


def kept_in_words(loss: Mapping[str, Any]) -> str:
    """Say how much the worst outputs keep."""
    outputs = _worst_first(loss)
    said = [_of_output(name, own) for name, own in outputs[:_MOST_OUTPUTS]]
    if more := len(outputs[_MOST_OUTPUTS:]):
        said.append(f"No other of its {more + _MOST_OUTPUTS} outputs keeps less.")
    return " ".join(said)


def _worst_first(loss: Mapping[str, Any]) -> list[tuple[str, Any]]:
    outputs = loss["outputs"].items()
    return sorted(outputs, key=lambda own: -math.inf if own[1]["kept"] is None else own[1]["kept"])


def _of_output(name: str, own: Mapping[str, Any]) -> str:
    agreement, share = own["agreement"], own["same_labels"]
    if own["kept"] is None:
        return f"The agreement of {name} cannot be measured."
    if agreement is None:
        return f"{percent(share)} of the labels in {name} are the same."
    top = (
        "" if share is None else f", and its top class is the same in {percent(share)} of the rows"
    )
    return f"{name} has an agreement of {share_in_words(agreement)}{top}.{caveats(own)}"


def caveats(output: Mapping[str, Any]) -> str:
    """Return sentences, each after a space, on why an output keeps less than its agreement."""
    columns = listed(list(map(str, output["lost_columns"])))
    said = columns and f" These of its columns are small, and lost in the rounding: {columns}."
    if (half := output["in_half_types"]) is not None:
        said += f" Computed in its own types, as on a GPU, it keeps only {share_in_words(half)}."
    return said


def worst_rows(output: Mapping[str, Any]) -> str:
    """List an output's worst rows. Those of a float output have their own agreement."""
    has_figures = output["agreement"] is not None
    return ", ".join(
        f"{row['row']} ({share_in_words(row['agreement'])})" if has_figures else f"{row['row']}"
        for row in output["worst_rows"]
        if row["agreement"] is not None
    )


def worst_rows_in_words(loss: Mapping[str, Any]) -> list[str]:
    """Return a sentence on the worst output that has such rows, or none."""
    outputs = _worst_first(loss)
    said = [(name, worst_rows(own)) for name, own in outputs]
    return [f"The worst rows of {name}, counted from 0: {rows}." for name, rows in said if rows][:1]
