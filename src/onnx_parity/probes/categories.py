"""Categories: those that the model knows, those that it does not, and the empty one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.oracles.table import Columns
from onnx_parity.probes.material import Material
from onnx_parity.probes.text import text_columns

_ROWS_EACH = 4


def _learnt(material: Material) -> Iterator[tuple[int, list[Any]]]:
    """Yield each column that reaches an encoder, with the categories that it learnt for it."""
    for part in material.parts:
        estimator = part.estimator
        lists: list[Any] = list(getattr(estimator, "categories_", []))
        if type(estimator).__name__ in ("LabelEncoder", "LabelBinarizer"):
            lists = [estimator.classes_]
        elif getattr(estimator, "is_categorical_", None) is not None:
            learnt = iter(estimator._preprocessor.named_transformers_["encoder"].categories_)
            lists = [next(learnt) if flag else None for flag in estimator.is_categorical_]
        if not lists or (seen := material.seen_by(part.view)) is None:
            continue
        for feature, categories in enumerate(lists):
            if (
                categories is not None
                and (index := material.source_of(seen[:, feature])) is not None
            ):
                yield (
                    index,
                    [
                        value
                        for value in categories.tolist()
                        if value is not None and value == value
                    ],
                )


def _categories(material: Material) -> dict[int, list[Any]]:
    """Any column of strings that is not text counts, even where no encoder was found for it."""
    found = {
        index: sorted({value for value in material.columns[index] if isinstance(value, str)})
        for index in material.indices("O")
        if index not in text_columns(material)
    }
    return found | dict(_learnt(material))


def known_categories(material: Material) -> Columns | None:
    changes = [{index: value} for index, values in _learnt(material) for value in values]
    return material.with_values(material.rng("known-categories"), changes * 2)


def unseen_categories(material: Material) -> Columns | None:
    changes = []
    for index, known in _categories(material).items():
        kind = material.columns[index].dtype.kind
        unseen: list[Any] = []
        if kind == "O":
            first = str(known[0]) if known else "x"
            unseen = ["never seen", "größe 大", first.swapcase(), f"{first} ", first[:-1] or "?"]
        elif known and kind != "b":
            unseen = [max(known) + 1, max(known) + 100, min(known) - 1]
            unseen += [float(np.median(known)) + 0.25] if kind == "f" else []
        changes += [{index: value} for value in unseen if value not in known]
    return material.with_values(material.rng("unseen-categories"), changes * _ROWS_EACH)


def empty_categories(material: Material) -> Columns | None:
    indices = [index for index in _categories(material) if index in material.indices("O")]
    changes = [{index: ""} for index in indices] + [dict.fromkeys(indices, "")] * bool(indices)
    return material.with_values(material.rng("empty-categories"), changes * _ROWS_EACH)
