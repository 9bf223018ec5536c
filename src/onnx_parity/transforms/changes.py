"""Finds how a transform changed a model's signature and structure."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from google.protobuf.message import Message

from onnx_parity.graph.reading import all_nodes, all_tensors, copy_of, real_inputs, repack, to_text


def signature_changes(
    before: onnx.ModelProto, after: onnx.ModelProto, *, with_shapes: bool = True
) -> list[str]:
    """Describe each change to the names, order, types or shapes of the inputs and outputs.

    Optimizers may infer and name dimensions, so they are compared with `with_shapes=False`.
    """
    changes = []
    for side, old_values, new_values in (
        ("input", real_inputs(before), real_inputs(after)),
        ("output", list(before.graph.output), list(after.graph.output)),
    ):
        old, new = _types(old_values, with_shapes), _types(new_values, with_shapes)
        if [value.name for value in old_values] != [value.name for value in new_values]:
            changes.append(f"The {side}s were {list(old)} and are now {list(new)}.")
        changes += [
            f"The {side} {name!r} was {old[name]} and is now {new[name]}."
            for name in old
            if new.get(name, old[name]) != old[name]
        ]
    return changes


def _types(values: Iterable[onnx.ValueInfoProto], with_shapes: bool) -> dict[str, str]:
    return {value.name: to_text(value.type, with_shapes) for value in values}


def structure_changes(before: onnx.ModelProto, after: onnx.ModelProto) -> tuple[bool, list[str]]:
    """Return whether the content changed, and the fields that were lost, as dotted paths.

    How a tensor is stored, the order of attributes and opsets, and whether a field is unset or
    holds its default are matters of encoding, not of structure.
    """
    changed: set[str] = set()
    lost: set[str] = set()
    _walk(_canonical(before), _canonical(after), "", changed, lost)
    return bool(changed or lost), sorted(lost)


def _canonical(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy_of(model)
    for _, tensor in all_tensors(model):
        if tensor.data_type != onnx.TensorProto.STRING:
            repack(tensor)
    return model


def _set_fields(message: Message) -> dict[str, Any]:
    return {
        field.name: value
        for field, value in message.ListFields()
        if isinstance(value, Message) or value or field.containing_oneof
    }


def _walk(before: Message, after: Message, path: str, changed: set[str], lost: set[str]) -> None:
    if before.SerializeToString() == after.SerializeToString():
        return
    old, new = _set_fields(before), _set_fields(after)
    changed.update(path + name for name in new if name not in old)
    for name, value in old.items():
        if name not in new:
            lost.add(path + name)
        elif isinstance(value, Message):
            _walk(value, new[name], f"{path}{name}.", changed, lost)
        elif isinstance(value, str | bytes | int | float) or not isinstance(value[0], Message):
            if repr(value) != repr(new[name]):  # by repr, so that NaN equals NaN
                changed.add(path + name)
        elif len(value) != len(new[name]):
            (lost if len(new[name]) < len(value) else changed).add(path + name)
        else:
            for pair in zip(_in_order(name, value), _in_order(name, new[name]), strict=True):
                _walk(*pair, f"{path}{name}.", changed, lost)


def _in_order(field: str, items: Iterable[Any]) -> list[Any]:
    key = {"attribute": "name", "initializer": "name", "opset_import": "domain"}.get(field)
    return sorted(items, key=lambda item: getattr(item, key)) if key else list(items)


def computation_changed(before: onnx.ModelProto, after: onnx.ModelProto) -> bool:
    """Tell whether any operator, attribute or weight differs, whatever it is named."""

    def contents(model: onnx.ModelProto) -> Iterator[Any]:
        for node in all_nodes(model):
            attributes = sorted(node.attribute, key=lambda attribute: attribute.name)
            yield node.op_type, [(a.f, a.i, a.s, a.floats, a.ints, a.strings) for a in attributes]
        for _, tensor in all_tensors(model):
            values = onnx.numpy_helper.to_array(tensor)
            yield values.tolist() if values.dtype == object else values.tobytes()

    return any(a != b for a, b in itertools.zip_longest(contents(before), contents(after)))
