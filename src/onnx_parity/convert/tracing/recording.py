"""Records how a function moves and combines the columns of a table.

Each operation runs twice: on a few real rows, which shows the names and types that pandas or NumPy
gives, and on a table of cell numbers, which shows where each cell went.
"""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.frame import Frame
from onnx_parity.convert.tracing.elementwise import EXACT, FUNCTIONS
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, TEXT, Value, joined

PANDAS = pd.DataFrame | pd.Series
_WRAPPING = (np.add, np.subtract, np.multiply, np.negative, np.abs, np.positive)  # in int64 too
_ON_OBJECTS = (*_WRAPPING, np.divide, np.power, np.square)  # Python's own, on each cell
_ON_SPARSE = (
    np.abs, np.arcsinh, np.arctanh, np.ceil, np.deg2rad, np.expm1, np.floor, np.log1p, np.negative,
    np.rad2deg, np.rint, np.sign, np.sin, np.sinh, np.sqrt, np.tan, np.tanh, np.trunc,
)  # fmt: skip


class UnknownOperationError(Exception):
    """The message says what a function does that has no exact form, as in "it calls `sort`"."""


@dataclass(eq=False)
class Cells:
    real: Any  # what the function would hold
    numbers: Array  # of each cell: its column in the recording times the rows, plus its row

    def labelled(self, values: Array | None = None) -> Any:
        """Return the numbers, or other values of their shape, under the names of the real cells."""
        values, real = self.numbers if values is None else values, self.real
        if isinstance(real, pd.DataFrame):
            return pd.DataFrame(values, real.index, real.columns, copy=True)
        if isinstance(real, pd.Series):
            return pd.Series(values, real.index, name=real.name, copy=True)
        return values


