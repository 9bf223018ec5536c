"""What a model of dictionaries knows of their keys."""

import copy
import functools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction import DictVectorizer, FeatureHasher

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError, UsageError
from onnx_parity.frameworks.sklearn.parts import Part, parts, parts_of_type, same_rows
from onnx_parity.inputs.readers.layout import Column
from onnx_parity.inputs.records import Records, is_gap, keys_in
from onnx_parity.inputs.structure import Categories, rows_of, then

_TRIAL = "a trial value"


def takes_dictionaries(model: Any) -> bool:
    """Tell whether a step of a library is the first to read them."""
    return any(
        isinstance(part.estimator, DictVectorizer)
        or (isinstance(part.estimator, FeatureHasher) and part.estimator.input_type == "dict")
        for part in parts(model)
        if part.view is same_rows
    )


def takes_term_lists(model: Any) -> bool:
    firsts = (part.estimator for part in parts(model) if part.view is same_rows)
    return any(isinstance(own, FeatureHasher) and own.input_type == "string" for own in firsts)


def known_keys(vectorizer: Any, rows: Any = ()) -> dict[Any, dict[str, int]]:
    """Return for each key the feature of each of its texts. A key of numbers has none.

    A feature such as `a=b=c` can come from several keys. Those of the rows count first.
    """
    given = rows.fields if isinstance(rows, Records) else keys_in(rows)
    mark, texts = vectorizer.separator, {str(key): key for key, own in given.items() if own}
    found: dict[Any, dict[str, int]] = {}
    for name, feature in vectorizer.vocabulary_.items():
        pieces = name.split(mark) if isinstance(name, str) and mark else [name]
        starts = (mark.join(pieces[:end]) for end in range(len(pieces) - 1, 0, -1))
        start = next((own for own in starts if own in texts), None)
        if start is None and (len(pieces) == 1 or name in given):
            found.setdefault(name, {})
        else:
            start = pieces[0] if start is None else start
            found.setdefault(texts.get(start, start), {})[name[len(start + mark) :]] = feature
    return found


def as_records(model: Any, rows: Any) -> Records:
    """Return the rows with their own keys, and those that the model knows and they lack."""
    keys = dict(rows.fields) if isinstance(rows, Records) else keys_in(rows)
    for part in (own for own in parts(model) if isinstance(own.estimator, DictVectorizer)):
        known = known_keys(part.estimator, Records([], keys))
        arriving = _arriving(part, rows[0], known.keys() - keys.keys())
        for key in (key for key in known if key in keys or key in arriving):
            has_value = key in keys and not all(is_gap(row.get(key)) for row in rows)
            keys[key] = keys[key] if has_value else bool(known[key])
    return Records(rows, dict(sorted(keys.items(), key=lambda item: str(item[0]))))


def require_known_types(model: Any, rows: Any) -> None:
    """A `DictVectorizer` ignores a text under a key of numbers, and the reverse."""
    for part in (own for own in parts(model) if isinstance(own.estimator, DictVectorizer)):
        try:
            given = listed_rows(rows_of(part.view(copy.deepcopy(rows))))
        except RowsRefusedError:
            continue
        for key, texts in known_keys(part.estimator, given).items():
            are_texts = {
                isinstance(row[key], str)
                for row in given
                if np.isscalar(row.get(key)) and not is_gap(row[key]) and row[key] != ""
            }
            if are_texts == {not texts} and not (texts and key in part.estimator.vocabulary_):
                wanted, found = ("text", "numbers") if texts else ("numbers", "text")
                raise UsageError(
                    f"The rows have {found} under the key {key}, where the model knows only "
                    f"{wanted}. Give that key as {wanted}, as it was in training."
                )


def key_names(model: Any) -> tuple[str, ...]:
    """Return the keys that the model is known to read."""
    return tuple(str(k) for own in parts_of_type(model, DictVectorizer) for k in known_keys(own))


def key_columns(model: Any) -> list[Column]:
    """Say how to read a table for a model that `takes_dictionaries`."""
    if not (vectorizers := parts_of_type(model, DictVectorizer)):
        raise UsageError(
            "A FeatureHasher does not know its keys, nor which hold text. Give the rows as JSON "
            "Lines, with one object on each line."
        )
    known = {key: texts for own in vectorizers for key, texts in known_keys(own).items()}
    return [
        Column(str(key), "text", frozenset(texts), takes_nan=True) if texts else Column(str(key))
        for key, texts in known.items()
    ]


def from_table(model: Any, table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return a data file's rows, in which a gap is an absent key."""
    keys = {str(k): k for own in parts_of_type(model, DictVectorizer) for k in known_keys(own)}
    rows = table.rename(columns=keys).to_dict("records")
    return [{key: value for key, value in row.items() if not pd.isna(value)} for row in rows]


def _arriving(part: Part, row: Mapping[Any, Any], keys: Collection[Any]) -> set[Any]:
    """Return the keys that reach a part as they are. Users' code in front may make the others."""
    try:
        seen = part.view([{**copy.deepcopy(row), **dict.fromkeys(keys, _TRIAL)}])
    except RowsRefusedError:
        return set()
    given = listed_rows(rows_of(seen))
    return {key for own in given for key in keys if own.get(key) is _TRIAL}


def listed_rows(rows: Any) -> list[Any]:
    return [rows] if isinstance(rows, Mapping) else list(rows)


def values_of_keys(keys: Collection[Any], rows: Any) -> Array:
    """Return dictionaries as a table with a column for each of `keys`."""
    found = np.empty((len(listed := listed_rows(rows)), len(keys)), object)
    for cells, row in zip(found, listed, strict=True):
        for place, key in enumerate(keys):
            cells[place] = value if np.isscalar(value := row.get(key)) else np.nan
    return found


def categories_of(part: Part, rows: Any) -> list[Categories]:
    """Return the texts that a `DictVectorizer` knows under each key."""
    given = listed_rows(rows_of(part.view(rows)))
    known = {key: list(own) for key, own in known_keys(part.estimator, given).items() if own}
    view = then(part.view, functools.partial(values_of_keys, list(known)))
    return [Categories(view, list(known.values()))] if known else []
