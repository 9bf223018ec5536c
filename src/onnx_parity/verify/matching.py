"""Which input or output of one model is which of the other. A doubt is an error, never a guess."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.graph.reading import real_inputs, to_text
from onnx_parity.inputs.readers.onnx_files import OnnxFile

Values = Sequence[onnx.ValueInfoProto]


@dataclass
class Matching:
    inputs: dict[str, str]  # B's name for each input of A that they share
    outputs: dict[str, str]
    constants: tuple[dict[str, Array], dict[str, Array]]  # inputs that the other has built in
    notes: list[str] = field(default_factory=list)


def _fit(a: onnx.TypeProto, b: onnx.TypeProto) -> bool:
    if not (a.HasField("tensor_type") and b.HasField("tensor_type")):
        return to_text(a) == to_text(b)
    one, other = a.tensor_type, b.tensor_type
    if one.elem_type != other.elem_type or not (one.HasField("shape") and other.HasField("shape")):
        return bool(one.elem_type == other.elem_type)
    sizes = [[max(dim.dim_value, 0) for dim in side.shape.dim] for side in (one, other)]
    return len(sizes[0]) == len(sizes[1]) and all(
        x == y or not x or not y for x, y in zip(*sizes, strict=True)
    )


def _pair_up(kind: str, ours: Values, theirs: Values) -> dict[str, str]:
    """Pair equal names, then what is alike in type and shape and like nothing else."""
    pairs = {value.name: value.name for value in ours if value.name in {v.name for v in theirs}}
    left, right = ([value for value in side if value.name not in pairs] for side in (ours, theirs))
    fitting = {a.name: [b.name for b in right if _fit(a.type, b.type)] for a in left}
    while sure := {
        a: bs[0]
        for a, bs in fitting.items()
        if len(bs) == 1 and sum(bs == o for o in fitting.values()) == 1
    }:
        if len(left) != len(right) and any(
            sum(b in bs for bs in fitting.values()) > 1 for b in sure.values()
        ):
            break  # with some left over, being the only choice of one does not rule out the others
        pairs |= sure
        fitting = {
            a: [b for b in bs if b not in sure.values()]
            for a, bs in fitting.items()
            if a not in sure
        }
    if doubtful := {a: bs for a, bs in fitting.items() if bs}:
        raise UsageError(
            f"The match is ambiguous: the {kind} {sorted(doubtful)} and "
            f"{sorted({b for bs in doubtful.values() for b in bs})} are alike in type and shape. "
            "Give them the same names in both models."
        )
    return pairs


def match(a: OnnxFile, b: OnnxFile) -> Matching:
    files, sides = (a, b), [real_inputs(a.proto), real_inputs(b.proto)]
    constants: tuple[dict[str, Array], dict[str, Array]] = ({}, {})
    notes = []

    def feed_from_initializers(side: int, pairs: dict[str, str]) -> None:
        other = files[1 - side]
        folder = str(other.source.parent) if isinstance(other.source, Path) else ""
        tensors = {tensor.name: tensor for tensor in other.proto.graph.initializer}
        for name, source in pairs.items():
            constants[side][name] = onnx.numpy_helper.to_array(tensors[source], folder)
            notes.append(
                f"The input {name} of {'AB'[side]} is the initializer {source} of {'BA'[side]}."
            )
        sides[side] = [value for value in sides[side] if value.name not in pairs]

    def spare_initializers(side: int) -> list[onnx.ValueInfoProto]:
        shared = {tensor.name for tensor in files[side].proto.graph.initializer}
        tensors = [t for t in files[1 - side].proto.graph.initializer if t.name not in shared]
        return [onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]

    for side in (0, 1):
        built_in = {value.name: value for value in spare_initializers(side)}
        same = [
            v.name
            for v in sides[side]
            if v.name in built_in and _fit(v.type, built_in[v.name].type)
        ]
        feed_from_initializers(side, {name: name for name in same})
    inputs = _pair_up("inputs", *sides)
    for side, paired in enumerate((set(inputs), set(inputs.values()))):
        left = [value for value in sides[side] if value.name not in paired]
        found = _pair_up("inputs and initializers", left, spare_initializers(side))
        if lacking := [value for value in left if value.name not in found]:
            raise UsageError(
                f"The input {lacking[0].name} of {'AB'[side]}, {to_text(lacking[0].type)}, is like "
                f"no input or initializer of {'BA'[side]}. Both models must take the same data."
            )
        feed_from_initializers(side, found)

    ours, theirs = a.proto.graph.output, b.proto.graph.output
    only_one = len(ours) == len(theirs) == 1
    outputs = (
        {ours[0].name: theirs[0].name}
        if only_one
        else _pair_up("outputs", list(ours), list(theirs))
    )
    for kind, pairs in (("input", inputs), ("output", outputs)):
        notes += [f"The {kind} {x} of A is {y} of B." for x, y in pairs.items() if x != y]
    return Matching(inputs, outputs, constants, notes)
