"""Adds to the check of the real rows what the ranking of the layers shows."""

import math
from dataclasses import replace
from typing import Any

from onnx_parity.core.comparator.agreement import least_kept
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.loss import kept_in_words, share_in_words
from onnx_parity.verify.lossy.layers import Layer, Layers
from onnx_parity.verify.lossy.ranking import Ranking
from onnx_parity.verify.lossy.reasons import Reason
from onnx_parity.verify.lossy.weights import Weight

_WITH_REASONS = 3
_NOTABLE = 0.1  # the share of the whole loss from which a layer gets a reason
_HEAVY_ON_GENERATED, _LEAST_LOSS = 0.05, 0.005  # as shares of the output's variance


def with_layers(check: Check, ranking: Ranking, layers: Layers, *, is_generated: bool) -> Check:
    assert check.loss is not None
    costs = ranking.costs
    if not costs or not ranking.total:
        return check
    first = next(filter(ranking.stands_out, costs), next(iter(costs)))
    costly = [layer for layer, cost in costs.items() if cost >= _NOTABLE * ranking.total]
    explained = dict.fromkeys([first, *costly[:_WITH_REASONS]])
    reasons = {layer: ranking.reason(layer) for layer in explained if math.isfinite(costs[layer])}
    ruined = [own for own in reasons if _is_ruined(check, ranking, own, reasons[own], is_generated)]
    named = next(iter(ruined), first)
    rows = [_row(layers, layer, cost, reasons.get(layer)) for layer, cost in costs.items()]
    exclude = None if ranking.is_slow else _to_exclude(ranking, layers, named)
    loss: dict[str, Any] = check.loss | {
        "layers": rows,
        "layer_count": len(layers.all),
        "exclude": exclude,
    }
    (node, operator), cost, reason = layers.named(named.nodes[0]), costs[named], reasons.get(named)
    which, why = f'the node "{node}" ({operator})', f" {reason.text}" if reason else ""
    where = f" on {loss['ranked_rows']:,} of the rows" if loss["ranked_rows"] != check.rows else ""

    if not math.isfinite(cost):
        check = check.noted(f"Rounding {which} alone gives another shape, or NaN.")
    elif check.cause != "wrong" and ruined:
        usual = ranking.usual(named)
        others = "" if usual is None else f", where {usual:.2g} is usual for the others"
        finding = (
            f"A layer is ruined: {which} alone costs {cost:.2g} of the agreement{where}{others}."
            f"{why} {kept_in_words(loss)}"
        )
        check = replace(check, status="fail", cause="wrong", advice=None, relaxed=None)
        check = replace(check, finding=finding)
        check = check if exclude else check.advised("Leave that layer out when you make B again.")
    else:
        check = check.noted(f"Of its layers, {which} costs most{where}: {cost:.2g}.{why}")
    check = replace(check, loss=loss, node=node)
    return check.advised(_advice(exclude)) if check.fails and exclude else check


def _is_ruined(
    check: Check, ranking: Ranking, layer: Layer, reason: Reason | None, is_generated: bool
) -> bool:
    # Generated rows need not be like those for which the file was calibrated.
    if is_generated and reason and reason.is_of_calibration:
        is_heavy = ranking.costs[layer] >= _HEAVY_ON_GENERATED
        return is_heavy and ranking.is_ruined(layer, reason) and ranking.takes_its_inputs()
    # The ranking may have seen only a few rows, so the loss on all must bear it out.
    kept = least_kept(check.loss["outputs"]) if check.loss else None
    is_borne_out = kept is None or 1 - kept >= min(ranking.costs[layer] / 2, _LEAST_LOSS)
    return is_borne_out and ranking.is_ruined(layer, reason)


def _row(layers: Layers, layer: Layer, cost: float, reason: Reason | None) -> dict[str, Any]:
    node, operator = layers.named(layer.nodes[0])
    finite = cost if math.isfinite(cost) else None
    return {"node": node, "operator": operator, "cost": finite, "reason": reason and reason.text}


def _to_exclude(ranking: Ranking, layers: Layers, first: Layer) -> dict[str, Any] | None:
    if (found := ranking.to_leave_out()) is None:
        return None
    nodes, rest = found
    is_half = all(
        part.is_float if isinstance(part, Weight) else part.kind == "float" for part in first.parts
    )
    return {
        "argument": "node_block_list" if is_half else "nodes_to_exclude",
        "nodes": layers.for_quantizer(nodes),
        "before": 1 - ranking.total if math.isfinite(ranking.total) else None,
        "after": 1 - rest,
    }


def _advice(exclude: dict[str, Any]) -> str:
    now = "" if exclude["before"] is None else f" from {share_in_words(exclude['before'])}"
    gain = f"In a simulation, that raises the agreement{now} to {share_in_words(exclude['after'])}."
    if not exclude["nodes"]:
        return (
            "Name the nodes of A, as by `node.name = node.output[0]`. Then make B and compare "
            f"again, for the list to pass as `{exclude['argument']}`. {gain}"
        )
    return f"Make B again with `{exclude['argument']}={exclude['nodes']}`. {gain}"
