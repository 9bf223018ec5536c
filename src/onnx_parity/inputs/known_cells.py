"""Tells which cells of some rows reach a model as categories that it knows."""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.inputs.columns import blank_name, blanks_in
from onnx_parity.inputs.structure import Categories, Structure, View, rows_of


@dataclass
class KnownCells:
    count: int = 0
    texts: int = 0  # known or not, where all categories are text
    gaps: int = 0  # of the kind that is a category
    unknown: set[Any] = field(default_factory=set)

    def add(self, cells: Array, is_known: Any) -> None:
        self.count += int(np.sum(is_known))
        self.unknown.update(cells[~np.array(is_known, bool)].tolist())


def _encoders(structure: Structure, rows: Any) -> list[Categories]:
    encoders = list(structure.categories)
    for categories_in in structure.categories_by_rows:
        with contextlib.suppress(RowsRefusedError), asking_a_model():
            encoders += categories_in(copy.deepcopy(rows))
    return encoders


def known_among(structure: Structure, rows: Any, names: list[str]) -> list[str]:
    """Return those of some texts that are a category of any feature."""
    features = (own or () for encoder in _encoders(structure, rows) for own in encoder.by_feature)
    known = {name for own in features for name in own if isinstance(name, str)}
    for model in structure.hashed_categories:
        hashes = np.concatenate(list(model.hashes.values()))
        known.update(np.array(names)[np.isin(model.hashes_of(names), hashes)].tolist())
    return [name for name in names if name in known]


def known_cells(structure: Structure, rows: Any) -> KnownCells:
    found = KnownCells()
    for encoder in _encoders(structure, rows):
        for cells, values in zip(_features(encoder.view, rows), encoder.by_feature, strict=False):
            if known := {own for own in values or () if not pd.isna(own)}:
                found.add(cells, [not pd.isna(own) and own in known for own in cells])
                blanks = blanks_in(values or ())
                found.gaps += sum(blank_name(own) in blanks for own in cells if pd.isna(own))
                if all(isinstance(own, str) for own in known):
                    found.texts += sum(isinstance(own, str) for own in cells)
    for model in structure.hashed_categories:
        for feature, cells in enumerate(_features(model.view, rows)):
            if len(hashes := model.hashes.get(feature, ())):
                is_known = np.zeros(len(cells), bool)
                with contextlib.suppress(RowsRefusedError):
                    is_known = np.isin(model.hashes_of(cells), hashes)
                found.add(cells, is_known)
    return found


def _features(view: View, rows: Any) -> Iterator[Array]:
    with contextlib.suppress(RowsRefusedError), asking_a_model():
        seen = rows_of(view(copy.deepcopy(rows)))
        cells = seen.to_numpy(object) if hasattr(seen, "iloc") else as_array(seen).astype(object)
        yield from cells.reshape(len(cells), -1).T
