"""Gives a label its one axis without a node of its own for that."""

from onnx_parity.graph.values import INT, Value


def flattened(label: Value) -> Value:
    """As `label.reshaped(-1)`, for a value with one column."""
    step = label.step
    if step and step.operator == "ArgMax":
        return step.operands[0].op("ArgMax", dtype=INT, width=1, keepdims=0, **step.attributes)
    if step and step.table is not None:
        table, indices = step.operands
        return table.op("Gather", flattened(indices), width=1, name=step.name)
    return label.reshaped(-1)
