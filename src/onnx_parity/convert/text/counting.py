"""Counts the terms of a vocabulary in rows of tokens, as a dense or as a sparse matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.text.streams import (
    appended,
    between,
    chosen,
    numbered,
    shifted,
    size,
    taken,
)
from onnx_parity.graph.metadata import TERMS_NODE
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.values import FLOAT, INT, TEXT, Value, joined

_END = np.iinfo(INT).max
_WIDEST_DENSE = 4096  # up to which the few nodes of the dense form are faster


class Term(NamedTuple):
    length: int
    column: int
    tokens: list[str]


def dense_counts(tokens: Value, terms: Sequence[Term], width: int) -> Value:
    """The terms are sorted."""
    if all(term.column < width - 1 for term in terms):
        terms = [Term(1, width - 1, [""]), *terms]  # no token is empty, but this gives the width
    sizes = np.array([term.length for term in terms])
    return tokens.op(
        "TfIdfVectorizer",
        dtype=FLOAT,
        width=width,
        mode="TF",
        max_skip_count=0,
        min_gram_length=int(sizes[0]),
        max_gram_length=int(sizes[-1]),
        ngram_counts=np.array([sizes[sizes < size].sum() for size in range(1, sizes[-1] + 1)]),
        ngram_indexes=np.array([term.column for term in terms]),
        pool_strings=np.array([token for term in terms for token in term.tokens], TEXT),
    )


def sparse_counts(tokens: Value, terms: Sequence[Term], width: int) -> Entries | None:
    """Return None if the dense form is faster, or if a term's number would not fit into int64.

    The tokens are numbered from 1, and one more number stands for all others. A term's number has
    those of its tokens as its digits. inputs/graph_terms.py reads the terms back from that.
    """
    if len(terms) <= _WIDEST_DENSE:
        return None
    words = sorted({token for term in terms for token in term.tokens})
    digits, base = {word: n for n, word in enumerate(words, 1)}, len(words) + 2
    lengths = sorted({term.length for term in terms})
    if base ** lengths[-1] > _END:
        return None
    singles = mapped(tokens, words, np.arange(1, base - 1), base - 1)
    runs = [singles]
    for more in range(1, lengths[-1]):
        runs.append(between(runs[-1], 0, -1, axis=1) * base + between(singles, more, _END, axis=1))
    numbers = [
        sum(digits[token] * base**n for n, token in enumerate(reversed(term.tokens)))
        for term in terms
    ]
    columns = joined([runs[length - 1] for length in lengths]).op(
        "ai.onnx.ml.LabelEncoder",
        name=TERMS_NODE,
        keys_int64s=np.array(numbers),
        values_int64s=np.array([term.column for term in terms]),
        default_int64=-1,
    )
    return _counted(columns, width)


def _counted(columns: Value, width: int) -> Entries:
    """Sort the cells that are hit, and count each run of equal ones. A column of -1 is none."""
    starts = (numbered(columns) * width).reshaped(-1, 1)
    cells = appended(chosen(columns + starts, columns.reshaped(-1) >= 0), _END)
    cells, _ = cells.top(size(cells), largest=False)
    is_last = between(cells, 0, -1) < between(cells, 1, _END)
    ends = chosen(numbered(is_last), is_last)
    counts = (ends - shifted(ends, -1)).cast(FLOAT)
    return Entries.at(taken(cells, ends), counts, size(columns), width)
