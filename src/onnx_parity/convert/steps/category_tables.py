"""The encoders of category_encoders, whose code the tracer cannot follow.

Each is asked what it makes of every value that it knows, of an unknown one and of a gap. That
covers its settings without their rules.
"""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.lookup import as_text, encoded
from onnx_parity.convert.text.md5 import md5_remainders
from onnx_parity.convert.text.streams import on_distinct
from onnx_parity.convert.text.utf8 import bytes_of
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError, RowsRefusedError, asking_a_model
from onnx_parity.frameworks.sklearn.other_libraries import input_names, package_of
from onnx_parity.graph.arithmetic import one_hot
from onnx_parity.graph.values import DOUBLE, INT, TEXT, Value, joined
from onnx_parity.inputs.columns import EMPTY, blank_name

_WIDEST_TABLE = 32  # up to which a table of ones and zeros is smaller than comparing


@dataclass(frozen=True)
class _Asked:
    values: list[Any]  # known ones, and gaps
    results: Array  # a row for each, and a last one for an unknown value
    is_refused: Array


def category_encoder(encoder: Any, x: Frame) -> Answers:
    if getattr(encoder, "composite_members_", None) or callable(encoder.handle_unknown):
        raise RefusedError(
            "It has composite_cols, or a function as handle_unknown.",
            "Join such columns in a step before it, and give handle_unknown a word.",
        )
    x.conversion.repairs.add("category-encoders")
    row = pd.DataFrame(x.sample)
    row = row if hasattr(x.sample, "iloc") else row.set_axis(input_names(encoder), axis=1)
    usual, names = _transformed(encoder, row), list(row.columns)
    passed = {name: x.column(n) for n, name in enumerate(names) if name not in encoder.cols}
    made = [name for name in usual.columns if name not in passed]
    columns = {name: x.column(names.index(name)) for name in encoder.cols}
    if type(encoder).__name__ == "HashingEncoder":
        found = [(made, _hashed(encoder, columns, x))]
    else:
        found = list(_looked_up(encoder, row, made, columns, x))
    blocks = [*passed.values(), *(block for _, block in found)]
    places = {name: n for n, name in enumerate([*passed, *(n for own, _ in found for n in own)])}
    return {"transform": Frame(blocks, None, x.conversion).selected([places[n] for n in usual])}


def _transformed(encoder: Any, rows: pd.DataFrame) -> pd.DataFrame:
    with asking_a_model(), warnings.catch_warnings(action="ignore"):
        return encoder.transform(rows.copy(), override_return_df=True)


def _looked_up(
    encoder: Any, row: pd.DataFrame, made: list[Any], columns: Mapping[Any, Value], x: Frame
) -> Iterator[tuple[list[Any], Value]]:
    """Yield the names and the values of the outputs that each column decides."""
    usual = _transformed(encoder, row)[made].to_numpy(float, na_value=np.nan)[0]
    is_left = np.ones(len(made), bool)
    for name, column in columns.items():
        asked = _ask(encoder, row, name, made, column.dtype == TEXT)
        answered = asked.results[~asked.is_refused]
        varies = ((answered != usual) & ~(np.isnan(answered) & np.isnan(usual))).any(axis=0)
        if (varies & ~is_left).any():
            raise RefusedError("An output depends on several columns.", "Encode each alone.")
        if varies.any():
            is_left &= ~varies
            own = [output for output, is_own in zip(made, varies, strict=True) if is_own]
            yield own, _from_table(column, asked, asked.results[:, varies], str(name), x)
    if is_left.any():
        constant = [output for output, is_own in zip(made, is_left, strict=True) if is_own]
        yield constant, x.blocks[0].filled(usual[is_left], DOUBLE)


def _from_table(column: Value, asked: _Asked, table: Array, name: str, x: Frame) -> Value:
    """A value on which the encoder raises reads beyond the table, and so stops the file."""
    codes = np.where(asked.is_refused, len(table), np.arange(len(table)))
    places = encoded(column, asked.values, codes, name, is_marked=x.conversion.marks_empty_text)
    width, stop = table.shape[1], f"unknown category in {name}"
    if width > _WIDEST_TABLE and np.isin(table, (0, 1)).all() and table.sum(axis=1).max() == 1:
        return one_hot(places.look_up((table @ np.arange(1, width + 1) - 1), INT, stop), width)
    return places.look_up(table, name=stop).reshaped(0, width)


