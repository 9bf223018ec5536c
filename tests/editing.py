"""Small edits that plant a fault in a copy of an ONNX file."""

import copy

import numpy as np
import onnx


def attribute(model, name):
    return next(a for node in model.graph.node for a in node.attribute if a.name == name)


def with_items(model, name, changes):
    """Set some items of a list attribute. A function gets the item's old value."""
    model = copy.deepcopy(model)
    found = attribute(model, name)
    items = found.floats or found.ints or found.strings
    for index, value in changes.items():
        items[index] = value(items[index]) if callable(value) else value
    return model


def with_largest_table_changed(model, place, by=1.0):
    """Add to one entry of the largest constant of floats."""
    model = copy.deepcopy(model)
    floats = (t for t in model.graph.initializer if t.data_type in (t.FLOAT, t.DOUBLE))
    tensor = max(floats, key=lambda own: len(own.raw_data))
    values = onnx.numpy_helper.to_array(tensor).copy()
    values.flat[place] += by
    tensor.raw_data = values.tobytes()
    return model


def with_swapped(model, name, a, b):
    items = attribute(model, name).strings
    return with_items(model, name, {a: items[b], b: items[a]})


def with_last_node(model, output, operator, constant, **attributes):
    model = copy.deepcopy(model)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name} so far" if name == output else name for name in names]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(constant), "planted"))
    model.graph.node.append(
        onnx.helper.make_node(operator, [f"{output} so far", "planted"], [output], **attributes)
    )
    return model


def with_outputs(model, *names):
    model, by_name = copy.deepcopy(model), {output.name: output for output in model.graph.output}
    del model.graph.output[:]
    model.graph.output.extend(by_name[name] for name in names)
    return model


def found(report, name):
    """Return the check whose id ends in `name`."""
    return next(check for check in report.checks if check.id.endswith(f":{name}"))
