"""What a traced function holds in place of its table. Whatever is not listed here is refused.

The attributes of a stand-in start with an underscore, which a traced function may not read.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.elementwise import FUNCTIONS
from onnx_parity.convert.tracing.recording import PANDAS, Cells, Recording
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, TEXT

_REFUSED = {
    "compares {}": "eq ne lt le gt ge",
    "branches on {}": "bool",
    "looks up {}": "hash contains",
    "converts {} to a Python value": "int float complex index str repr format array round",
    "loops over {}": "iter reversed len",
    "indexes {}": "getitem setitem delitem",
    "calls {}": "call",
    "uses `//` or `%` on {}": "floordiv rfloordiv mod rmod divmod rdivmod",
    "uses a logical operator on {}": "and rand or ror xor rxor invert",
}
_OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power,
}  # fmt: skip
_ARITHMETIC = {name: name for name in _OPERATORS}  # pandas' methods, and the operator of each
_ARITHMETIC |= {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}
# Functions and methods that keep every cell in its place, and those that only move cells.
_CONVERTING = (np.array, np.asanyarray, np.asarray, np.ascontiguousarray, np.copy)
_CONVERTING_METHODS = {"astype", "copy", "to_numpy", "toarray", "tocsc", "tocsr", "todense"}
_MOVING = (
    np.column_stack, np.concatenate, np.delete, np.expand_dims, np.hstack, np.ravel, np.reshape,
    np.squeeze, np.stack, np.take, np.transpose, np.vstack, pd.concat, pd.DataFrame, pd.Series,
)  # fmt: skip
_MOVING_METHODS = {
    "add_prefix", "add_suffix", "flatten", "ravel", "reset_index", "reshape", "squeeze", "take",
    "to_frame", "transpose",
}  # fmt: skip
_COLUMN_METHODS = {"drop", "filter", "reindex", "rename"}  # they can also act on the index
_KEYWORDS = {
    "axis", "columns", "copy", "data", "drop", "dtype", "errors", "ignore_index", "index", "items",
    "labels", "like", "name", "newshape", "regex", "shape",
}  # fmt: skip
_SETTINGS: dict[Any, list[str]] = {np.around: ["decimals"], np.round: ["decimals"]}
_SETTINGS |= {np.nan_to_num: ["nan", "posinf", "neginf"]}


class Opaque:
    """Stands for something that a function may hand on, but not use."""

    __array_ufunc__ = None  # so that NumPy and pandas leave `constant * stand_in` to the stand-in
    __pandas_priority__ = 5000

    def __init__(self, recording: Recording, name: str, target: Any = None) -> None:
        self._recording, self._name, self._target = recording, name, target

    def __getattr__(self, name: str) -> Any:
        self._recording.refuse(f"uses `{name}` of {self._name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            self._recording.refuse(f"sets `{name}` of {self._name}")
        super().__setattr__(name, value)


def _refusing(what: str) -> Callable[..., Any]:
    return lambda self, *_, **__: self._recording.refuse(what.format(self._name))


for _what, _names in _REFUSED.items():
    for _name in _names.split():
        setattr(Opaque, f"__{_name}__", _refusing(_what))
for _name in _OPERATORS:
    for _side in ("", "r"):
        setattr(Opaque, f"__{_side}{_name}__", _refusing("computes with {}"))


class Batch(Opaque):
    """The number of rows, or their index. It can only say how to arrange cells."""


class Numbers(Opaque):
    """Takes arithmetic. By itself it stands for the single value that `apply` hands on."""

    def __init__(self, recording: Recording, cells: Cells) -> None:
        super().__init__(recording, "its values")
        self._cells = cells

    def __neg__(self) -> Any:
        return _elementwise(np.negative, [self], operator.neg)

    def __pos__(self) -> Any:
        return _elementwise(np.positive, [self], operator.pos)

    def __abs__(self) -> Any:
        return _elementwise(np.abs, [self], operator.abs)


class Table(Numbers):
    """Stands for a DataFrame, a Series, an array, a list or a sparse matrix."""

    def __getattr__(self, name: str) -> Any:
        real, recording = self._cells.real, self._recording
        if not hasattr(real, name) or name.startswith("_"):
            return super().__getattr__(name)
        if name in ("columns", "name", "ndim"):
            return getattr(real, name)
        if name == "shape":
            self._recording.blocks(self._cells)  # the rows must be on the first axis
            return (Batch(recording, "the number of rows", recording.rows), *real.shape[1:])
        if name == "index" and isinstance(real, PANDAS):
            return Batch(recording, "the index", real.index)
        if name in ("values", "A", "T"):
            return _moved(name, operator.attrgetter(name), [self], {}, keeps_places=name != "T")
        if name in ("iloc", "loc"):
            return _Indexer(recording, f"`{name}`", (self, name))
        if isinstance(real, pd.DataFrame) and not hasattr(pd.DataFrame, name):
            return self[name]
        if isinstance(real, list) or not (method := _method(name)):
            return super().__getattr__(name)
        return functools.partial(method, self)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and isinstance(real := self._cells.real, pd.DataFrame):
            if name == "columns":
                real.columns = value
                return
            if name in real.columns and not hasattr(pd.DataFrame, name):
                self[name] = value
                return
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self._cells.real, pd.DataFrame):
            self._recording.refuse("loops over the rows")
        return iter(list(self._cells.real))

    def __contains__(self, name: Any) -> bool:
        if not isinstance(self._cells.real, pd.DataFrame):
            self._recording.refuse("looks for a value among the rows")
        return name in self._cells.real

    def __getitem__(self, key: Any) -> Any:
        return _picked(self, key, lambda table: table)

    def __setitem__(self, key: Any, value: Any) -> None:
        is_column = isinstance(self._cells.real, pd.DataFrame)
        _assign(self, key, value, lambda table: table, is_in_place=not is_column)

    def __delitem__(self, key: Any) -> None:
        if not isinstance(self._cells.real, pd.DataFrame):
            self._recording.refuse("deletes rows")
        self.drop(columns=key, inplace=True)

    def __matmul__(self, weights: Any) -> Any:
        if not isinstance(weights, np.ndarray | list):
            self._recording.refuse("uses `@` with something other than a constant array")
        real = self._cells.real @ weights
        return Table(self._recording, self._recording.summed("`@`", self._cells, real, weights))


class _Indexer(Opaque):
    def __getitem__(self, key: Any) -> Any:
        table, name = self._target
        return _picked(table, key, operator.attrgetter(name), is_by_row=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        table, name = self._target
        _check_key(table, key, is_by_row=True)
        _assign(table, key, value, operator.attrgetter(name), is_in_place=True)


class _Row(Opaque):
    """The row that `apply(axis=1)` hands on."""

    def __getitem__(self, name: Any) -> Any:
        if not isinstance(name, str):
            self._recording.refuse("picks from a row by something other than a name")
        return _single(self._target[name])

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if hasattr(pd.Series, name) else self[name]


def _add_operator(name: str) -> None:
    function, run = _OPERATORS[name], getattr(operator, name)

    def in_place(table: Table, other: Any) -> Table:
        result = run(table, other)
        if isinstance(table._cells.real, np.ndarray):
            table[...] = result
        else:
            table._cells = result._cells
        return table

    setattr(Numbers, f"__{name}__", lambda x, y: _elementwise(function, [x, y], run, operator.add))
    setattr(Numbers, f"__r{name}__", lambda x, y: _elementwise(function, [y, x], run, operator.add))
    setattr(Table, f"__i{name}__", in_place)


for _name in _OPERATORS:
    _add_operator(_name)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def holds_table(value: Any) -> bool:
    return any(isinstance(leaf, Numbers) for leaf in _leaves(value))


def unwrapped(value: Any, pick: Callable[[Cells], Any] = lambda cells: cells.real) -> Any:
    """Replace each stand-in by what it stands for."""
    if isinstance(value, dict):
        return {key: unwrapped(item, pick) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(unwrapped(v, pick) for v in value)
    if isinstance(value, Table):
        return pick(value._cells)
    if isinstance(value, Opaque) and not isinstance(value._target, type | int | pd.Index):
        value._recording.refuse(f"hands on {value._name}")
    return value._target if isinstance(value, Opaque) else value


def _moved(
    name: str, function: Any, args: Any, settings: dict[str, Any], *, keeps_places: bool = False
) -> Table:
    leaves = list(_leaves([args, settings]))
    recording = next(leaf for leaf in leaves if isinstance(leaf, Numbers))._recording
    if unknown := sorted(settings.keys() - _KEYWORDS):
        recording.refuse(f"uses `{name}` with `{unknown[0]}`")
    if any(isinstance(leaf, slice) for leaf in leaves):
        recording.refuse(f"uses `{name}` with a slice")
    if keeps_places and (len(args) > 2 or "errors" in settings):
        recording.refuse(f"uses `{name}` with more than a type")
    types = [settings.get("dtype"), *(args[1:] if keeps_places and name != "copy" else ())]
    for wanted in (leaf for leaf in _leaves(unwrapped(types)) if leaf is not None):
        if (dtype := pd.api.types.pandas_dtype(wanted)) not in (FLOAT, DOUBLE, INT, TEXT):
            recording.refuse(f"uses `{name}` to convert to {dtype.name}")
    real = function(*unwrapped(args), **unwrapped(settings))
    if keeps_places:
        numbers = np.asarray(unwrapped(args[0], lambda cells: cells.numbers))
    else:
        untyped = {key: value for key, value in settings.items() if key != "dtype"}
        numbers = function(*unwrapped(args, Cells.labelled), **unwrapped(untyped, Cells.labelled))
    sources = [leaf._cells for leaf in leaves if isinstance(leaf, Table)]
    return Table(recording, recording.moved(f"`{name}`", real, numbers, sources))


def _check_key(table: Table, key: Any, *, is_by_row: bool = False) -> None:
    """A part of the rows, such as `[:1000]`, would look like all of them on a few."""
    if any(isinstance(leaf, Opaque) for leaf in _leaves(key)):
        table._recording.refuse("picks cells by their values, or by the number of rows")
    parts, real = key if isinstance(key, tuple) else (key,), table._cells.real
    is_whole = [p is ... or (isinstance(p, slice) and p == slice(None)) for p in parts]
    if np.ndim(real) == 2 and len(parts) == 2 and is_whole[0]:
        table._recording.blocks(table._cells)  # the rows must be on the first axis
        return
    has_part = any(isinstance(p, slice) and not w for p, w in zip(parts, is_whole, strict=True))
    is_by_row = is_by_row or isinstance(real, pd.Series | list)
    if has_part or any(map(callable, parts)) or (is_by_row and not is_whole[0]):
        table._recording.refuse("picks some of the rows")


def _picked(table: Table, key: Any, through: Any, *, is_by_row: bool = False) -> Table:
    _check_key(table, key, is_by_row=is_by_row)
    return _moved("[...]", lambda own: through(own)[key], [table], {})


def _assign(table: Table, key: Any, value: Any, through: Any, *, is_in_place: bool) -> None:
    _check_key(table, key)
    cells = table._cells
    if not isinstance(value, Table) or not isinstance(cells.real, PANDAS | np.ndarray):
        table._recording.refuse("assigns something other than columns")
    numbers = cells.labelled()
    through(cells.real)[key] = value._cells.real
    through(numbers)[key] = value._cells.labelled()
    table._recording.written(cells, numbers, is_in_place=is_in_place)


def _elementwise(function: Any, operands: list[Any], *how: Any, **settings: Any) -> Any:
    first = next(operand for operand in operands if isinstance(operand, Numbers))
    name = f"`{function.__name__}`"
    for other in (operand for operand in operands if type(operand) is not type(first)):
        for leaf in (leaf for leaf in _leaves(other) if isinstance(leaf, Opaque)):
            first._recording.refuse(f"uses {name} with {leaf._name}")
        if np.asarray(other).dtype.kind not in "biuf":
            first._recording.refuse(f"uses {name} with a constant that is no number")
    given = [o._cells if isinstance(o, Numbers) else o for o in operands]
    return type(first)(
        first._recording, first._recording.computed(function, given, *how, **settings)
    )


def _numpy(function: Any, *args: Any, **settings: Any) -> Any:
    recording = next(v for v in _leaves([args, settings]) if isinstance(v, Numbers))._recording
    count, names = getattr(function, "nin", 1), _SETTINGS.get(function, [])
    operands, rest = list(args[:count]), args[count:]
    if function is not np.nan_to_num and len(rest) <= len(names):
        settings, rest = dict(zip(names, rest, strict=False)) | settings, ()
    are_plain = all(isinstance(v, int | float | np.number | None) for v in settings.values())
    if rest or settings.keys() - {*names} or not are_plain:
        recording.refuse(f"uses `{function.__name__}` with an argument that is not known")
    if not any(isinstance(operand, Numbers) for operand in operands):
        recording.refuse(f"uses `{function.__name__}` on a list of columns")
    return _elementwise(function, operands, functools.partial(function, **settings), **settings)


def _clipped(x: Numbers, *bounds: Any, **named: Any) -> Any:
    low, high = (*bounds, None, None)[:2]
    for lower, upper in (("a_min", "a_max"), ("min", "max"), ("lower", "upper")):
        low, high = named.pop(lower, low), named.pop(upper, high)
    given = [bound for bound in (low, high) if bound is not None]
    # pandas takes NaN for no bound, swaps bounds that are in the wrong order, and aligns a Series.
    are_plain = all(isinstance(v, int | float | np.number | np.ndarray) for v in _leaves(given))
    is_ordered = are_plain and given and np.less_equal(given[0], given[-1]).all()
    if named or len(bounds) > 2 or not is_ordered:
        x._recording.refuse("uses `clip` with something other than a lower and an upper number")
    x = x if low is None else _numpy(np.maximum, x, low)
    return x if high is None else _numpy(np.minimum, x, high)


def _summed(name: str, table: Table, axis: Any = None, **settings: Any) -> Table:
    if axis not in (1, -1, "columns") or settings.keys() - {"keepdims"}:
        table._recording.refuse(f"uses `{name}` other than along each row")
    real = getattr(table._cells.real, name)(axis=axis, **settings)
    return Table(table._recording, table._recording.summed(f"`{name}`", table._cells, real))


def _arithmetic(name: str, table: Table, other: Any, axis: Any = None, **settings: Any) -> Any:
    if settings:
        table._recording.refuse(f"uses `{name}` with `{min(settings)}`")
    along = {} if axis is None else {"axis": axis}
    return _elementwise(
        _OPERATORS[_ARITHMETIC[name]],
        [table, other],
        lambda x, y: getattr(x, name)(y, **along),
        lambda x, y: x.add(y, **along),
    )


def _by_method(name: str, table: Table, *args: Any, **settings: Any) -> Table:
    def run(own: Any, *given: Any, **named: Any) -> Any:
        return getattr(own, name)(*given, **named)

    if name == "reset_index" and not settings.get("drop"):
        table._recording.refuse("turns the index into a column")
    return _moved(name, run, [table, *args], settings, keeps_places=name in _CONVERTING_METHODS)


def _on_columns(name: str, table: Table, *args: Any, **settings: Any) -> Any:
    if name in ("drop", "rename") and settings.pop("inplace", False):
        table._cells = _on_columns(name, table, *args, **settings)._cells
        return None
    if isinstance(table._cells.real, pd.Series):
        is_known = name == "rename" and [type(arg) for arg in args] == [str]
    elif "columns" in settings:
        is_known = not args and "index" not in settings
    else:
        is_known = settings.get("axis", int(name == "filter")) in (1, "columns") and len(args) < 2
    if not is_known or "index" in settings:
        table._recording.refuse(f"uses `{name}` on rows")
    return _by_method(name, table, *args, **settings)


def _assigned(table: Table, **columns: Any) -> Table:
    table = _by_method("copy", table)
    for name, value in columns.items():
        table[name] = value if isinstance(value, Numbers) or not callable(value) else value(table)
    return table


def _single(column: Table) -> Numbers:
    if not isinstance(column._cells.real, pd.Series):
        column._recording.refuse("picks several values from a row")
    is_narrow = column._cells.real.dtype == FLOAT  # Python's floats are not
    return Numbers(column._recording, (column.astype(DOUBLE) if is_narrow else column)._cells)


def _applied(name: str, table: Table, function: Any, axis: Any = 0, **settings: Any) -> Any:
    recording, real = table._recording, table._cells.real
    if settings or not callable(function):
        recording.refuse(f"uses `{name}` to look up values, or with settings")
    if isinstance(function, Opaque) and function._target in tuple(FUNCTIONS):
        return _numpy(function._target, table)
    recording.hands_on_cells = True
    if isinstance(real, pd.Series):
        result, title = function(_single(table)), real.name
    elif name == "apply" and axis in (1, "columns"):
        result, title = (
            function(_Row(recording, "a row", table.astype(real.to_numpy().dtype))),
            None,
        )
    else:
        each = function if name == "apply" else lambda column: column.map(function)
        return _moved(name, pd.DataFrame, [{c: each(table[c]) for c in real.columns}], {})
    if type(result) is not Numbers:
        recording.refuse(f"uses `{name}` for something other than arithmetic")
    column = Table(recording, result._cells)
    return _moved(name, pd.Series, [column], {"index": real.index, "name": title})


def _method(name: str) -> Callable[..., Any] | None:
    families: list[tuple[Any, Callable[..., Any]]] = [
        (_CONVERTING_METHODS | _MOVING_METHODS, _by_method),
        (_COLUMN_METHODS, _on_columns),
        (_ARITHMETIC, _arithmetic),
        (("mean", "sum"), _summed),
        (("apply", "map"), _applied),
    ]
    for names, method in families:
        if name in names:
            return functools.partial(method, name)
    single: dict[str, Callable[..., Any]] = {
        "abs": abs,
        "assign": _assigned,
        "clip": _clipped,
        "dot": operator.matmul,
        "log1p": functools.partial(_numpy, np.log1p),
        "pipe": lambda table, function, *args, **settings: function(table, *args, **settings),
        "round": functools.partial(_numpy, np.round),
    }
    return single.get(name)


def form_of(function: Any) -> Callable[..., Any] | None:
    """Return what a function of NumPy, SciPy or pandas does when it gets stand-ins, if known."""

    def is_in(known: Any) -> bool:
        return any(function is own for own in known)

    if is_in(FUNCTIONS):
        return functools.partial(_numpy, function)
    if is_in((*_CONVERTING, *_MOVING)):
        keeps = is_in(_CONVERTING)
        return lambda *args, **settings: _moved(
            function.__name__, function, args, settings, keeps_places=keeps
        )
    if is_in((np.mean, np.sum)):
        return functools.partial(_summed, function.__name__)
    return _clipped if function is np.clip else operator.matmul if function is np.dot else None
