"""A tensor in a graph, with NumPy-like operators. It has a row for each sample, and two axes."""

import enum
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.builder import Graph

FLOAT, DOUBLE, INT, BOOL, TEXT = map(np.dtype, ("float32", "float64", "int64", "bool", "object"))
# Libraries compute these in other orders, or by other series.
_INEXACT = {"Cos", "Exp", "Gemm", "Log", "MatMul", "Pow", "Sigmoid", "Sin", "Softmax", "Tanh"}
_INEXACT |= {"ReduceSum", "ReduceSumSquare"}


class Accuracy(enum.IntEnum):
    """How near a float is to the one that the source model computes."""

    EXACT = 0
    FLOAT64 = 1
    FLOAT32 = 2


@dataclass(frozen=True, eq=False)
class Step:
    """A call of `Value.op`, kept so that a faster form of its result can be found."""

    operator: str
    operands: tuple["Value", ...]
    attributes: Mapping[str, Any]
    name: str

    @property
    def joins_columns(self) -> bool:
        return self.operator == "Concat" and self.attributes["axis"] == 1

    @property
    def table(self) -> Array | None:
        """The constant with one axis in which it looks up its second operand, if it does that."""
        is_lookup = self.operator == "Gather" and not self.attributes
        table = self.operands[0].array if is_lookup else None
        return table if table is not None and table.ndim == 1 else None

    @property
    def chosen_columns(self) -> Array | None:
        """The columns that it takes of its first operand, if that is all that it does."""
        is_choice = self.operator == "Gather" and self.attributes.get("axis") == 1
        indices = self.operands[1].array if is_choice else None
        return indices if indices is not None and indices.ndim == 1 else None


