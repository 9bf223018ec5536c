"""Rows from the constants of users' code, and from what its closures and attributes hold."""

import copy
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.code_values import HALVES, USUAL, Cell, CodeValues, code_values
from onnx_parity.inputs.probes.context import ProbeContext, joined, sampled
from onnx_parity.inputs.probes.dates import date_format
from onnx_parity.inputs.probes.matching import matching

Change = dict[int, Any]
# Rows for: the cells that the code names, its other numbers, what it holds, texts, and pairs.
_FOR_CELLS, _FOR_WRITTEN, _FOR_HELD, _FOR_TEXTS, _FOR_PAIRS = 1200, 900, 900, 1500, 400
_MOST_REPEATS = 6  # on other rows, since a tree shows a changed feature on some paths only
_MOST_INSIDE, _MOST_UNKNOWN, _PER_PATTERN = 60, 24, 8
_MOST_LONG, _LONGEST = 2, 2048  # texts for each column, and half the words of one
_CLEARLY = 2**-7  # of a constant
_MOST_INFINITE = 8  # columns
_FARTHEST = 1e4  # times a column's largest value. Beyond it, only rounding shows.
_ODD = (*HALVES, -0.0, 0.35, 2.675, -7.0)


@probe("code-constants")
def code_constants(context: ProbeContext) -> Columns | None:
    if context.structure.own_code is None:
        return None
    code, rng = code_values(context), context.rng("code-constants")
    numeric = context.indices("fiu")
    cells = [(n, own) for n, value in code.cells for own in _beside(context, n, value)]
    cells += [(n, own) for n, value in code.cells for own in _around(context, n, value)]
    written = [*code.numbers[: code.written], *USUAL]
    held = [(n, v) for v in code.numbers[code.written :] for n in _holding(context, numeric, v)]
    held = [held[n] for n in sampled(rng, len(held), 10 * _FOR_HELD)]
    others = [(n, own) for n in numeric for v in written for own in _beside(context, n, v)]
    others += [(n, own) for n in numeric for own in _odd_numbers(context, n)]
    solved = [(n, v) for v in code.solutions() for n in _holding(context, numeric, v)]
    solved = [(n, own) for n, v in solved if (own := _on(context, n, v)) is not None]
    texts = list(_texts(context, code, rng))
    changes = [
        *_packed(cells, _FOR_CELLS, rng),
        *_packed(others, _FOR_WRITTEN, rng),
        *_packed([(n, own) for n, v in held for own in _beside(context, n, v)], _FOR_HELD, rng),
        *_packed(solved, _FOR_PAIRS, rng),
        *_packed(texts, _FOR_TEXTS, rng),
    ]
    # Rows that the code refuses then come in runs, which takes fewer calls to sort out.
    changes.sort(key=lambda change: next((n, v != v, v) for n, v in change.items()))
    changes += _together(context, code, others + cells, rng)
    changes += _between_columns(context, code, rng)
    given = _in_given_types(context)
    rows = given.changed_rows(rng, changes) if changes else None
    return joined([rows, _infinities(given, rng)])


def _infinities(context: ProbeContext, rng: np.random.Generator) -> Columns | None:
    """Code may replace them, or catch a model's error. Most models refuse them, so they are few."""
    floats = context.indices("f")
    chosen = [floats[n] for n in sampled(rng, len(floats), _MOST_INFINITE)]
    columns = take(context.columns, rng.integers(context.rows, size=2 * len(chosen)))
    for place, index in enumerate(chosen):
        columns[index][2 * place : 2 * place + 2] = np.inf, -np.inf
    return columns if chosen else None


def _in_given_types(context: ProbeContext) -> ProbeContext:
    """The code must get 0.1 itself, as from a request, even if the file takes it as float32."""
    from onnx_parity.inputs.table import Table

    given, wide = Table(context.build(context.columns)).columns, copy.copy(context)
    wide.columns = [
        own.astype(real.dtype) if own.dtype.kind == real.dtype.kind == "f" else own
        for own, real in zip(context.columns, given, strict=True)
    ]
    return wide


