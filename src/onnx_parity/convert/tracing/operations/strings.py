"""`Series.str`: the methods of text on a column, with what the installed pandas does to gaps."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.text import methods, regexes
from onnx_parity.convert.tracing.examples import examples_of
from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import StandIn, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import Accessor
from onnx_parity.convert.tracing.objects.broadcasting import aligned
from onnx_parity.convert.tracing.objects.grids import Series
from onnx_parity.convert.tracing.objects.registry import attribute, method
from onnx_parity.convert.tracing.objects.tables import Dummies, Table
from onnx_parity.convert.tracing.operations.text import TO_ASCII
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values import casts, texts
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    OBJECT,
    Cell,
    Kind,
    as_text_column,
    chosen,
    constant,
    flag,
    inferred,
    missing,
    number_of,
    only,
    truth,
)
from onnx_parity.convert.tracing.values.texts import on_text
from onnx_parity.graph.stops import add_stop
from onnx_parity.graph.values import BOOL

_UNSET: Any = object()
_WITH_OWN_RULES = {"count", "replace", "split", "rsplit", "startswith", "endswith", "splitlines"}
_WITH_OWN_RULES |= {"partition", "rpartition"}


class _Strings(Accessor):
    def __init__(self, column: Series) -> None:
        super().__init__("str", column, type(pd.Series(["a"]).str))
        self.cell = column.cell
        self.dtype = self.cell.dtype if isinstance(self.cell.dtype, pd.StringDtype) else OBJECT
        self.arrow = getattr(self.dtype, "storage", "") == "pyarrow"


@attribute("Series", "str")
def _str(column: Series) -> Any:
    if not column.cell.has(Kind.TEXT, Kind.LIST) and column.dtype != OBJECT:
        raise deliberate(AttributeError("Can only use .str accessor with string values"))
    return _Strings(column)


def _result(
    own: _Strings, compute: Callable[[], Cell], ask: Callable[[Any], Any], *kinds: Kind
) -> Series:
    """`ask` is the real call, which tells what becomes of a value that is no text."""
    cell = own.cell
    with current().within(own.target.rows.mask, is_scalar=False, in_pandas=True):
        found = compute()
    for kind, case in cell.cases.items():
        if kind not in (Kind.TEXT, *kinds):
            if kind is Kind.LIST:
                current().refuse_use("on lists")
            answer = ask(pd.Series(["a", kind.value], dtype=own.dtype).str).iloc[1]
            found = chosen(case.when, constant(answer), found)
    is_text = found.has(Kind.TEXT) and found.when(Kind.TEXT, *GAPS) is True
    is_kept = is_text and not cell.has(Kind.LIST)
    column: Series = own.target.like(
        as_text_column(found, own.dtype) if is_kept else inferred(found)
    )
    return column


def _fixed(*arguments: Any) -> None:
    if holds_stand_in(*arguments):
        current().refuse_use("with an argument that comes from the rows")


def _plain(name: str, own: _Strings, *arguments: Any, **options: Any) -> Series:
    _fixed(arguments, options)
    given = (*arguments, *(value for key, value in options.items() if key != "na"))
    compute = functools.partial(on_text, own.cell, methods.METHODS[name], *given, arrow=own.arrow)
    return _result(own, compute, lambda real: getattr(real, name)(*arguments, **options))


for _name in sorted(methods.METHODS.keys() - _WITH_OWN_RULES):
    method("str", _name)(functools.partial(_plain, _name))


def _has_affix(name: str, own: _Strings, pat: Any, na: Any = _UNSET) -> Series:
    return _plain(name, own, pat, **({} if na is _UNSET else {"na": na}))


method("str", "startswith")(functools.partial(_has_affix, "startswith"))
method("str", "endswith")(functools.partial(_has_affix, "endswith"))


def _compiled(pattern: Any, flags: int, *, case: bool | None = True) -> re.Pattern[str]:
    _fixed(pattern)
    return re.compile(pattern, flags | (re.IGNORECASE if case is False else 0))


def _matching(
    how: str,
    own: _Strings,
    pat: Any,
    case: bool = True,
    flags: int = 0,
    na: Any = _UNSET,
    regex: bool = True,
) -> Series:
    def compute() -> Cell:
        if regex:
            in_arrow = own.arrow and not flags
            return on_text(
                own.cell, regexes.found, _compiled(pat, flags, case=case), how, arrow=in_arrow
            )
        _fixed(pat)
        if case:
            return on_text(own.cell, methods.contains, pat)
        if own.arrow:
            return on_text(
                own.cell, regexes.found, _compiled(re.escape(pat), 0, case=False), arrow=True
            )
        return on_text(on_text(own.cell, methods.METHODS["upper"]), methods.contains, pat.upper())

    options = {} if na is _UNSET else {"na": na}
    return _result(own, compute, lambda real: real.contains("a", **options))


method("str", "contains")(functools.partial(_matching, "search"))
method("str", "match")(functools.partial(_matching, "match"))
method("str", "fullmatch")(functools.partial(_matching, "fullmatch"))


@method("str", "replace")
def _replace(
    own: _Strings,
    pat: Any,
    repl: Any,
    n: int = -1,
    case: Any = None,
    flags: int = 0,
    regex: bool = False,
) -> Series:
    def compute() -> Cell:
        _fixed(pat, repl)
        if not regex and case is not False and not flags:
            return on_text(own.cell, methods.METHODS["replace"], pat, repl, n, arrow=own.arrow)
        if n == 0:  # pyarrow then replaces nothing, and Python everything
            current().refuse_use("with n=0", "Leave that out.")
        pattern = _compiled(pat if regex else re.escape(pat), flags, case=case)
        in_arrow = own.arrow and isinstance(pat, str) and case is not False and not flags
        return texts.substituted(own.cell, pattern, repl, max(n, 0), arrow=in_arrow)

    return _result(own, compute, lambda real: real.replace("a", "b"))


def replaced_by_pattern(
    original: Cell, cell: Cell, pattern: re.Pattern[str], new: Any, *, is_alone: bool
) -> Cell:
    """As `Series.replace(regex=True)`. A new value that is no text replaces the whole text."""
    applies = cell.when(Kind.TEXT)
    if not is_alone:
        applies = both(applies, truth(on_text(original, regexes.found, pattern)))
    if isinstance(new, str):
        return chosen(applies, texts.substituted(cell, pattern, new), cell)
    return chosen(both(applies, truth(on_text(cell, regexes.found, pattern))), constant(new), cell)


@method("str", "count")
def _count(own: _Strings, pat: Any, flags: int = 0) -> Series:
    in_arrow = own.arrow and not flags
    compute = functools.partial(
        on_text, own.cell, regexes.match_count, _compiled(pat, flags), arrow=in_arrow
    )
    return _result(own, compute, lambda real: real.count("a"))


@method("str", "findall")
def _findall(own: _Strings, pat: Any, flags: int = 0) -> Series:
    compute = functools.partial(on_text, own.cell, regexes.all_matches, _compiled(pat, flags))
    return _result(own, compute, lambda real: real.findall("a"))


@method("str", "len")
def _len(own: _Strings) -> Series:
    return _result(own, lambda: texts.length(own.cell), lambda real: real.len(), Kind.LIST)


@method("str", "join")
def _join(own: _Strings, sep: str) -> Series:
    return _result(own, lambda: texts.joined(own.cell, sep), lambda real: real.join(sep), Kind.LIST)


@method("str", "slice")
def _slice(own: _Strings, start: Any = None, stop: Any = None, step: Any = None) -> Series:
    return _get(own, slice(start, stop, step))


def _nan_for_none(cell: Cell) -> Cell:
    return chosen(cell.when(Kind.NONE), constant(np.nan), cell)


@method("str", "get []")
def _get(own: _Strings, i: Any) -> Series:
    def compute() -> Cell:
        _fixed(i)
        return (
            texts.part(own.cell, i)
            if isinstance(i, slice)
            else _nan_for_none(texts.item(own.cell, i))
        )

    return _result(own, compute, lambda real: real[:1], Kind.LIST)


@method("str", "pad")
def _pad(own: _Strings, width: int, side: str = "left", fillchar: str = " ") -> Series:
    return _plain({"left": "rjust", "right": "ljust"}[side], own, width, fillchar)


def _split(
    name: str,
    own: _Strings,
    pat: Any = None,
    *,
    n: int = -1,
    expand: bool = False,
    regex: Any = None,
) -> Any:
    def compute() -> Cell:
        _fixed(pat)
        if (
            name == "split"
            and pat is not None
            and (regex or (regex is None and (not isinstance(pat, str) or len(pat) > 1)))
        ):
            return on_text(own.cell, regexes.split_by, re.compile(pat), max(n or 0, 0))
        return on_text(own.cell, methods.METHODS[name], pat, n or -1)

    lists = _result(own, compute, lambda real: real.split())
    return _expanded(lists, own.dtype, n + 1 if n > 0 else None) if expand else lists


def _expanded(lists: Series, dtype: Any, width: int | None) -> Table:
    """By default there is a column for each part of the longest list among the user's rows."""
    trace, cell, place = current(), lists.cell, current().place()
    gap = only(cell, *GAPS) if cell.has(*GAPS) else constant(None)
    counts, is_list = number_of(texts.length(only(cell, Kind.LIST))), cell.when(Kind.LIST)
    is_list = both(lists.rows.mask, is_list)
    given = np.array([width]) if width else examples_of([counts], is_list)[0]
    size = int(given.max(initial=1))

    def close(is_counted: bool) -> None:
        is_other = counts > size if is_counted else negated(counts.equals(size))
        is_gap = not is_counted and size > 1 and both(lists.rows.mask, negated(is_list))
        if (rows := trace.guarded(either(both(is_list, is_other), is_gap))) is not None:
            add_stop(rows, f"a text does not split into {size} columns at {place}")
        if not is_counted and given.min(initial=size) < size:
            what = "splits a text into as many columns as it has parts"
            fix = "Pick a part with `.str[0]` or `.str[-1]`."
            trace.fail(trace.batch_refusal(what, fix, place))

    words = (chosen(cell.when(Kind.LIST), texts.item(cell, n), gap) for n in range(size))
    table = Table(pd.RangeIndex(size), [as_text_column(own, dtype) for own in words], lists.rows)
    table.dummies = [] if width else [Dummies(lambda name: None, close, are_parts=True)]
    return table