def _ask(encoder: Any, row: pd.DataFrame, name: Any, made: list[Any], is_text: bool) -> _Asked:
    known = [
        own for own in dict.fromkeys(_keys_in(encoder, name)) if blank_name(own) in (None, EMPTY)
    ]
    if not all(isinstance(own, str | int | float | np.number | np.bool_) for own in known):
        raise RefusedError(
            f"The categories of {name} are neither text nor numbers.",
            "Convert that column with astype(str), and fit again.",
        )
    known = [own for own in known if isinstance(own, str) == is_text]
    if pd.api.types.is_bool_dtype(row[name]):
        known = [False, True]
    unknown = (
        f"{max(known, default='')}?" if is_text else 2 * int(max(map(abs, known), default=0)) + 2
    )
    gaps: list[Any] = [None, np.nan] if is_text else [np.nan]

    def results_of(values: Sequence[Any]) -> Iterator[Array | None]:
        rows = row.iloc[np.zeros(len(values), int)].reset_index(drop=True)
        rows[name] = _like(row[name], values)
        with contextlib.suppress(RowsRefusedError):
            found = _transformed(encoder, rows)[made].to_numpy(float, na_value=np.nan)
            yield from found
            return
        halves = (values[: len(values) // 2], values[len(values) // 2 :])
        yield from (own for half in halves for own in results_of(half)) if values[1:] else [None]

    groups = (known, *([own] for own in (*gaps, unknown)))
    every = [own for group in groups if group for own in results_of(group)]
    results = np.array([np.zeros(len(made)) if own is None else own for own in every])
    return _Asked([*known, *gaps], results, np.array([own is None for own in every]))


def _like(column: "pd.Series[Any]", values: Sequence[Any]) -> "pd.Series[Any]":
    """Return values in the type of a column, where that can hold them."""
    own = pd.Series(values, dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.dtype.categories
        others = own.dropna()[~own.dropna().isin(known)].tolist()
        return own.astype(pd.CategoricalDtype([*known, *others], column.dtype.ordered))
    if column.dtype == object:
        return own
    return (
        own.astype(column.dtype) if isinstance(column.dtype, pd.StringDtype) else pd.Series(values)
    )


def _keys_in(thing: Any, column: Any, is_its_own: bool = False) -> Iterator[Any]:
    """Yield the keys of all tables that an encoder has for a column. Too many do no harm."""
    if isinstance(thing, pd.Series | pd.DataFrame):
        yield from thing.index if is_its_own else ()
    elif isinstance(thing, Mapping) and is_its_own:
        yield from thing
    elif isinstance(thing, Mapping) and "mapping" in thing and "col" in thing:
        yield from _keys_in(thing["mapping"], column, True) if thing["col"] == column else ()
    elif isinstance(thing, Mapping):
        yield from _keys_in(thing.get(column), column, True)
    elif isinstance(thing, list) or package_of(thing) == "category_encoders":
        inner = thing if isinstance(thing, list) else vars(thing).values()
        yield from (key for own in inner for key in _keys_in(own, column))


def _hashed(encoder: Any, columns: Mapping[Any, Value], x: Frame) -> Value:
    """It counts the text of each value, which is "nan" for NaN, and leaves None out."""
    if encoder.hash_method != "md5" or encoder.drop_invariant:
        raise RefusedError(
            "Only its hash_method md5 is converted, without drop_invariant.", "Use the defaults."
        )
    types = pd.DataFrame(x.sample).dtypes if hasattr(x.sample, "iloc") else {}
    texts, counts, width = [], [], encoder.n_components
    for name, column in columns.items():
        if column.dtype != TEXT and not pd.api.types.is_integer_dtype(types.get(name)):
            raise RefusedError(
                f"It hashes {name}, which holds neither text nor integers.",
                "Convert that column with astype(str), and fit again.",
            )
        [gap] = column.blanks if column.dtype == TEXT else [EMPTY]
        text = as_text(column, str(name), is_marked=x.conversion.marks_empty_text)
        texts.append(text.replaced(column.equals(""), "nan") if gap == "NaN" else text)
        counts.append(column.equals("").op("Not") if gap == "None" else text.filled([True], bool))
    places = on_distinct(joined(texts), lambda own: md5_remainders(bytes_of(own), width))
    zeros = places.filled(np.zeros(width))
    return zeros.op(
        "ScatterElements", places, joined(counts, INT), axis=1, reduction="add", width=width
    )