def _on(context: ProbeContext, index: int, value: float) -> float | None:
    """Return a number if the column can hold it."""
    return value if value in _beside(context, index, value) else None


def _beside(context: ProbeContext, index: int, value: Any) -> list[Any]:
    """Return the values on, just under and just over a constant that a column can hold."""
    column = context.columns[index]
    if isinstance(value, str) or column.dtype.kind not in "fiu":
        return [value] if isinstance(value, str) and column.dtype == object else []
    if not abs(value) <= _FARTHEST * max(context.ranges[index][1], -context.ranges[index][0], 100):
        return []
    if column.dtype.kind != "f":
        return sorted({int(np.ceil(value)) - 1, int(np.rint(value)), int(np.floor(value)) + 1})
    with np.errstate(over="ignore"):
        own = column.dtype.type(value)
    if not own:  # the next floats are subnormal, which engines and boosters may take for zero
        return [-1e-30, 0.0, 1e-30]
    return [float(np.nextafter(own, -abs(own) * 2)), value, float(np.nextafter(own, abs(own) * 2))]


def _around(context: ProbeContext, index: int, value: Any) -> list[Any]:
    """As `_beside`, so far from the constant that a difference there is no matter of rounding."""
    beside = _beside(context, index, value)
    if context.columns[index].dtype.kind != "f" or not beside:
        return beside
    step = (abs(value) or 1) * _CLEARLY
    return [value - step, value, value + step]


def _holding(context: ProbeContext, indices: list[int], value: float) -> Iterator[int]:
    """Yield the columns in whose range a fitted number lies, or near it."""
    for index in indices:
        low, high = context.ranges[index]
        if 2 * low - high <= value <= 2 * high - low:
            yield index


def _odd_numbers(context: ProbeContext, index: int) -> list[Any]:
    """Halves and signs show how the code rounds and divides."""
    column = context.columns[index]
    gaps = [np.nan] if index in context.can_hold_nan else []
    if column.dtype.kind != "f":
        return [-7, -3, -2, *gaps]
    real = column[np.isfinite(column)][:3]
    return [*_ODD, *(np.floor(real) + 0.5).tolist(), *(-real).tolist(), *gaps]


def _texts(context: ProbeContext, code: CodeValues, rng: np.random.Generator) -> Iterator[Cell]:
    real = {
        index: sorted({cell for cell in context.columns[index] if isinstance(cell, str)})
        for index in context.indices("O")
    }
    known = {n: {*cells, *context.categories.get(n, ())} for n, cells in real.items()}
    unknown = [text for text in code.texts if not any(text in own for own in known.values())]
    unseen = {n: "never seen" for n, cells in real.items() if cells and not date_format(context, n)}
    takes_any = context.answer_with(unseen) is not None
    for index, cells in real.items():
        own = [text for text in code.texts if text in known[index]]
        yield from ((index, text) for text in own)
        if index not in unseen:
            continue
        odd = [odd for text in (*own[:4], *cells[:2]) for odd in _odd_texts(text)]
        if not takes_any and context.answer_with({index: unseen[index]}) is None:
            # It would refuse nearly all.
            yield from ((index, text) for text in (*unknown[:_MOST_UNKNOWN], *odd[:6]))
            continue
        words = [word for cell in cells[:50] for word in cell.split()]
        drawn = [t for own in code.patterns[:20] for t in matching(own, rng, words, _PER_PATTERN)]
        yield from ((index, text) for text in (*unknown, *drawn, *odd))
        for text in (*unknown[:_MOST_INSIDE], *drawn):
            around = cells[rng.integers(len(cells))]
            first, _, rest = around.partition(" ")
            inside = (f"{text}{around}", f"{around}{text}", f"{first} {text} {rest or first}")
            yield from ((index, own) for own in (*inside, text.swapcase(), f"{text}{text}"))
        lengths = (int(n) + step for n in code.numbers[: code.written] for step in (-1, 0, 1))
        for length in sorted({n for n in lengths if 0 < n <= 300})[:_MOST_UNKNOWN]:
            text = cells[-1] or "x"
            yield from ((index, (text * length)[:length]), (index, " ".join(words[:1] * length)))
        if len(words) > len(cells[:50]):  # the code may keep only so many words or letters
            limits = sorted({int(n) for n in code.numbers[: code.written] if 8 <= n <= _LONGEST})
            for limit in limits[-_MOST_LONG:]:
                yield index, " ".join(rng.choice([*words, *unknown[:_MOST_UNKNOWN]], 2 * limit))