class Recording:
    def __init__(self, x: Frame, rows: int) -> None:
        """The function sees `rows` copies of the sample's row."""
        self.rows, self.failure = rows, ""
        self.hands_on_cells = False  # whether the function got single values, as through `apply`
        self._x, self._blocks = x, list(x.blocks)
        real = repeated(x.sample, rows)
        self._types = _types(real)
        self.given = Cells(real, self._numbered(np.arange(x.width), np.shape(real)))
        self._tables = [self.given]

    def refuse(self, what: str) -> NoReturn:
        """The first reason is kept, since pandas swallows some exceptions."""
        self.failure = self.failure or what
        raise UnknownOperationError(self.failure)

    def blocks(self, cells: Cells) -> list[Value]:
        return self._selected(self._columns(cells.numbers))

    def _selected(self, columns: Any) -> list[Value]:
        return Frame(self._blocks, None, self._x.conversion).selected(columns)

    def _numbered(self, columns: Any, shape: Sequence[int]) -> Array:
        numbers: Array = np.add.outer(np.arange(self.rows), np.multiply(columns, self.rows))
        return numbers.reshape(shape).astype(float)

    def _columns(self, numbers: Array) -> Array:
        """Return the column of the recording that each column of a table is."""
        if numbers.ndim in (1, 2) and len(numbers) == self.rows and np.isfinite(numbers).all():
            columns: Array = np.ravel(numbers[0] // self.rows).astype(int)
            if np.array_equal(numbers, self._numbered(columns, numbers.shape)):
                return columns
        return self.refuse("has results that are not computed from their own row")

    def _added(self, value: Value, dtype: Any) -> range:
        self._blocks.append(value)
        self._types += [dtype] * value.width
        return range(len(self._types) - value.width, len(self._types))

    def _kept(self, real: Any, numbers: Array) -> Cells:
        self._tables.append(Cells(real, numbers))
        return self._tables[-1]

    def moved(self, name: str, real: Any, numbers: Any, sources: Sequence[Cells]) -> Cells:
        """Record an operation that picks or joins cells, and may change their type."""
        numbers = self._retyped(name, real, np.asarray(numbers, float))
        is_view = any(_share_memory(real, source.real) for source in sources)
        return self._kept(real, numbers if is_view and type(real) is np.ndarray else numbers.copy())

    def written(self, cells: Cells, numbers: Any, *, is_in_place: bool) -> None:
        """Record an assignment, which was made to `cells.real` and to `numbers`."""
        numbers = self._retyped("an assignment", cells.real, np.asarray(numbers, float))
        if isinstance(cells.real, PANDAS):
            cells.numbers = numbers.copy()
        else:
            cells.numbers[...] = numbers
        for other in self._tables if is_in_place else ():
            is_followed = np.may_share_memory(cells.numbers, other.numbers)
            if other is not cells and is_followed != _share_memory(cells.real, other.real):
                self.refuse("assigns to cells that another table shares")

    def _retyped(self, name: str, real: Any, numbers: Array) -> Array:
        """Check that whole columns were moved, and convert those that have another type now."""
        if numbers.shape != np.shape(real) or not np.isfinite(numbers).all():
            self.refuse(f"uses {name} in a way that depends on the index or on other rows")
        lies = numbers.ndim == 2 and numbers.size and (numbers[0] % self.rows).any()
        upright = numbers.T if lies and isinstance(real, np.ndarray) else numbers
        if upright.ndim not in (1, 2) or len(upright) != self.rows:
            self.refuse(f"uses {name} to pick or join rows")
        columns, types = self._columns(upright), _types(real.T if upright is not numbers else real)
        found: list[int] = []
        for (old, new), own in _runs(columns, [self._types[n] for n in columns], types):
            found += self._converted(own, old, new)
        if np.array_equal(found, columns):
            return numbers
        renumbered = self._numbered(found, upright.shape)
        return renumbered if upright is numbers else renumbered.T

    def _converted(self, columns: list[int], old: Any, new: Any) -> Sequence[int]:
        if old == new or (new == TEXT and old.kind != "M"):
            return columns
        blocks = self._selected(columns)
        is_number = old.kind in "biufO" and all(block.dtype != TEXT for block in blocks)
        if is_number and new in (FLOAT, DOUBLE):
            return self._added(joined(blocks, new), new)
        if is_number and new.kind in "iu" and np.can_cast(old, new):
            return columns
        return self.refuse(f"converts {old.name if is_number else 'text'} to {new.name}")

    def computed(
        self,
        function: Any,
        operands: Sequence[Any],
        run: Callable[..., Any],
        align: Callable[..., Any] = np.add,
        **settings: Any,
    ) -> Cells:
        """Record an elementwise `function` of cells and constants, which `run` computes.

        `align` adds two operands, matching their cells up as `run` does.
        """
        name = f"`{function.__name__}`"
        real = run(*(o.real if isinstance(o, Cells) else o for o in operands))
        self._check_containers(name, function, operands, real)
        zeros = [
            o.labelled(o.numbers * 0) if isinstance(o, Cells) else np.isnan(o) * 0.0
            for o in operands
        ]
        spread: list[Array] = []
        for n, operand in enumerate(operands):
            own = operand.labelled() if isinstance(operand, Cells) else operand
            pair = [*zeros[:n], own, *zeros[n + 1 :]]
            spread.append(np.asarray(align(*pair) if len(pair) > 1 else own, float))
        if spread[0].shape != np.shape(real):
            self.refuse(f"uses {name} on several rows at once")
        sources = [
            self._columns(own) if isinstance(o, Cells) else self._constants(name, own)
            for o, own in zip(operands, spread, strict=True)
        ]
        found: list[int] = []
        for (dtype,), places in _runs(range(len(sources[0])), _types(real)):
            parts = [
                self._selected(own[places]) if isinstance(o, Cells) else own[places]
                for o, own in zip(operands, sources, strict=True)
            ]
            found += self._added(self._value(function, parts, dtype, settings), dtype)
        return self._kept(real, self._numbered(found, np.shape(real)))

    def _check_containers(self, name: str, function: Any, operands: Any, real: Any) -> None:
        held = [o.real for o in operands if isinstance(o, Cells)]
        others = [o for o in operands if not isinstance(o, Cells)]
        if any(isinstance(own, np.matrix) for own in held):
            self.refuse(f"uses {name} on a matrix, where `toarray` would give an array")
        if any(map(scipy.sparse.issparse, held)):
            is_divided = function is np.divide and isinstance(operands[0], Cells)
            scales = function is np.multiply or is_divided
            is_factor = len(others) == 1 and np.ndim(others[0]) == 0 and 0 < abs(others[0]) < np.inf
            if function not in _ON_SPARSE and not (scales and is_factor):
                self.refuse(f"uses {name} on a sparse matrix")
        kinds = {dtype.kind for own in held for dtype in _types(own)}
        if isinstance(real, list) or not kinds <= set(
            "biufO" if function in _ON_OBJECTS else "biuf"
        ):
            self.refuse(f"uses {name} on values that are not plain numbers")

    def _constants(self, name: str, spread: Array) -> Array:
        first: Array = np.ravel(spread[0])
        if not np.array_equal(spread, np.broadcast_to(spread[0], spread.shape), equal_nan=True):
            self.refuse(f"uses {name} with a constant for each row")
        return first

    def _value(self, function: Any, parts: list[Any], dtype: Any, settings: Any) -> Value:
        name = f"`{function.__name__}`"
        blocks = [block for part in parts if isinstance(part, list) for block in part]
        if any(block.dtype == TEXT for block in blocks):
            self.refuse(f"uses {name} on text")
        is_whole = dtype.kind in "iu"
        if function is np.isnan:
            return joined(blocks, DOUBLE).is_nan()
        if dtype not in (FLOAT, DOUBLE, TEXT) and (not is_whole or function is np.reciprocal):
            self.refuse(f"computes {name} in {dtype}")
        inner = FLOAT if dtype == FLOAT else DOUBLE
        if dtype.kind != "f" and any(block.dtype == INT for block in blocks):
            inner = self._type_for_large(function, parts, dtype)
        values = [
            joined(part, inner) if isinstance(part, list) else blocks[0].constant([part], inner)
            for part in parts
        ]
        if function is np.power and not isinstance(parts[1], list) and len({*parts[1]}) == 1:
            # NumPy takes these short cuts, which are exact where `Pow` is not.
            short = {-1.0: np.reciprocal, 0.5: np.sqrt, 2.0: np.square}.get(parts[1][0])
            function, values = (short, values[:1]) if short else (function, values)
        wide = values if function in EXACT else [value.cast(DOUBLE) for value in values]
        value = FUNCTIONS[function](*wide, **settings).cast(inner)
        return _within(value, dtype) if is_whole and inner != INT else value

    def _type_for_large(self, function: Any, parts: list[Any], dtype: Any) -> np.dtype[Any]:
        """Integers beyond 2^53 stay int64, which overflows as in NumPy."""
        are_exact = all(
            all(block.dtype == INT for block in part)
            if isinstance(part, list)
            else np.abs(part).max() < 2**53
            for part in parts
        )
        if function in _WRAPPING and dtype == INT and are_exact:
            return INT
        return self.refuse(f"uses `{function.__name__}` on integers that may be beyond 2^53")

    def summed(self, name: str, cells: Cells, real: Any, weights: Any = None) -> Cells:
        """Record the `sum` or `mean` of each row, or its product with constant `weights`."""
        blocks, types = self.blocks(cells), {*_types(real)}
        dtype = types.pop()
        is_plain = all(own.kind in "biuf" for own in _types(cells.real))
        if types or not is_plain or dtype not in (FLOAT, DOUBLE, INT) or np.ndim(cells.real) != 2:
            self.refuse(f"uses {name} on values that are not a table of plain numbers")
        if dtype == INT and any(block.dtype == INT for block in blocks):
            self.refuse(f"uses {name} on integers that may be beyond 2^53")
        values = joined(blocks, FLOAT if dtype == FLOAT else DOUBLE)
        if weights is not None:
            total = values @ np.reshape(weights, (values.width, -1))
        elif isinstance(cells.real, pd.DataFrame):  # which skips what is missing
            total = values.replaced(values.is_nan(), 0).reduced()
            count = values.is_number().cast(values.dtype).reduced()
            total = total / count if name == "`mean`" else total
        else:
            total = values.reduced() / values.width if name == "`mean`" else values.reduced()
        added = self._added(_within(total, dtype) if dtype == INT else total, dtype)
        return self._kept(real, self._numbered(added, np.shape(real)))


def repeated(sample: Any, rows: int) -> Any:
    """Return copies of a row. Their index is in no order, so that code which relies on it shows."""
    if isinstance(sample, PANDAS):
        return sample.iloc[[0] * rows].set_axis(np.roll(np.arange(rows), 1) + 1000 * rows)
    if scipy.sparse.issparse(sample):
        return sample.tocsr()[[0] * rows].asformat(sample.format)
    return copy.deepcopy(sample[:1]) * rows if isinstance(sample, list) else sample[[0] * rows]


def _runs(items: Any, *keys: Sequence[Any]) -> list[tuple[Any, list[int]]]:
    """Group neighbouring items that have the same keys."""
    runs = itertools.groupby(zip(items, *keys, strict=True), lambda entry: entry[1:])
    return [(key, [entry[0] for entry in run]) for key, run in runs]


def _types(real: Any) -> list[np.dtype[Any]]:
    """Return the NumPy type of each column's values."""

    def plain(dtype: Any) -> np.dtype[Any]:
        if isinstance(dtype, pd.CategoricalDtype):
            return plain(dtype.categories.dtype)
        if pd.api.types.is_string_dtype(dtype):
            return TEXT
        return np.dtype("M8" if dtype.kind == "M" else getattr(dtype, "numpy_dtype", dtype))

    if isinstance(real, pd.DataFrame):
        return list(map(plain, real.dtypes))
    dtype = np.asarray(real).dtype if isinstance(real, list) else real.dtype
    return [plain(dtype)] * int(np.prod(np.shape(real)[1:]))


def _share_memory(first: Any, second: Any) -> bool:
    def arrays(real: Any) -> list[Array]:
        if isinstance(real, PANDAS):
            own = [real] if isinstance(real, pd.Series) else [column for _, column in real.items()]
            return [column.to_numpy() for column in own]
        return [real] if isinstance(real, np.ndarray) else []

    if isinstance(first, PANDAS) and isinstance(second, PANDAS):
        return False  # pandas copies before it writes
    return any(
        np.may_share_memory(a, b) for a, b in itertools.product(arrays(first), arrays(second))
    )


def _within(whole: Value, dtype: Any) -> Value:
    """Stop where NumPy's integers overflow. The file computes them as floats."""
    limits = np.iinfo(dtype)
    is_beyond = (whole < limits.min).op("Or", whole >= float(limits.max + 1))
    checked = stopping(whole, is_beyond, f"a function's arithmetic overflows {dtype}")
    return checked.replaced(checked.equals(0), 0)  # an integer zero has no sign
