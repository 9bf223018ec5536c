"""Makes up a word for each column of a step that hashes, since it has no vocabulary."""

import functools
import string
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction import FeatureHasher

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.frameworks.sklearn.dictionaries import listed_rows, values_of_keys
from onnx_parity.frameworks.sklearn.parts import Part
from onnx_parity.inputs.records import keys_in
from onnx_parity.inputs.structure import Categories, rows_of, then

_MOST_WHOLE = 2**16  # of more columns, only those count that a later step has learnt from
_TRIES = 16  # for each column, on average
_AT_A_TIME = 500_000
_WORD = 6  # letters
_LETTERS = np.array(list(map(ord, string.ascii_lowercase)), np.uint32)
_IDEOGRAPHS = np.arange(0x4E00, 0x9FA0, dtype=np.uint32)  # for terms that have few characters


class MadeUpTerms(Collection[str]):
    """The terms for a `HashingVectorizer`. Finding them takes seconds, so that waits for a use."""

    def __init__(self, vectorizer: Any, every: Sequence[Part]) -> None:
        """`every` has all parts of the model."""
        self._vectorizer, self._every = vectorizer, every

    @functools.cached_property
    def _terms(self) -> dict[str, None]:
        own = self._vectorizer
        shortest, longest = (1, 1) if callable(own.analyzer) else own.ngram_range
        shape = " ".join(["." * _WORD] * shortest)
        if own.analyzer in ("char", "char_wb"):
            shape = "." * max(shortest, min(longest, _WORD))
        return dict.fromkeys(_words(own.n_features, "", shape, _columns(own, self._every)))

    def __contains__(self, term: object) -> bool:
        return term in self._terms

    def __iter__(self) -> Iterator[str]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)


def categories_of(part: Part, every: Sequence[Part], rows: Any) -> list[Categories]:
    """Return texts for the first key or column of text that a `FeatureHasher` gets."""
    hasher = part.estimator
    prefix, view = "", then(part.view, _first_texts)
    if hasher.input_type == "dict":
        keys = keys_in(listed_rows(rows_of(part.view(rows))))
        if (key := next((key for key, is_text in keys.items() if is_text), None)) is None:
            return []
        prefix, view = f"{key}=", then(part.view, functools.partial(values_of_keys, [key]))
    words = _words(hasher.n_features, prefix, "." * _WORD, _columns(hasher, every))
    return [Categories(view, [words])] if hasher.input_type != "pair" else []


def _first_texts(rows: Any) -> Array:
    return np.array([[next(iter(row), np.nan)] for row in rows], object)


def _columns(hasher: Any, every: Sequence[Part]) -> bytes:
    """Mark the columns that need a word."""
    width, names = hasher.n_features, ("coef_", "feature_count_", "components_", "scores_")
    states = [vars(part.estimator) for part in every]
    spans = [span for own in states for span in own.get("output_indices_", {}).values()]
    starts = {span.start for span in spans if span.stop - span.start == width}
    used = []
    for table in (own[name] for own in states for name in names if name in own):
        count = np.shape(table)[-1] if np.ndim(table) else 0
        # Other columns may stand beside its own.
        for start in range(0, count, width) if count % width == 0 else starts:
            if start + width <= count:
                own = np.atleast_2d(as_array(table))[:, start : start + width]
                used.append(np.nan_to_num(own).any(axis=0))
    is_whole = width <= _MOST_WHOLE or not used
    return bytes((np.ones(width, bool) if is_whole else np.any(used, axis=0)).tobytes())


@functools.lru_cache(maxsize=4)
def _words(width: int, prefix: str, shape: str, columns: bytes) -> list[str]:
    """Draw words until each column has one. `shape` has a dot for each letter."""
    hasher, rng = FeatureHasher(width, input_type="string"), np.random.default_rng(0)
    letters = _LETTERS if len(_LETTERS) ** shape.count(".") > _TRIES * width else _IDEOGRAPHS
    is_open, found = np.frombuffer(columns, bool).copy(), list[str]()
    count, pattern = min(_AT_A_TIME, 4 * width), np.array([prefix + shape]).view(np.uint32)
    places = len(prefix) + np.flatnonzero(np.array(list(shape)) == ".")
    for _ in range(_TRIES * width // count + 1):
        drawn = np.tile(pattern, (count, 1))
        drawn[:, places] = rng.choice(letters, (count, len(places)))
        words = drawn.view(f"U{len(pattern)}").tolist()
        reached, firsts = np.unique(hasher.transform(words).indices, return_index=True)
        found += [words[n][0][len(prefix) :] for n in firsts[is_open[reached]]]
        is_open[reached] = False
        if not is_open.any():
            break
    return found
