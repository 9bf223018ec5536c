"""Python's own methods of one text, its formatting, and the module `re`."""

import functools
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.text import methods, regexes
from onnx_parity.convert.tracing.masks import negated
from onnx_parity.convert.tracing.objects.base import (
    GAP,
    StandIn,
    Unusable,
    has_traced_message,
    holds_stand_in,
)
from onnx_parity.convert.tracing.objects.batches import of_batch
from onnx_parity.convert.tracing.objects.conversions import lifted
from onnx_parity.convert.tracing.objects.grids import Array, Row
from onnx_parity.convert.tracing.objects.registry import fixed_method, function, method
from onnx_parity.convert.tracing.objects.scalars import Match, Scalar, cell_of, scalar
from onnx_parity.convert.tracing.trace import Abort, current
from onnx_parity.convert.tracing.values import casts, statistics, texts
from onnx_parity.convert.tracing.values.cells import Cell, Items, Kind, flag, only, truth, whole
from onnx_parity.convert.tracing.values.lookups import place_among
from onnx_parity.convert.tracing.values.operators import compared
from onnx_parity.convert.tracing.values.texts import on_text
from onnx_parity.frameworks.code.ownership import is_users

_PERCENT = re.compile(r"%(?:(%)|(s)|(\d*d|\.\df))")
TO_ASCII = 'They work only as `normalize(form)`, `encode("ascii", "ignore")` and `decode()`.'
_LETTERS = 0x800  # for `ord`: the Latin, Greek, Cyrillic, Hebrew and Arabic scripts


def _text(thing: Any) -> Cell:
    cell = cell_of(thing)
    with current().within(True, is_scalar=True):
        texts.require_text(cell)
    return cell


def _fixed(*arguments: Any) -> None:
    if holds_stand_in(*arguments):
        current().refuse_use("with an argument that comes from the row")


def _of_text(name: str, target: Scalar, *arguments: Any, **options: Any) -> Any:
    _fixed(arguments, options)
    if name == "count" and target.cell.when(Kind.LIST) is True:
        items = target.cell.value(Kind.LIST)
        equal = flag(compared(np.equal, items.cell, cell_of(*arguments)))
        return scalar(statistics.of_items("sum", Cell.of(Kind.LIST, Items(equal, items.present))))
    if not target.cell.has(Kind.TEXT):
        current().refuse_use("on other values than text")
    found = on_text(target.cell, methods.METHODS[name], *arguments, **options)
    if name.endswith("partition"):
        return tuple(Scalar(only(texts.item(found, n), Kind.TEXT)) for n in range(3))
    return scalar(found)


for _name in methods.METHODS:
    method("value", _name)(functools.partial(_of_text, _name))


@method("value", "[]")
def _item(target: Scalar, key: Any) -> Any:
    trace, cell = current(), target.cell
    _fixed(key)
    with trace.within(True, is_scalar=True):
        trace.raise_on(negated(cell.when(Kind.TEXT, Kind.LIST)), TypeError("a value has no items"))
        if isinstance(key, slice):
            return scalar(texts.part(cell, key))
        found = texts.item(cell, key)
        trace.raise_on(found.when(Kind.NONE), IndexError("a text or a list is too short"))
    return scalar(only(found, Kind.TEXT))


@function(ord)
def _ord(letter: Any) -> Any:
    trace, cell = current(), _text(letter)
    with trace.within(True, is_scalar=True):
        is_one = compared(np.equal, texts.length(cell), cell_of(1))
        trace.raise_on(negated(is_one), TypeError("`ord` gets a text that is not one letter"))
        code = place_among(cell, [chr(n) for n in range(1, _LETTERS)]) + 1
        trace.limit(code.equals(0), "`ord` gets a letter beyond U+07FF")
    return scalar(whole(code))


class _Encoded(StandIn):
    """A text on its way to ASCII, by `normalize`, `encode` and `decode`."""

    owner = "bytes"

    def __init__(self, cell: Cell, form: str | None, real_type: type = bytes) -> None:
        self.cell, self.form, self.real_type = cell, form, real_type

    def other_attribute(self, name: str) -> Any:
        current().refuse(f"uses `{name}` after `normalize` or `encode`", TO_ASCII)


@function(unicodedata.normalize)
def _normalize(form: str, text: Any) -> Any:
    return _Encoded(_text(text), form, str)


