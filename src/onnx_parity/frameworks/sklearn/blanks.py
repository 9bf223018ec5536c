"""Finds the kinds of missing text that a fitted model knows in each of its columns."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError
from onnx_parity.frameworks.code.contents import is_library_model
from onnx_parity.frameworks.sklearn.parts import parts
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.inputs.columns import BLANKS, blank_name, blanks_in
from onnx_parity.inputs.structure import View
from onnx_parity.inputs.table import Table, array_of

# A step's input, and the kinds that it knows in each feature.
_Reader = tuple[View, Sequence[set[str]]]


class KnownBlanks:
    """Puts a blank into one row of `table`, and looks where it arrives."""

    def __init__(self, estimator: Any, table: Table) -> None:
        self._estimator, self._table = estimator, table

    def learnt(self, index: int, names: Iterable[str]) -> set[str]:
        """Return those of `names` that an encoder of a column has as a category."""
        return {name for name in names if self._arrives(self._encoders, index, name)}

    def filled(self, index: int, names: Iterable[str]) -> set[str]:
        """Return those of `names` that an imputer of a column takes for missing."""
        return {name for name in names if self._arrives(self._imputers, index, name)}

    def takes_only_none(self, index: int) -> bool:
        """Tell whether the model knows None in a column, and has no category for NaN there."""
        if self.learnt(index, ["None"]):
            return not self.learnt(index, ["NaN"])
        return bool(self.filled(index, ["None"])) and not self.filled(index, ["NaN"])

    @functools.cached_property
    def _encoders(self) -> list[_Reader]:
        return [
            (encoder.view, [blanks_in(values or ()) for values in encoder.by_feature])
            for encoder in structure_of(self._estimator).categories
        ]

    @functools.cached_property
    def _imputers(self) -> list[_Reader]:
        found: list[_Reader] = []
        for part in (own for own in parts(self._estimator) if is_library_model(own.estimator)):
            marker = getattr(part.estimator, "missing_values", 0)
            if names := {"NaN", "None"} if marker is pd.NA else blanks_in([marker]):
                found.append((part.view, [names] * part.estimator.n_features_in_))
        return found

    def _arrives(self, readers: Sequence[_Reader], index: int, name: str) -> bool:
        for view, known in readers:
            if features := [n for n, names in enumerate(known) if name in names]:
                real = next((v for v in self._table.columns[index] if not blank_name(v)), "x")
                seen = self._seen(view, index, [BLANKS[name], real])
                if seen is not None and any(
                    blank_name(seen[0, n]) == name != blank_name(seen[1, n]) for n in features
                ):
                    return True
        return False

    def _seen(self, view: View, index: int, values: list[Any]) -> Array | None:
        rows = self._table.first_row_with(index, values)
        try:
            return array_of(view(rows)).reshape(len(values), -1)
        except RowsRefusedError:
            return None
