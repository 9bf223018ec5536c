"""Decides whether a check on a device target may pass: only if the arithmetic ran there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx_parity.core.listing import listed
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.placement import Node
from onnx_parity.engines.runner import Runner

_MOST_NAMED = 5
_LACKS = "The provider lacks those operators, or their types, such as text or float64."
_PORTABLE = "`onnx-parity export --portable` writes a file whose arithmetic can run there."


@dataclass(frozen=True)
class DeviceWork:
    figures: dict[str, Any]  # fields of a check
    objection: str | None = None  # why agreement is no pass of the device

    @property
    def is_none(self) -> bool:
        return not self.figures["device_nodes"]


def device_work(side: Runner, *, is_operator_case: bool) -> DeviceWork | None:
    """Return None unless `side` is a loaded file on an execution provider."""
    if not isinstance(side, OnnxRunner) or not side.spec.provider:
        return None
    where, everything = f"the device of {side.target or side.label}", side.session.placement
    if everything is None:
        unknown = {"device": side.device, "device_nodes": None}
        return DeviceWork(unknown, f"No node could be shown to run on {where}.")
    placed = everything.computing()
    if is_operator_case and not (placed.device or placed.cpu):  # it is about a cast or the like
        placed = everything
    figures = {
        "device": side.device,
        "device_nodes": len(placed.device),
        "placement": placed.to_dict(),
    }
    if not placed.device:
        stayed = _stayed(placed.main_on_cpu or placed.cpu)
        return DeviceWork(figures, f"No computing node ran on {where}.{stayed}")
    if main := placed.main_on_cpu:
        return DeviceWork(figures, f"The main computation did not run on {where}.{_stayed(main)}")
    return DeviceWork(figures)


def _stayed(nodes: Sequence[Node]) -> str:
    if not nodes:
        return ""
    names = [
        f'{node.op_type} "{node.name}"' if node.name not in ("", node.op_type) else node.op_type
        for node in nodes
    ]
    can_be_lowered = any(n.domain == "ai.onnx.ml" and "Encoder" not in n.op_type for n in nodes)
    advice = _PORTABLE if can_be_lowered else _LACKS
    return f" On the CPU: {listed(names, _MOST_NAMED)}. {advice}"
