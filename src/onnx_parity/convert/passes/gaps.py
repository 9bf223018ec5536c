"""Proves that a value holds no NaN, whatever the file is fed. Trees are faster for that."""

import numpy as np

from onnx_parity.convert.passes.sources import DEPTH
from onnx_parity.graph.values import Step, Value


def has_no_nan(x: Value) -> bool:
    """False means that it is not known."""
    known: dict[str, bool] = {}

    def is_free(own: Value, depth: int) -> bool:
        if own.name not in known:
            if own.dtype.kind != "f":
                known[own.name] = own.dtype.kind in "biu"
            elif (array := own.array) is not None:
                known[own.name] = not np.isnan(array).any()
            else:
                needed = _only_sources_of_nan(own.step) if own.step and depth else None
                known[own.name] = needed is not None and all(is_free(v, depth - 1) for v in needed)
        return known[own.name]

    return is_free(x, DEPTH)


def _only_sources_of_nan(step: Step) -> tuple[Value, ...] | None:
    """Return the operands from which alone a NaN can come, or None if the step may make one."""
    first, *others = step.operands
    if step.operator in ("Cast", "Expand", "Gather", "Reshape"):
        return (first,)
    if step.operator in ("Concat", "ScatterElements") and "reduction" not in step.attributes:
        return step.operands
    if step.operator == "Where":
        test, (new, old) = first.step, others
        is_fill = test and test.operator == "IsNaN" and test.operands[0].name == old.name
        return (new,) if is_fill else (new, old)
    if step.operator in ("Add", "Div", "Mul", "Sub") and (array := others[0].array) is not None:
        is_safe = np.isfinite(array).all() and (step.operator in ("Add", "Sub") or array.all())
        return (first,) if is_safe else None
    if step.operator == "ai.onnx.ml.LabelEncoder":
        results = (v for k, v in step.attributes.items() if k.startswith(("values", "default")))
        return None if any(np.isnan(own).any() for own in results) else ()
    return None
