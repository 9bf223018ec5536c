"""`Library`: how to load, ask and read the models of one boosting library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.plugins import extra
from onnx_parity.frameworks.boosting.ensemble import Ensemble
from onnx_parity.frameworks.other_releases import OtherRelease

_HEAD_BYTES = 256
POSITIVE_CLASS = "predict_proba[:, 1]"  # what a native booster of two classes predicts


@dataclass(frozen=True)
class Facts:
    width: int
    names: Sequence[str] | None
    classes: Any = None  # None for a regressor or a ranker


@dataclass(frozen=True)
class Pickled:
    """Where a pickle holds a library's model."""

    marker: bytes  # which every such pickle has
    class_name: str
    keys: Sequence[str]  # of its state, under which it may be


class Library(ABC):
    name: ClassVar[str]  # also that of its module, its extra and its flavour in MLflow
    replaces_spaces: ClassVar[bool] = False  # with underscores, in the names of its columns
    pickled: ClassVar[Pickled]

    @abstractmethod
    def is_own_file(self, head: bytes) -> bool: ...

    @abstractmethod
    def other_release(self, saved: bytes, running: str) -> OtherRelease | None:
        """Say why the running release must not load a saved model, if so."""

    @abstractmethod
    def open(self, module: Any, path: Path) -> Any: ...

    @abstractmethod
    def facts(self, model: Any) -> Facts: ...

    @abstractmethod
    def answer(self, model: Any, method: str, rows: Any) -> Any:
        """Give `predict` or `predict_proba`, of a native booster too."""

    @abstractmethod
    def margins(self, model: Any, rows: Any) -> Any:
        """Give the sum of the trees, before the objective's link."""

    @abstractmethod
    def predict_of(self, model: Any, class_name: str) -> str:
        """Say what `predict` stands for, where MLflow loads the model's file into that class."""

    def columns_taken_as_codes(self, model: Any) -> Sequence[str]:
        """Name the columns that may have had the type `category`, whose values are not kept."""
        return ()

    @abstractmethod
    def ensemble(self, model: Any) -> Ensemble: ...

    def owns(self, path: Path) -> bool:
        with path.open("rb") as file:
            return self.is_own_file(file.read(_HEAD_BYTES))

    def load(self, path: Path, location: str, notes: list[str]) -> Any:
        module = extra(self.name)
        try:
            return self.open(module, path)
        except Exception as error:
            raise damaged(location, self.name, error) from error


def damaged(location: str, library: str, error: Exception) -> UsageError:
    return UsageError(
        f"{location} is cut short, or is no model that this {library} reads "
        f"({describe(error, 120)}). Save it again."
    )


def from_probabilities(found: Array, method: str) -> Array:
    """Answer for a native booster, which gives one probability of two classes, and no label."""
    found = np.stack([1 - found, found], axis=1) if found.ndim == 1 else found
    return found.argmax(axis=1) if method == "predict" else found