method("str", "split")(functools.partial(_split, "split"))
method("str", "rsplit")(functools.partial(_split, "rsplit"))


@method("str", "extract")
def _extract(own: _Strings, pat: Any, flags: int = 0, expand: bool = True) -> Any:
    pattern = _compiled(pat, flags)
    names = {number: name for name, number in pattern.groupindex.items()}
    cells = []
    for group in range(1, pattern.groups + 1):
        found = _nan_for_none(on_text(own.cell, regexes.extracted, pattern, group))
        cells.append(chosen(own.cell.when(Kind.TEXT), found, constant(np.nan)).typed(own.dtype))
    if len(cells) == 1 and not expand:
        return Series(cells[0], own.target.rows, names.get(1, own.target.name))
    return Table([names.get(n + 1, n) for n in range(len(cells))], cells, own.target.rows)


@method("str", "cat")
def _cat(own: _Strings, others: Any, sep: str | None = None, na_rep: str | None = None) -> Series:
    columns = [column for _, column in others.items()] if isinstance(others, Table) else others
    columns = columns if isinstance(columns, list) else [columns]
    cells = [own.cell, *(aligned(column, own.target.rows) for column in columns)]
    if na_rep is not None:
        cells = [chosen(missing(cell), constant(na_rep), cell) for cell in cells]
    for cell in cells:
        current().stop(
            both(own.target.rows.mask, negated(cell.when(Kind.TEXT, *GAPS))),
            TypeError("a value is not text"),
        )
    parts = [part for cell in cells for part in (constant(sep or ""), cell)][1:]
    found = chosen(either(*map(missing, cells)), constant(np.nan), texts.concatenated(*parts))
    column: Series = own.target.like(found.typed(own.dtype))
    return column