@method("value", "encode")
def _encode(text: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    if (encoding.lower(), errors) != ("ascii", "ignore"):
        current().refuse_use("with this encoding", '`encode("ascii", "ignore").decode()` works.')
    return _Encoded(text.cell, getattr(text, "form", None))


method("bytes", "encode")(_encode)


@method("bytes", "decode")
def _decode(text: _Encoded, encoding: str = "utf-8", errors: str = "strict") -> Any:
    return scalar(on_text(text.cell, methods.ascii_only, text.form))


def deferred(compute: Any, shown: str = GAP) -> Any:
    """Text that cannot be computed may still go into a log, or into the message of an error."""
    trace = current()
    failure = trace.failure
    try:
        with trace.within(True, is_scalar=True):
            return Scalar(compute(), shown)
    except Abort:
        refusal, trace.failure = trace.failure, failure
        assert refusal is not None
        return Unusable(refusal, shown)


@method("operator", "format")
@function(format)
def formatted(value: Any, spec: Any = "", convert: Any = None) -> Any:
    value = lifted(value)
    if isinstance(value, BaseException) and is_users(type(value).__str__):
        return formatted(current().call(value.__str__), spec, convert)
    if isinstance(value, KeyError) or (
        isinstance(value, BaseException) and "is_deliberate" in vars(value)
    ):
        what = "uses the text of an error that a library raises"
        return Unusable(current().refusal(what, "Use a fixed text, or the name of its type."))
    if isinstance(value, BaseException):
        value = value.args[0] if len(value.args) == 1 else value.args
    if isinstance(value, Unusable):
        return Unusable(value.refusal, value.shown())
    if not holds_stand_in(value, spec):
        return _written(value, spec, convert)
    if not isinstance(value, Scalar) or holds_stand_in(spec):
        return of_batch("writes whole columns or lists as text", "Write single values.")
    if convert in (repr, ascii):
        return Unusable(current().refusal("uses `repr`, which cannot be traced", "Use `str`."))
    if convert is str and spec:
        return deferred(lambda: casts.formatted(casts.to_text(value.cell), spec))
    return deferred(lambda: casts.formatted(value.cell, spec), value.shown())


function(str)(lambda value: formatted(value, "", str))
function(repr, ascii)(lambda value: formatted(value, "", repr))


def concatenated(parts: Sequence[Any]) -> Any:
    if not holds_stand_in(parts):
        return "".join(parts)
    shown = "".join(part.shown() if isinstance(part, StandIn) else part for part in parts)
    for part in (part for part in parts if isinstance(part, Unusable)):
        return Unusable(part.refusal, shown)
    return Scalar(texts.concatenated(*map(_text, parts)), shown)


def _written(value: Any, spec: str, convert: Any) -> Any:
    if holds_stand_in(value) or has_traced_message((value,)):
        return formatted(value, spec, convert)
    return format(value if convert is None else convert(value), spec)


@fixed_method(str, "join")
def _join(separator: str, items: Any) -> Any:
    items = lifted(items)
    if isinstance(items, Scalar):
        return scalar(texts.joined(items.cell, separator))
    if isinstance(items, Row) or (isinstance(items, Array) and items.axis is None):
        items = items.parts()
    if isinstance(items, StandIn):
        return of_batch("joins the texts of all rows")
    return concatenated([part for item in items for part in (separator, item)][1:])


@fixed_method(str, "format")
def _format(template: str, /, *arguments: Any, **named: Any) -> Any:
    parts, numbers = [], iter(range(len(arguments)))
    for literal, field, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if field is not None:
            value = named[field] if field.isidentifier() else arguments[int(field or next(numbers))]
            parts.append(
                _written(value, spec or "", {"s": str, "r": repr, "a": ascii}.get(conversion or ""))
            )
    return concatenated(parts)


@fixed_method(str, "%")
def _percent(template: str, values: Any) -> Any:
    waiting, parts, end = list(values) if isinstance(values, tuple) else [values], [], 0
    if "%" in _PERCENT.sub("", template):
        return Unusable(current().refusal("uses this `%` format", "Use an f-string."), template)
    for found in _PERCENT.finditer(template):
        parts.append(template[end : found.start()])
        parts.append(
            "%" if found[1] else _written(waiting.pop(0), found[3] or "", str if found[2] else None)
        )
        end = found.end()
    return concatenated([*parts, template[end:]])


def _searching(how: str, pattern: Any, string: Any, flags: int = 0) -> Any:
    _fixed(pattern)
    cell, compiled = _text(string), re.compile(pattern, flags)
    return Match(cell, compiled, how, truth(on_text(cell, regexes.found, compiled, how)))


@function(re.sub)
@fixed_method(re.Pattern, "sub")
def _sub(pattern: Any, repl: Any, string: Any, count: int = 0, flags: int = 0) -> Any:
    _fixed(pattern)
    return scalar(texts.substituted(_text(string), re.compile(pattern, flags), repl, count))


def _findall(pattern: Any, string: Any, flags: int = 0) -> Any:
    _fixed(pattern)
    return scalar(on_text(_text(string), regexes.all_matches, re.compile(pattern, flags)))


@function(re.split)
@fixed_method(re.Pattern, "split")
def _split(pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> Any:
    _fixed(pattern)
    return scalar(on_text(_text(string), regexes.split_by, re.compile(pattern, flags), maxsplit))


_SEARCHES: dict[str, Callable[..., Any]] = {
    "findall": _findall,
    **{how: functools.partial(_searching, how) for how in ("search", "match", "fullmatch")},
}


def _without_flags(search: Callable[..., Any], pattern: Any, string: Any) -> Any:
    """A compiled pattern takes a position where the function takes flags."""
    return search(pattern, string)


for _name, _search in _SEARCHES.items():
    function(getattr(re, _name))(_search)
    fixed_method(re.Pattern, _name)(functools.partial(_without_flags, _search))


@method("match", "group []")
def _group(match: Match, *groups: Any) -> Any:
    with current().within(True, is_scalar=True):
        error = TypeError if current().operation == "[]" else AttributeError
        current().raise_on(negated(match.found), error("a pattern does not match"))
    found = [
        scalar(on_text(match.text, regexes.extracted, match.pattern, group, match.how))
        for group in groups or (0,)
    ]
    return found[0] if len(found) == 1 else tuple(found)


@method("match", "groups")
def _groups(match: Match) -> Any:
    return tuple(_group(match, number) for number in range(1, match.pattern.groups + 1))


@method("match", "groupdict")
def _groupdict(match: Match) -> Any:
    return {name: _group(match, name) for name in match.pattern.groupindex}