@dataclass(frozen=True, eq=False)
class Value:
    graph: Graph
    name: str
    dtype: np.dtype[Any]
    width: int  # the size of its last axis
    accuracy: Accuracy = Accuracy.EXACT
    last: "Value | None" = None  # its last column, where that is at hand
    blanks: tuple[str, ...] = ()  # for each column of text, what the empty string stands for
    exact: tuple[bool, ...] = ()  # for each column, where an inexact value has exact columns too

    __array_ufunc__ = None  # so that `array * value` comes here

    @property
    def step(self) -> Step | None:
        return self.graph.steps.get(self.name)

    @property
    def array(self) -> Array | None:
        """Its values, if it is a constant."""
        return self.graph.array(self.name)

    def constant(self, values: Any, dtype: Any = None) -> "Value":
        """Return a constant of the same graph and, by default, the same type."""
        array = np.asarray(values, self.dtype if dtype is None else dtype)
        width = array.shape[-1] if array.ndim else 1
        return Value(self.graph, self.graph.constant(array), array.dtype, width)

    def op(
        self,
        operator: str,
        *others: "Value",
        dtype: Any = None,
        width: int | None = None,
        name: str = "",
        **attributes: Any,
    ) -> "Value":
        """Apply an ONNX operator. By default the result has this type, and the largest width."""
        inputs, kind = (self, *others), np.dtype(self.dtype if dtype is None else dtype)
        [output] = self.graph.node(operator, [v.name for v in inputs], attributes, name=name)
        self.graph.steps[output] = Step(operator, inputs, attributes, name)
        accuracy = max(value.accuracy for value in inputs)
        if operator in _INEXACT:
            accuracy = max(accuracy, Accuracy.FLOAT64 if kind == DOUBLE else Accuracy.FLOAT32)
        width = max(value.width for value in inputs) if width is None else width
        return Value(
            self.graph, output, kind, width, accuracy if kind.kind == "f" else Accuracy.EXACT
        )

    def at_most(self, accuracy: Accuracy) -> "Value":
        return replace(self, accuracy=max(self.accuracy, accuracy), exact=())

    def cast(self, dtype: Any) -> "Value":
        if self.dtype == dtype:
            return self
        return self.op(
            "Cast", dtype=dtype, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def _paired(self, other: Any) -> tuple["Value", "Value"]:
        """A constant takes this type. Two values take the wider of theirs."""
        if not isinstance(other, Value):
            # onnxruntime goes row by row where a constant has fewer axes.
            return self, self.constant(np.atleast_2d(other) if self.dtype.kind == "f" else other)
        dtype = np.result_type(self.dtype, other.dtype)
        return self.cast(dtype), other.cast(dtype)

    def combined(self, operator: str, other: Any, dtype: Any = None) -> "Value":
        left, right = self._paired(other)
        return left.op(operator, right, dtype=dtype)

    def __add__(self, other: Any) -> "Value":
        return self.combined("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.combined("Sub", other)

    def __rsub__(self, other: Any) -> "Value":
        return self._paired(other)[1] - self

    def __mul__(self, other: Any) -> "Value":
        return self.combined("Mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Value":
        return self.combined("Div", other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self._paired(other)[1] / self

    def __pow__(self, other: Any) -> "Value":
        return self.combined("Pow", other)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __abs__(self) -> "Value":
        return self.op("Abs")

    def __matmul__(self, other: Any) -> "Value":
        left, right = self._paired(other)
        return left.op("MatMul", right, width=right.width)

    def __lt__(self, other: Any) -> "Value":
        return self.combined("Less", other, BOOL)

    def __le__(self, other: Any) -> "Value":
        return self.combined("LessOrEqual", other, BOOL)

    def __gt__(self, other: Any) -> "Value":
        return self.combined("Greater", other, BOOL)

    def __ge__(self, other: Any) -> "Value":
        return self.combined("GreaterOrEqual", other, BOOL)

    def equals(self, other: Any) -> "Value":
        return self.combined("Equal", other, BOOL)

    def is_nan(self) -> "Value":
        return self.op("IsNaN", dtype=BOOL)

    def is_number(self) -> "Value":
        """The opposite of `is_nan`, by an operator that every device has."""
        return self <= self.constant(np.inf)

    def replaced(self, mask: "Value", other: Any) -> "Value":
        """Return `other` where `mask` is true, and this value elsewhere."""
        kept, new = self._paired(other)
        return mask.op("Where", new, kept, dtype=kept.dtype)

    def clipped(self, low: Any = None, high: Any = None) -> "Value":
        """A NaN stays NaN, which `Clip`, `Min` and `Max` do not promise on every engine."""
        raised = self if low is None else self.replaced(self < low, low)
        return raised if high is None else raised.replaced(raised > high, high)

    def reduced(self, operator: str = "ReduceSum", axis: int = -1, **attributes: int) -> "Value":
        """By default, reduce each row to one column."""
        if self.graph.opset < 18 and operator != "ReduceSum":
            return self.op(operator, width=1, axes=[axis], **attributes)  # type: ignore[arg-type]
        return self.op(operator, self.constant([axis], INT), width=1, **attributes)  # type: ignore[arg-type]

    def argmax(self, *, last: bool = False) -> "Value":
        ties: dict[str, Any] = {"select_last_index": 1} if last else {}
        return self.op("ArgMax", dtype=INT, width=1, axis=-1, **ties)

    def reshaped(self, *shape: int) -> "Value":
        """As ONNX's `Reshape`, in which 0 keeps an axis."""
        step, own = self.step, self
        if step and step.operator == "Reshape" and 0 not in shape:
            # A shape that is computed may be there to wait for a stop.
            is_plain = self.graph.is_fixed(step.operands[1].name)
            own = replace(self, name=step.operands[0].name) if is_plain else self
        return own.op("Reshape", self.constant(shape, INT), width=max(shape[-1], 1))

    def columns(self, indices: Any) -> "Value":
        if np.array_equal(indices, np.arange(self.width)):
            return self
        if self.last is not None and np.array_equal(indices, [self.width - 1]):
            return self.last
        chosen = self.op("Gather", self.constant(indices, INT), axis=1, width=len(indices))
        return replace(chosen, blanks=tuple(self.blanks[n] for n in indices if self.blanks))

    def look_up(self, table: Any, dtype: Any = None, name: str = "") -> "Value":
        """Return `table[self]`. An index beyond the table stops the run with the node's `name`."""
        values = self.constant(table, np.asarray(table).dtype if dtype is None else dtype)
        width = values.width if np.ndim(table) > 1 else self.width
        return values.op("Gather", self, width=width, name=name)

    def top(self, count: "int | Value", *, largest: bool) -> tuple["Value", "Value"]:
        """Return the extreme values of each row, and their columns. Among equals the first wins."""
        k = count if isinstance(count, Value) else self.constant([count], INT)
        names = self.graph.node("TopK", [self.name, k.name], {"largest": int(largest)}, outputs=2)
        width = count if isinstance(count, int) else self.width
        return replace(self, name=names[0], width=width, last=None, exact=()), Value(
            self.graph, names[1], INT, width
        )

    def filled(self, row: Any, dtype: Any = None) -> "Value":
        """Return a constant row, once for each row of this value."""
        values = self.constant(np.atleast_2d(row), dtype)
        rows = self.op("Shape", dtype=INT, width=1, end=1)
        return values.op("Expand", joined([rows, rows.constant([1])], axis=0), width=values.width)


def joined(values: Sequence[Value], dtype: Any = None, axis: int = 1) -> Value:
    """Put values side by side, in `dtype` or else in the widest of their types."""
    dtype = np.result_type(*(value.dtype for value in values)) if dtype is None else dtype
    runs = [
        _concatenated(list(run), axis) for _, run in itertools.groupby(values, lambda v: v.dtype)
    ]
    return _concatenated([run.cast(dtype) for run in runs], axis)


def columns_by_block(blocks: Sequence[Value], indices: Any) -> Iterator[tuple[Value, list[int]]]:
    """For columns of blocks side by side, yield each run's block and its own columns there."""
    starts = np.cumsum([0, *(block.width for block in blocks)])
    owners = np.searchsorted(starts, indices, side="right") - 1
    for owner, run in itertools.groupby(zip(owners, indices, strict=True), lambda p: p[0]):
        yield blocks[owner], [index - starts[owner] for _, index in run]


def _concatenated(values: Sequence[Value], axis: int) -> Value:
    first, *rest = values
    width = sum(value.width for value in values) if axis == 1 else first.width
    if not rest:
        return first
    blanks = tuple(name for value in values for name in value.blanks)
    exact = [e for v in values for e in v.exact or [v.accuracy == Accuracy.EXACT] * v.width]
    found = first.op("Concat", *rest, axis=axis, width=width)
    return replace(found, blanks=blanks, exact=tuple(exact) if axis == 1 else ())
