"""Decides, for each key of a model of dictionaries, what a gap in the file's input stands for.

To a model, an absent key, NaN and the empty string can be three values. The file has one gap.
"""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from onnx_parity.convert.frame import Conversion
from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.errors import RefusedError, RowsRefusedError, asking_a_model
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosting.ensemble import dense
from onnx_parity.frameworks.boosting.libraries import Boosted, ensemble_of
from onnx_parity.frameworks.sklearn.dictionaries import known_keys
from onnx_parity.frameworks.sklearn.parts import has_own_code, parts, parts_of_type, sklearn_classes
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import DOUBLE, TEXT, Value
from onnx_parity.inputs.columns import BLANKS, EMPTY, blank_name
from onnx_parity.inputs.records import ABSENT, Records, is_gap
from onnx_parity.inputs.structure import rows_of

MOST_OPTIONAL = 6  # keys that users' code may find absent. Each set of them is a path through it.
_TRIAL_ROWS, _KEYS_ASKED = 50, 3


class KeyGaps:
    def __init__(self, source: Framework, rows: Records, conversion: Conversion) -> None:
        self._source, self._rows, self._conversion = source, rows, conversion
        every = list(parts(source.model))
        self._vectorizers = [p for p in every if isinstance(p.estimator, DictVectorizer)]
        self._known = [known_keys(part.estimator, rows) for part in self._vectorizers]
        self._expects_nan = any("_BaseImputer" in sklearn_classes(p.estimator) for p in every)
        self._expects_nan |= any(
            ensemble_of(b).saw_nan for b in parts_of_type(source.model, Boosted)
        )
        self._asked, self._has_told = 0, False
        self._values = rows.gap_values()
        self._has_gaps = any(map(rows.gaps, rows.fields))

    def inputs(self, blocks: list[Value]) -> list[Value]:
        """Return the file's inputs, each with the kind of gap that it has."""
        found = list(map(self._with_gap, self._rows.fields, blocks))
        if has_own_code(self._source.model):
            keys = zip(self._rows.fields, found, strict=True)
            self._choose_optional([key for key, block in keys if block.blanks == (ABSENT,)])
        return found

    def _with_gap(self, key: Any, block: Value) -> Value:
        given, warnings = self._rows.gaps(key), self._conversion.warnings
        values = [row[key] for row in self._rows if not is_gap(row.get(key))]
        self._conversion.key_types[key] = TEXT if block.dtype == TEXT else np.array(values).dtype
        usual = str(blank_name(self._values[key])) if key in self._values else ABSENT
        kinds = set(given or [usual])
        first, *others = self._distinct(key, {*kinds, *self._learnt(key, block, kinds)})
        if others:
            reason = f"the model tells {first} from {others[0]} in {key}"
            if given:
                fix = "Give that key one kind of gap, in training and in these rows, and fit again."
                raise RefusedError(f"The file has one kind of gap, but {reason}.", fix)
            warnings.add(f"The file stops on a gap, since {reason}.")
            is_missing = block.equals("") if block.dtype == TEXT else block.cast(DOUBLE).is_nan()
            block = stopping(block, is_missing, reason)
        elif first != ABSENT and len(self._distinct(key, {first, ABSENT})) > 1:
            self._conversion.gaps[str(key)] = "null"
            warnings.add(
                f"A gap in {key} stands for {first}, as in your rows. The model answers "
                f"otherwise where that key is absent{'' if block.dtype == TEXT else ': feed 0'}."
            )
        elif first == ABSENT and block.dtype != TEXT and self._tells_nan(key):
            self._conversion.gaps[str(key)] = "absent"
            if not self._has_gaps:
                warnings.add(
                    "A NaN in the file stands for an absent key. The model answers a key with NaN "
                    "otherwise: if your dictionaries can hold that, export with rows that do."
                )
        return replace(block, blanks=(first,))

    def _tells_nan(self, key: Any) -> bool:
        """What holds for one of the first keys is taken to hold for the rest."""
        self._asked += 1
        if self._asked <= _KEYS_ASKED and not self._has_told:
            self._has_told = len(self._distinct(key, {"NaN", ABSENT})) > 1
        return self._has_told

    def _learnt(self, key: Any, block: Value, kinds: Collection[str]) -> Iterator[str]:
        """Yield the kinds of gap that training has met."""
        has_nan = block.dtype != TEXT and self._expects_nan and not self._has_gaps
        for part, known in zip(self._vectorizers, self._known, strict=True):
            yield from [EMPTY] if "" in known.get(key, ()) else []
            has_nan |= block.dtype == TEXT and key in part.estimator.vocabulary_
        yield from ["NaN"] if has_nan and "None" not in kinds else []

    def _trial(self, key: Any, kind: str) -> Records:
        gap = {} if kind == ABSENT else {key: BLANKS[kind]}
        some = self._rows[:_TRIAL_ROWS]
        return Records(
            [{k: v for k, v in row.items() if k != key} | gap for row in some], self._rows.fields
        )

    def _distinct(self, key: Any, kinds: set[str]) -> list[str]:
        """Return one of `kinds` for each way in which the model takes them.

        The features count too, since the rows at hand may miss a split that tells them apart.
        """
        ordered = [kind for kind in (ABSENT, *BLANKS) if kind in kinds]
        ways: dict[Any, str] = {}
        for kind in ordered if len(ordered) > 1 else ():
            if (answer := answer_as_bytes(self._source, self._trial(key, kind))) is not None:
                ways.setdefault((answer, *self._features(key, kind)), kind)
        return list(ways.values()) or ordered[:1]

    def _features(self, key: Any, kind: str) -> Iterator[bytes]:
        for part in self._vectorizers:
            with contextlib.suppress(RowsRefusedError), asking_a_model():
                found = part.estimator.transform(rows_of(part.view(self._trial(key, kind))))
                absent = np.nan if self._source.absent_is_missing else 0
                yield (dense(found, absent) if part.estimator.sparse else found).tobytes()

    def _choose_optional(self, keys: list[Any]) -> None:
        """All keys that the code can do without may be absent, or else those that the rows lack."""
        optional = [key for key in keys if ABSENT in self._rows.gaps(key)]
        for key in (key for key in keys if key not in optional):
            if len(optional) <= MOST_OPTIONAL and answer_as_bytes(
                self._source, self._trial(key, ABSENT)
            ):
                optional.append(key)
        lacking = [key for key in optional if ABSENT in self._rows.gaps(key)]
        self._conversion.optional_keys.update(
            optional if len(optional) <= MOST_OPTIONAL else lacking
        )
