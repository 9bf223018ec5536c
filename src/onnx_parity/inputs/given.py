"""The inputs that a user gives for ONNX models, from a file or from Python."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, as_array, kind_of
from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.graph.reading import to_text
from onnx_parity.inputs.generated import check_shape
from onnx_parity.inputs.readers.arrays import read_tensors
from onnx_parity.inputs.readers.data_parts import parts_of
from onnx_parity.inputs.readers.layout import Column, ReadOptions, plain

_BATCH_ELEMENTS = 4_000_000

Inputs = Sequence[onnx.ValueInfoProto]


def dtype_of(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def given_feeds(
    given: Any, inputs: Inputs, options: ReadOptions, notes: list[str]
) -> Iterator[dict[str, Any]]:
    if isinstance(given, Path):
        from onnx_parity.inputs.readers.tables import (  # pandas is slow to import
            format_in,
            read_table,
            reading,
        )

        if format_in(given) != "tensors":
            for batch in read_table(given, _columns(inputs), options, notes):
                with reading(given):
                    yield from _in_batches(_from_columns(batch, inputs), inputs)
            return
        with reading(given):
            for tensors in (own for part in parts_of(given) for own in read_tensors(part)):
                yield from _in_batches(_by_name(tensors, inputs), inputs)
    elif hasattr(given, "columns") and {plain(v.name) for v in inputs} <= set(
        map(plain, given.columns)
    ):
        from onnx_parity.inputs.serving import values_of

        columns = {str(name): values_of(given[name]) for name in given.columns}
        yield from _in_batches(_by_name(columns, inputs), inputs)
    else:
        named = given if isinstance(given, Mapping) else {"0": given}
        if isinstance(given, list | tuple) and len(given) == len(inputs) > 1:
            named = {str(position): value for position, value in enumerate(given)}
        yield from _in_batches(_by_name(named, inputs), inputs)


def _width(value: onnx.ValueInfoProto) -> int:
    dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    if not dims or not all(size > 0 for size in dims[1:]):
        raise UsageError(
            f"A table cannot feed the input {value.name}, {to_text(value.type)}. Give a .npz file."
        )
    return int(np.prod(dims[1:]))


def _columns(inputs: Inputs) -> list[Column]:
    by_name = len(inputs) > 1 and all(_width(value) == 1 for value in inputs)
    kinds: dict[str, Any] = {"O": "text", "i": "integer", "u": "integer", "b": "integer"}
    return [
        Column(
            value.name if by_name else None,
            kinds.get(dtype_of(value).kind, "number"),
            is_date=dtype_of(value) == np.int64,
        )
        for value in inputs
        for _ in range(_width(value))
    ]


def _from_columns(batch: list[Array], inputs: Inputs) -> dict[str, Any]:
    columns, feeds = iter(batch), {}
    for value in inputs:
        array = np.stack([next(columns) for _ in range(_width(value))], axis=1)
        feeds[value.name] = array.reshape(
            -1, *(d.dim_value for d in value.type.tensor_type.shape.dim[1:])
        )
    return feeds


def _by_name(tensors: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    names = {plain(name): name for name in tensors} | {name: name for name in tensors}
    by_position = (
        all(name.removeprefix("arr_").isdecimal() for name in tensors) or len(tensors) == 1
    )
    if by_position and len(tensors) == len(inputs) and not any(v.name in tensors for v in inputs):
        return {value.name: tensor for value, tensor in zip(inputs, tensors.values(), strict=True)}
    for value in inputs:
        if value.name not in names and plain(value.name) not in names:
            raise UsageError(
                "The data lacks an input. " + unknown_name("name", value.name, tensors)
            )
    return {v.name: tensors[names.get(v.name) or names[plain(v.name)]] for v in inputs}


def _in_batches(feeds: dict[str, Any], inputs: Inputs) -> Iterator[dict[str, Any]]:
    """Cut along the first axis where every input has one that is free, or fixed at one."""
    if not all(value.type.HasField("tensor_type") for value in inputs):
        yield {name: [value] if isinstance(value, dict) else value for name, value in feeds.items()}
        return
    arrays = {
        name: value if isinstance(value, np.ndarray) else as_array(value)
        for name, value in feeds.items()
    }
    lengths = {array.shape[:1] for array in arrays.values()}
    firsts = {max(d.dim_value, 0) for v in inputs for d in v.type.tensor_type.shape.dim[:1]}
    if (0,) in lengths:
        raise UsageError("There are no rows. Give at least one.")
    if len(lengths) != 1 or () in lengths or firsts not in ({0}, {1}):
        yield {value.name: as_input(arrays[value.name], value) for value in inputs}
        return
    size = firsts.pop() or max(
        1, _BATCH_ELEMENTS // max(sum(a[:1].size for a in arrays.values()), 1)
    )
    for start in range(0, lengths.pop()[0], min(size, 10_000)):
        yield {
            v.name: as_input(arrays[v.name][start : start + min(size, 10_000)], v) for v in inputs
        }


def _takes_one_row(value: onnx.ValueInfoProto) -> bool:
    dims = value.type.tensor_type.shape.dim
    return len(dims) > 0 and dims[0].dim_value == 1


def as_input(array: Any, value: onnx.ValueInfoProto, *, by_row: bool = False) -> Any:
    """Give an array the input's type. Floats may be rounded; nothing else may change.

    With `by_row`, an input that is fixed at one row may be given many, to run one at a time.
    """
    if not value.type.HasField("tensor_type"):
        return array
    array, dtype = as_array(array), dtype_of(value)
    if array.ndim == 1 and [dim.dim_value for dim in value.type.tensor_type.shape.dim][1:] == [1]:
        array = array[:, None]
    check_shape(value, (1, *array.shape[1:]) if by_row and _takes_one_row(value) else array.shape)
    if array.dtype == dtype and dtype.kind in "fiub":
        return np.copy(array)
    if dtype.kind == "O":
        return np.array([str(item) for item in array.flat], dtype=object).reshape(array.shape)
    if array.dtype.kind in "mM":
        from onnx_parity.inputs.serving import TimeRangeError, tensor_of

        try:
            array = tensor_of([array.ravel()], "f8" if dtype.kind == "f" else "i8").reshape(
                array.shape
            )
        except TimeRangeError as error:
            raise UsageError(f"The input {value.name} takes nanoseconds. {error}") from None
    if kind_of(array) != "string":
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if kind_of(cast) == "float" or (cast == array).all():
            return cast
    raise UsageError(
        f"The values for the input {value.name} do not fit its type, {to_text(value.type)}."
    )
