"""Refuses a model of dictionaries whose keys cannot each be one input of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer, FeatureHasher

from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.sklearn.dictionaries import known_keys
from onnx_parity.frameworks.sklearn.parts import parts_of_type
from onnx_parity.inputs.records import Records, is_gap
from onnx_parity.inputs.structure import OwnCode

_MOST_KEYS = 5000
_ENOUGH_ROWS = 20  # among which a key that occurs once is a sign of more
_LEAST_SHARE = 0.25  # of all keys, that a row has on average
_TRIAL_ROWS, _TRIAL_VALUES = 50, (0.37, "a trial value")


def require_inputs_for_keys(source: Framework, rows: Records, code: OwnCode | None) -> list[str]:
    """Return warnings, or raise a `RefusedError`."""
    if not 0 < len(rows.fields) <= _MOST_KEYS:
        raise RefusedError(
            f"It has {len(rows.fields):,} keys, and a file has inputs for up to {_MOST_KEYS:,}.",
            "If the keys are words, give the texts to a CountVectorizer.",
        )
    _require_plain_values(rows)
    counts = Counter(key for row in rows for key in row)
    for vectorizer in parts_of_type(source.model, DictVectorizer):
        _require_clear_names(vectorizer, rows, counts)
    if parts_of_type(source.model, FeatureHasher):
        _require_no_rare_keys(rows, counts)
    elif code is None:
        return []
    if any(_read_keys(source, rows, ["a key that nothing names"])):
        return ["The file takes only the keys of your rows. The model would read any other too."]
    names = {own for own in (*code.literals, *code.values) if isinstance(own, str)} if code else ()
    for key in _read_keys(source, rows, sorted(set(names) - rows.fields.keys())):
        raise RefusedError(
            f"The code reads the key {key}, which no row has, and so the file has no input for it.",
            "Give rows of which some have it.",
        )
    return []


def _require_plain_values(rows: Records) -> None:
    for key, is_text in rows.fields.items():
        values, plain = (row.get(key) for row in rows), str if is_text else Real | np.bool_
        others = (own for own in values if not (isinstance(own, plain) or is_gap(own)))
        if (other := next(others, None)) is not None:
            is_number = isinstance(other, Real | np.bool_)
            what = "both text and numbers" if is_number else f"a {type(other).__name__}"
            raise RefusedError(
                f"The key {key} holds {what}, and an input of a file holds a text or a number.",
                "Give it one type in all rows. For a list, give each item a key of its own.",
            )


def _require_clear_names(vectorizer: Any, rows: Records, counts: Counter[Any]) -> None:
    """A feature `a=b` is a text of the key `a`, unless keys have the separator in them too."""
    mark = vectorizer.separator
    if mark == "=" and not any(mark in str(key) for key in counts):
        return
    for key, texts in known_keys(vectorizer, rows).items():
        if texts and key in rows.fields and not counts[key]:
            raise RefusedError(
                f"Its feature {key}{mark}{next(iter(texts))} may be a key, or a text of the key "
                f"{key}. No row has either.",
                "Give rows in which each key occurs, such as those of training.",
            )


def _require_no_rare_keys(rows: Records, counts: Counter[Any]) -> None:
    """A `FeatureHasher` takes any key, and a file only those that it has an input for."""
    has_single = len(rows) >= _ENOUGH_ROWS and 1 in counts.values()
    if has_single or counts.total() < len(rows) * len(counts) * _LEAST_SHARE:
        raise RefusedError(
            "Some of its keys are rare, so that other rows will bring new ones. A file has "
            "an input for each key, and could not take those.",
            "Give words to a HashingVectorizer, or lists of them to a FeatureHasher with "
            "input_type='string'. If the keys are fixed, give rows that have them all.",
        )


def _read_keys(source: Framework, rows: Records, keys: Sequence[str]) -> Iterator[str]:
    """Yield those of some further keys that change the model's answers."""
    some = rows[:_TRIAL_ROWS]
    trials = (
        [row | dict.fromkeys(keys, value) for row in map(dict, some)] for value in _TRIAL_VALUES
    )
    usual = answer_as_bytes(source, list(map(dict, some)))
    if keys and any(answer_as_bytes(source, trial) != usual for trial in trials):
        halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        yield from (
            (key for half in halves for key in _read_keys(source, rows, half)) if keys[1:] else keys
        )