def _odd_texts(text: str) -> list[str]:
    return [
        *(f" {text}", f"{text} ", text.upper(), text.lower(), text.title(), f"{text}\n"),
        *(f"\t{text}\r\n", f"{text}\n{text}", f"{text}  {text}", f"{text}7", f"42 {text}"),
        *(f"{text}é", f"É{text}ß", f"\N{NO-BREAK SPACE}{text}", f"{text} 大😀", f"{text}.,-_/"),
        *(re.split(r"\W", text)[0] or "x", text[: len(text) // 2 + 1]),  # with fewer parts
    ]


def _packed(cells: Sequence[Cell], most: int, rng: np.random.Generator) -> list[Change]:
    """Give each cell rows of its own. Where they are too many, several columns share a row."""
    cells = list({(n, repr(value)): (n, value) for n, value in cells}.values())
    if len(cells) <= most:
        return [{n: value} for n, value in cells] * min(most // (len(cells) or 1), _MOST_REPEATS)
    changes: list[Change] = [{} for _ in range(most)]
    row = 0
    for index, own in itertools.groupby(sorted(cells, key=lambda cell: cell[0]), lambda c: c[0]):
        values = [value for _, value in own][:most]
        for place in rng.permutation(len(values)):
            changes[(row := row + 1) % most][index] = values[place]
    return [change for change in changes if change]


def _together(
    context: ProbeContext, code: CodeValues, singles: Sequence[Cell], rng: np.random.Generator
) -> list[Change]:
    """Combine the cells that the code names one after the other, as in `a == 3 and b > 5`."""
    cells = [(n, own) for n, value in code.cells[:200] if (own := _around(context, n, value))]
    changes: list[Change] = []
    for size, span in ((2, 4), (3, 3)):
        for start, first in enumerate(cells):
            for rest in itertools.combinations(cells[start + 1 : start + span], size - 1):
                indices, values = zip(first, *rest, strict=True)
                if len(set(indices)) == size:
                    every = itertools.product(*values)
                    changes += [dict(zip(indices, own, strict=True)) for own in every]
    changes = [changes[n] for n in sampled(rng, len(changes), 2 * _FOR_PAIRS)]
    # Without names, as in an array, chance must combine them.
    usable = [(n, v) for n, v in singles if v == v and (n in code.named or not code.named)]
    if len({index for index, _ in usable}) > 1:
        draws = rng.integers(len(usable), size=(_FOR_PAIRS, 3))
        changes += [dict(usable[n] for n in row) for row in draws]
    return changes


def _between_columns(
    context: ProbeContext, code: CodeValues, rng: np.random.Generator
) -> list[Change]:
    """Make two columns equal, or give their sum, difference, product or ratio a constant."""
    numeric = context.indices("fiu")
    named = [index for index in code.named if index in numeric] or numeric
    pairs = list(itertools.islice(itertools.combinations(named, 2), 10 * _FOR_PAIRS))
    changes = [dict.fromkeys(pair, 1.0) for pair in (*itertools.pairwise(named), *pairs)]
    for first, second, value in code.pairs:
        for one, other in ((value, 1.0), (value, 0.0), (1.0, value), (0.0, value)):
            change = {first: one, second: other}
            if all(_on(context, *cell) is not None for cell in change.items()):
                changes.append(change)
    changes *= _MOST_REPEATS
    return [changes[n] for n in sampled(rng, len(changes), _FOR_PAIRS)]
