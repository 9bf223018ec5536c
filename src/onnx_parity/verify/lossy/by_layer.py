"""Adds to the check of the real rows what the ranking of the layers shows."""

import math
from dataclasses import replace
from typing import Any

from onnx_parity.core.comparator.agreement import least_kept
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.loss import kept_in_words, share_in_words
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.layers import Layer, Layers
from onnx_parity.verify.lossy.ranking import Ranking
from onnx_parity.verify.lossy.weights import Weight

_WITH_REASONS = 3
_NOTABLE = 0.1  # the share of the whole loss from which a layer gets a reason
_HEAVY_CLIPPING = 0.05
_LEAST_LOSS = 0.005  # on all real rows, where the ranking saw only some


def with_layers(check: Check, ranking: Ranking, layers: Layers, *, is_generated: bool) -> Check:
    assert check.loss is not None
    if not ranking.costs or not ranking.total:
        return check
    top = next(iter(ranking.costs))
    ruined, usual = ranking.ruined() or (None, 0.0)
    costly = [own for own, cost in ranking.costs.items() if cost >= _NOTABLE * ranking.total]
    named = ruined or top
    reasons = {
        layer: ranking.reason(layer)
        for layer in dict.fromkeys([named, *costly[:_WITH_REASONS]])
        if math.isfinite(ranking.costs[layer])
    }
    rows = []
    for layer, cost in ranking.costs.items():
        node, operator = layers.named(layer.nodes[0])
        own = reasons.get(layer)
        rows.append(
            {
                "node": node,
                "operator": operator,
                "cost": cost if math.isfinite(cost) else None,
                "reason": own and own.text,
            }
        )
    loss: dict[str, Any] = check.loss | {"layers": rows, "layer_count": len(layers.all)}
    loss["exclude"] = _to_exclude(ranking, layers, named)
    node, operator = layers.named(named.nodes[0])
    check, reason = replace(check, loss=loss, node=node), reasons.get(named)
    layer_text, why = f'the node "{node}" ({operator})', f" {reason.text}" if reason else ""
    if not math.isfinite(cost := ranking.costs[named]):
        check = check.noted(f"Rounding {layer_text} alone gives another shape, or NaN.")
        return check.advised(_advice(loss["exclude"])) if loss["exclude"] else check

    # Generated rows need not be like those for which the file was calibrated.
    is_unfair = is_generated and reason and reason.is_clipping
    is_unfair = is_unfair and (cost < _HEAVY_CLIPPING or not ranking.takes_its_inputs())
    kept = least_kept(loss["outputs"])
    if (
        ruined
        and check.cause != "wrong"
        and not is_unfair
        and (kept is None or 1 - kept >= _LEAST_LOSS)
    ):
        finding = (
            f"One layer is ruined: {layer_text} alone costs {cost:.2g} of the agreement, where "
            f"{usual:.2g} is usual for the others.{why} {kept_in_words(loss)}"
        )
        check = replace(
            check, status="fail", cause="wrong", finding=finding, advice=None, relaxed=None
        )
    else:
        check = check.noted(f"Of its layers, {layer_text} costs most: {cost:.2g}.{why}")
    return check.advised(_advice(loss["exclude"])) if check.fails and loss["exclude"] else check


def _to_exclude(ranking: Ranking, layers: Layers, first: Layer) -> dict[str, Any] | None:
    if (found := ranking.to_leave_out()) is None:
        return None
    nodes, rest = found
    is_half = all(
        part.is_float
        if isinstance(part, Weight)
        else isinstance(part, Site) and part.kind == "float"
        for part in first.parts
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
            "Give the nodes of A names, with `onnx.helper.make_node(..., name=...)`, and compare "
            f"again for the list to pass as `{exclude['argument']}`. {gain}"
        )
    return f"Make B again with `{exclude['argument']}={exclude['nodes']}`. {gain}"
