"""Decides, for each key of a model of dictionaries, what a gap in the file's input stands for.

To a model, an absent key, NaN and the empty string can be three values. The file has one gap.
"""

from collections import Counter
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer, FeatureHasher

from onnx_parity.convert.frame import Conversion
from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.sklearn.dictionaries import known_keys
from onnx_parity.frameworks.sklearn.parts import parts_of_type
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import TEXT, Value
from onnx_parity.inputs.columns import BLANKS, EMPTY
from onnx_parity.inputs.records import ABSENT, Records

MOST_KEYS = 5000
_TRIAL_ROWS = 200
_ENOUGH_ROWS = 20  # among which a key that occurs once is a sign of more
_LEAST_SHARE = 0.25  # of all keys, that a row has on average


def require_plain_values(rows: Records) -> None:
    """Each key becomes one input, of numbers or of text."""
    if not 0 < len(rows.fields) <= MOST_KEYS:
        raise RefusedError(
            f"It has {len(rows.fields):,} keys, and a file has inputs for up to {MOST_KEYS:,}.",
            "If the keys are words, give the texts to a CountVectorizer.",
        )
    for key, is_text in rows.fields.items():
        values = (row.get(key) for row in rows)
        plain = str if is_text else Real | np.bool_
        others = (v for v in values if not (isinstance(v, plain) or v is None or _is_nan(v)))
        if (other := next(others, None)) is not None:
            is_number = isinstance(other, Real | np.bool_)
            what = "both text and numbers" if is_number else f"a {type(other).__name__}"
            raise RefusedError(
                f"The key {key} holds {what}, and an input of a file holds a text or a number.",
                "Give it one type in all rows. For a list, give each item a key of its own.",
            )


def _require_closed_keys(model: Any, rows: Records, warnings: set[str]) -> None:
    """A `FeatureHasher` takes any key, and a file only those that it has an input for."""
    if not parts_of_type(model, FeatureHasher):
        return
    counts = Counter(key for row in rows for key in row)
    rare = sum(count == 1 for count in counts.values()) if len(rows) >= _ENOUGH_ROWS else 0
    if rare or counts.total() < len(rows) * len(counts) * _LEAST_SHARE:
        raise RefusedError(
            "Some of its keys are rare, so that other rows will bring new ones. A file has "
            "an input for each key, and could not take those.",
            "Give words to a HashingVectorizer, or lists of them to a FeatureHasher with "
            "input_type='string'. If the keys are fixed, give rows that have them all.",
        )
    warnings.add("The file takes only the keys of your rows. The model would hash any other too.")


def _is_nan(value: Any) -> bool:
    return isinstance(value, Real) and value != value


def with_gaps(
    source: Framework, rows: Records, blocks: list[Value], conversion: Conversion
) -> list[Value]:
    """Return the file's inputs, each with the kind of gap that it has."""
    _require_closed_keys(source.model, rows, conversion.warnings)
    vectorizers = parts_of_type(source.model, DictVectorizer)
    learnt = [(own.vocabulary_, known_keys(own, rows)) for own in vectorizers]
    found, warnings = [], conversion.warnings
    for key, block in zip(rows.fields, blocks, strict=True):
        given = rows.gaps(key)
        conversion.optional_keys |= {key} if ABSENT in given else set()
        values = [row[key] for row in rows if row.get(key) is not None and not _is_nan(row[key])]
        conversion.key_types[key] = TEXT if block.dtype == TEXT else np.array(values).dtype
        kinds = set(given or [ABSENT])
        for vocabulary, known in learnt if block.dtype == TEXT else ():
            kinds |= {EMPTY} if "" in known.get(key, ()) else set()
            kinds |= {"NaN"} if key in vocabulary and "None" not in kinds else set()
        first, *others = _distinct(source, rows, key, kinds)
        if others:
            reason = f"the model tells {first} from {others[0]} in {key}"
            if given:
                fix = "Give that key one kind of gap, in training and in these rows, and fit again."
                raise RefusedError(f"The file has one kind of gap, but {reason}.", fix)
            warnings.add(f"The file stops on the empty string, since {reason}.")
            block = stopping(block, block.equals(""), reason)
        elif first != ABSENT and len(_distinct(source, rows, key, {first, ABSENT})) > 1:
            warnings.add(
                f"A gap in {key} stands for {first}, as in your rows. The model answers "
                f"otherwise where that key is absent{'' if block.dtype == TEXT else ': feed 0'}."
            )
        found.append(replace(block, blanks=(first,)))
    return found


def _distinct(source: Framework, rows: Records, key: Any, kinds: set[str]) -> list[str]:
    """Return one of `kinds` for each answer that the model gives to them."""
    ordered = [kind for kind in (ABSENT, *BLANKS) if kind in kinds]
    answers: dict[bytes | None, str] = {}
    for kind in ordered if len(ordered) > 1 else ():
        gap = {} if kind == ABSENT else {key: BLANKS[kind]}
        trial = [{k: v for k, v in row.items() if k != key} | gap for row in rows[:_TRIAL_ROWS]]
        answers.setdefault(answer_as_bytes(source, Records(trial, rows.fields)), kind)
    return [kind for answer, kind in answers.items() if answer is not None] or ordered[:1]