def _partition(name: str, own: _Strings, sep: str = " ") -> Table:
    parts = _result(
        own, lambda: on_text(own.cell, methods.METHODS[name], sep), lambda real: real.split()
    )
    return _expanded(parts, own.dtype, 3)


method("str", "partition")(functools.partial(_partition, "partition"))
method("str", "rpartition")(functools.partial(_partition, "rpartition"))


@method("str", "get_dummies")
def _get_dummies(own: _Strings, sep: str = "|") -> Table:
    trace = current()
    text = texts.concatenated(constant(sep), own.cell, constant(sep))

    def named(name: Any) -> Cell | None:
        if not isinstance(name, str) or not name or sep in name:
            return None
        has = truth(on_text(text, methods.contains, f"{sep}{name}{sep}"))
        return casts.astype(flag(both(own.cell.when(Kind.TEXT), has), BOOL), int)

    if len(sep) > 1 and len(set(sep)) < len(sep):
        trace.refuse_use("with a separator that repeats a character")
    table = Table([], [], own.target.rows)
    table.dummies = [Dummies.of_categories(named)]
    return table


class _Encoded(StandIn):
    """A column on its way to ASCII, by `normalize`, `encode` and `decode`."""

    owner, real_type = "encoded", pd.Series

    def __init__(self, strings: _Strings, form: str | None, *, is_ascii: bool = False) -> None:
        self.strings, self.form, self.is_ascii = strings, form, is_ascii

    def other_attribute(self, name: str) -> Any:
        current().refuse(f"uses `{name}` after `normalize` or `encode`", TO_ASCII)


attribute("encoded", "str")(lambda own: own)
method("str", "normalize")(_Encoded)


@method("str encoded", "encode")
def _encode(own: Any, encoding: str, errors: str = "strict") -> _Encoded:
    if (encoding.lower(), errors) != ("ascii", "ignore"):
        current().refuse_use("with this encoding", '`encode("ascii", "ignore")` works.')
    return _Encoded(getattr(own, "strings", own), getattr(own, "form", None), is_ascii=True)


@method("encoded", "decode")
def _decode(own: _Encoded, encoding: str, errors: str = "strict") -> Series:
    assert own.is_ascii
    compute = functools.partial(on_text, own.strings.cell, methods.ascii_only, own.form)
    return _result(own.strings, compute, lambda real: real.lower())
