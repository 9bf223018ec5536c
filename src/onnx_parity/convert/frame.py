"""The table that one step hands to the next: in the graph, and as scikit-learn has it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.parts import selected
from onnx_parity.graph.arithmetic import two_classes
from onnx_parity.graph.values import DOUBLE, FLOAT, TEXT, Accuracy, Value, joined

IN_FLOAT64 = "float64-arithmetic"  # the name of a repair
TRACED = "traced-code"  # and of another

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
        starts = np.cumsum([0, *(block.width for block in self.blocks)])
        owners = np.searchsorted(starts, indices, side="right") - 1
        return [
            self.blocks[owner].columns([index - starts[owner] for _, index in run])
            for owner, run in itertools.groupby(zip(owners, indices, strict=True), lambda p: p[0])
        ]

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
