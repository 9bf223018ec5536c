"""The table that one step hands to the next: in the graph, and as scikit-learn has it."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.passes.products import product
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.parts import selected
from onnx_parity.graph.arithmetic import two_classes
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    TEXT,
    Accuracy,
    Value,
    columns_by_block,
    joined,
)

IN_FLOAT64 = "float64-arithmetic"  # the name of a repair
TRACED = "traced-code"  # and of another
_WIDEST_DENSE = 2**16

# For `transform`, blocks of columns. For `predict` of a classifier, the index of each class.
Answer = Value | list[Value]
# By method. A mapping may leave a method out, which skl2onnx then converts.
Answers = Mapping[str, Answer] | Callable[[str], Answer]


@dataclass
class Conversion:
    """What all steps of one conversion share."""

    # The table is passed in, since its converters ask for the steps that they hold.
    converter_of: Callable[[Any], "Converter | None"]
    has_thresholds: bool  # some step turns on the last bits of its input
    needs_odds: bool  # some step tells probabilities apart that float32 takes for 0 or 1
    repairs: set[str] = field(default_factory=set)
    warnings: set[str] = field(default_factory=set)  # the inputs on which the file stops
    needs_last_bits: bool = False  # users' code may compare or round the answers of this model
    marks_empty_text: bool = False  # whether some block may hold `EMPTY_MARK`
    stored_zeros: dict[str, Value] = field(default_factory=dict)  # where, in a sparse column
    cells: dict[str, Any] = field(default_factory=dict)  # what traced steps know of their blocks
    optional_keys: set[Any] = field(default_factory=set)  # that users' code may find absent
    # For the keys whose absence the model tells from null: what the file's gap stands for.
    gaps: dict[str, str] = field(default_factory=dict)
    key_types: dict[Any, np.dtype[Any]] = field(default_factory=dict)  # of the keys' real values
    texts_with_booleans: set[str] = field(default_factory=set)  # columns of the real rows
    integers_are_names: bool = False  # all that reads categories takes an integer for its digits

    def as_block(self, entries: Entries) -> Value:
        block = entries.as_block()
        if entries.is_hashed:
            zeros = entries.with_values(entries.values.cast(BOOL).op("Not").cast(FLOAT))
            self.stored_zeros[block.name] = zeros.as_block().cast(BOOL)
        return block


def require_narrow(graph: Graph, names: Iterable[str]) -> None:
    """Refuse to make dense what has too many columns for that."""
    sparse = (graph.entries[own] for own in names if own in graph.entries)
    if (width := max((own.width for own in sparse if own.is_hashed), default=0)) > _WIDEST_DENSE:
        raise RefusedError(
            f"It needs {width:,} hashed columns as a dense table. Only linear models and "
            f"naive Bayes can take more than {_WIDEST_DENSE:,}.",
            "Use such a model, put SelectKBest in between, or lower n_features and fit again.",
        )


@dataclass(frozen=True)
class Write:
    """A change that a step has made to the very rows that it was given."""

    target: object  # the `identity` of those rows
    result: Callable[[], "Frame"]
    writer: str  # as the subject of a sentence


@dataclass(eq=False)
class Frame:
    blocks: Sequence[Value]  # side by side; each has columns of one type
    sample: Any  # one row, which shows the container and the types that the step really gets
    conversion: Conversion
    answers: dict[Any, Any] = field(default_factory=dict)  # so that each step is converted once
    identity: object = field(default_factory=object)  # frames of one real object have the same
    writes: list[Write] = field(default_factory=list)  # one list for frames that share memory
    seen: int = 0  # how many of those the blocks have in them

    @classmethod
    def of(cls, values: Value, like: "Frame") -> "Frame":
        """Return a frame for numbers that an estimator passes on as an array."""
        return cls([values], np.ones((1, values.width), values.dtype), like.conversion)

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def has_text(self) -> bool:
        return any(block.dtype == TEXT for block in self.blocks)

    @property
    def is_sparse(self) -> bool:
        return bool(scipy.sparse.issparse(self.sample))

    @property
    def float_type(self) -> np.dtype[Any]:
        """The type in which scikit-learn computes on it, unless float32 is all that is left."""
        is_rounded = all(b.dtype == FLOAT and b.accuracy == Accuracy.FLOAT32 for b in self.blocks)
        return FLOAT if is_rounded or is_float32(self.sample) else DOUBLE

    def numbers(self, dtype: Any = None) -> Value:
        require_narrow(self.blocks[0].graph, (block.name for block in self.blocks))
        return self._joined(dtype)

    def _joined(self, dtype: Any) -> Value:
        if self.has_text:
            raise RefusedError(
                "It gets text, and reads numbers from that.",
                "Convert such columns to numbers before the model, and fit again.",
            )
        key = ("numbers", self.float_type if dtype is None else dtype)
        if key not in self.answers:
            self.answers[key] = joined(self.blocks, key[1])
        value: Value = self.answers[key]
        return value

    @functools.cached_property
    def entries(self) -> Entries | None:
        """Its sparse form, if some block has one and the step gets a sparse matrix."""
        if not self.has_entries or not self.is_sparse:
            return None
        parts = [
            own.graph.entries.get(own.name) or Entries.of(own.cast(self.float_type))
            for own in self.blocks
        ]
        return Entries.side_by_side(parts, self.float_type) if parts[1:] else parts[0]

    @property
    def has_entries(self) -> bool:
        return any(block.name in block.graph.entries for block in self.blocks)

    def times(self, weights: Any, bias: Any, dtype: Any = None) -> Value:
        """Return `numbers(dtype) @ weights + bias`, without building what is sparse or one-hot."""
        return product(self._joined(dtype), weights, bias)

    def sigmoid(self, margins: Value, dtype: Any = DOUBLE) -> Value:
        """`dtype` is the type in which the model itself computes it."""
        if not self.conversion.needs_odds:
            return margins.op("Sigmoid")
        # onnxruntime's Sigmoid gives 1 - sigmoid(-x) below zero, which loses the small odds.
        return 1 / ((-margins.cast(dtype)).op("Exp") + 1)

    def softmax(self, margins: Value, dtype: Any = DOUBLE) -> Value:
        return (margins.cast(dtype) if self.conversion.needs_odds else margins).op("Softmax")

    def probabilities(self, margins: Value) -> Value:
        return two_classes(self.sigmoid(margins)) if margins.width == 1 else self.softmax(margins)

    def selected(self, indices: Any) -> list[Value]:
        """Return the blocks that hold some columns, in that order."""
        return [self._columns(*run) for run in columns_by_block(self.blocks, indices)]

    def _columns(self, block: Value, indices: list[int]) -> Value:
        entries = block.graph.entries.get(block.name)
        if entries is not None and len(set(indices)) == len(indices):
            return self.conversion.as_block(entries.selected(indices))
        found = block.columns(indices)
        if (stored := self.conversion.stored_zeros.get(block.name)) is not None:
            self.conversion.stored_zeros[found.name] = stored.columns(indices)
        return found

    def part(self, indices: Any) -> "Frame":
        sample = selected(self.sample, indices)
        return Frame(self.selected(indices), sample, self.conversion)

    def column(self, index: int) -> Value:
        return self.selected([index])[0]

    def column_name(self, index: int) -> str:
        names = getattr(self.sample, "columns", None)
        return f"column {index}" if names is None else str(names[index])


Converter = Callable[[Any, Frame], Answers]


def is_float32(sample: Any) -> bool:
    is_table = isinstance(sample, pd.DataFrame)
    types = set(sample.dtypes) if is_table else {getattr(sample, "dtype", None)}
    return all(isinstance(t, np.dtype) for t in types) and np.result_type(*types) == FLOAT
