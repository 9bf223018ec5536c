"""Holds the loss on the real rows to `--min-agreement`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx

from onnx_parity.core.comparator.agreement import least_kept
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.loss import kept_in_words, rounded_down, share_in_words

# A sound float16 file loses less than this on any engine, though more on a GPU than on the CPU.
_LEAST_HIDDEN, _TIMES_MEASURED = 1e-4, 4
_OF_SCORES = re.compile(r"logit|prob|score|class", re.IGNORECASE)


def score_outputs(model: onnx.ModelProto) -> list[str]:
    """Return the outputs whose name or last node shows that they hold a score for each class."""
    last = {name: node.op_type for node in model.graph.node for name in node.output}
    return [
        value.name
        for value in model.graph.output
        if _OF_SCORES.search(value.name) or last.get(value.name, "").endswith("Softmax")
    ]


def loss_of(
    kinds: Sequence[str], outputs: dict[str, dict[str, Any]], budget: float | None
) -> dict[str, Any]:
    kept = least_kept(outputs)
    return {
        "kinds": list(kinds),
        "outputs": outputs,
        "min_agreement": budget,
        "passing_min_agreement": rounded_down(kept) if kept and kept > 0.01 else None,
        "layers": [],
        "layer_count": None,
        "ranked_rows": None,
        "exclude": None,
    }


def with_hidden_loss(
    measured: dict[str, dict[str, Any]], simulated: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Count the agreement in the half types, where an engine that computes in float32 hides it."""
    found = dict(measured)
    for name, own in measured.items():
        half = simulated.get(name, {}).get("agreement")
        if half is None or own["agreement"] is None or own["kept"] is None:
            continue
        if 1 - half > max(_LEAST_HIDDEN, _TIMES_MEASURED * (1 - own["agreement"])):
            found[name] = own | {"in_half_types": half, "kept": min(own["kept"], half)}
    return found


def held_to_budget(check: Check, is_generated: bool) -> Check:
    """Judge the check of the real rows, in which nothing but rounding was found."""
    assert check.loss is not None
    loss, budget = check.loss, check.loss["min_agreement"]
    kept, passing = least_kept(loss["outputs"]), loss["passing_min_agreement"]
    if check.status == "skipped":
        return check
    said = f"B loses precision by {' and '.join(loss['kinds'])}. {kept_in_words(loss)}"
    if budget is not None and kept is not None and kept >= budget:
        said += f" That is within --min-agreement {budget:.12g}."
        relaxed = (*(check.relaxed or ()), f"min_agreement={budget:.12g}")
        return replace(check, status="pass", cause=None, finding=said, relaxed=relaxed)
    said += "" if budget is None else f" That misses --min-agreement {budget:.12g}."
    check = replace(check, status="fail", cause="precision", finding=said)
    if kept is None:
        return check.advised(
            "The agreement needs an output that varies: give more rows as `--data`."
        )
    if passing is None:
        return check.advised("No `--min-agreement` would pass: B keeps next to nothing there.")
    check = check.advised(
        f"If you can accept that loss, pass `--min-agreement {share_in_words(passing)}`."
    )
    if is_generated:
        return check.advised(
            "These rows were generated. Give yours as `--data`, to see their loss."
        )
    return check


def without_vain_budget(checks: Sequence[Check]) -> list[Check]:
    """Promise no budget where another check would stand in the way of a pass."""
    obstacles = [c for c in checks if c.cause == "wrong" or c.status in ("error", "missing")]

    def amended(check: Check) -> Check:
        if check.loss is None or not obstacles:
            return check
        check, first = (
            replace(check, loss=check.loss | {"passing_min_agreement": None}),
            obstacles[0],
        )
        if not (check.fails and check.cause == "precision"):
            return check
        where = f", because of the probe {first.inputs}" if first.inputs else ""
        return replace(check, advice=(f"No `--min-agreement` would pass{where}. {first.message}",))

    return list(map(amended, checks))
