"""Odd ways to write a number, for users' code that takes text that holds numbers."""

import re
from collections import Counter

from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.code_values import code_values
from onnx_parity.inputs.probes.context import ProbeContext, sampled
from onnx_parity.inputs.probes.dates import date_format

_NUMBER = re.compile(r"(\D{0,12}?)[-+]?\.?\d[\d,.]*(?:[eE][-+]?\d+)?(\D{0,12})")  # as in "$1,200"
_MOSTLY = 0.5  # of a column's texts
_MOST_ROWS, _ROWS_EACH, _MOST_CONSTANTS = 2000, 3, 20
# Those that parsers take come first, and then those that they refuse, in ever longer runs.
_WAYS = (
    *("0", "7", "12", "007", "-3", "+3", "-0", " 12", "12 ", " 12 ", "\t12", "12\n"),
    *("1.5", "-1.5", "2.50", "5.", ".5", "-.5", "00.10", "0.1234567890123456789", "123456.789"),
    *("1e3", "1E3", "1e-3", "-1.5e+2", "1.e2", "16777217", "nan", "NaN", "-nan", "inf", "-inf"),
    *("Infinity", "1_000", "\N{ARABIC-INDIC DIGIT THREE}", "\N{FULLWIDTH DIGIT ONE}2"),
    *("\N{NO-BREAK SPACE}12", "1,5", "1,000", "1,000.50", "1.000,50", "1 000", "12abc", "abc12"),
    *("$12", "12%", "(12)", "1.2.3", "1e", "e3", "0x1A", "1f", "--3", "- 3", "3-", "1/2", "½"),
    *("\N{MINUS SIGN}3", "-", ".", " ", "NA", "N/A", "None", "null", "True"),
)


@probe("numbers-in-text")
def numbers_in_text(context: ProbeContext) -> Columns | None:
    if context.structure.own_code is None:
        return None
    frames = {n: own for n in context.indices("O") if (own := _around_numbers(context, n))}
    if not frames:
        return None
    code, rng = code_values(context), context.rng("numbers-in-text")
    written = code.numbers[: code.written][:_MOST_CONSTANTS]
    ways = [*(f"{n + step:.15g}" for n in written for step in (-1, 0, 1) if abs(n) < 1e9), *_WAYS]
    changes = [
        {index: f"{before}{way}{after}"}
        for index, own in frames.items()
        for before, after in own
        for way in dict.fromkeys(ways)
        for _ in range(_ROWS_EACH)
    ]
    return context.changed_rows(rng, [changes[n] for n in sampled(rng, len(changes), _MOST_ROWS)])


def _around_numbers(context: ProbeContext, index: int) -> list[tuple[str, str]]:
    """Return what most often stands before and after a column's numbers, and nothing at all."""
    texts = [cell for cell in context.columns[index] if isinstance(cell, str) and cell.strip()]
    found = Counter((own[1], own[2]) for own in map(_NUMBER.fullmatch, texts) if own)
    if found.total() <= _MOSTLY * len(texts) or date_format(context, index):
        return []
    return list(dict.fromkeys([found.most_common(1)[0][0], ("", "")]))
