"""`Framework`: all that is particular to one training library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, caused_by
from onnx_parity.inputs.readers.layout import Column
from onnx_parity.inputs.structure import Structure

NOTHING = "none"  # a user's word for an output that stands for nothing


@dataclass(frozen=True)
class Role:
    """What one output of an export stands for."""

    method: str
    column: int | None = None  # it holds one class's column of the scores
    # Two classes have one margin d, exported as (-d, d); an SVC without `raw_scores` has (d, -d).
    opposed: bool = False
    indexed: bool = False  # it has each class's index in place of its label
    total: float = 0.0  # one-vs-one counts a vote into d, and has (1 - d, d)
    # Users' code may return several named parts, such as columns. The output is one of them.
    part: str | None = None
    parts: tuple[str, ...] = ()
    by_position: bool = False  # then its name is not shown, since a cell may have given it

    def describe(self) -> str:
        if len(self.parts) > 1 and self.by_position:
            return f"{self.method}'s column {self.parts.index(str(self.part)) + 1}"
        if len(self.parts) > 1:
            return f"{self.method}[{self.part!r}]"
        column = "" if self.column is None else f"[:, {self.column}]"
        as_indices = " as indices" if self.indexed and self.method == "predict" else ""
        return f"{self.method}{column}{as_indices}"


@dataclass(frozen=True)
class Binding:
    """The roles of all outputs of an export."""

    roles: dict[str, Role]
    unmatched: list[str]  # outputs that stand for nothing
    lacking: list[str]  # methods that no output stands for
    # What a valid export may leave out, in words. Each is a warning.
    warnings: list[str] = field(default_factory=list)
    advice: dict[str, str] = field(default_factory=dict)  # by output, for a check that it fails
    surplus: list[str] = field(default_factory=list)  # outputs that users' code does not return


@dataclass(frozen=True)
class Step:
    name: str
    source: "Framework"
    rows: Any  # its right input


@dataclass(frozen=True, eq=False)
class Framework(ABC):
    """Each kind of model has a subclass, and an instance wraps one fitted model."""

    model: Any

    mlflow_flavors: ClassVar[Mapping[str, str]]  # of each library whose models it takes

    @property
    @abstractmethod
    def library(self) -> str:
        """Its library's name in messages, and on the package index."""

    @property
    def name(self) -> str:
        """What reports call the model, if it has no file."""
        return type(self.model).__name__

    # Finding and loading a model

    @classmethod
    @abstractmethod
    def recognises(cls, model: Any) -> bool: ...

    @classmethod
    def of(cls, model: Any) -> "Framework":
        return cls(model)

    @classmethod
    @abstractmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        """Return the model in a file, or None if the file is not of this library."""

    @abstractmethod
    def require_fitted(self) -> None:
        """Raise a `UsageError` unless the model can answer."""

    def settings(self) -> Callable[[], AbstractContextManager[Any]]:
        """Return what gives another process the library's global settings of this one."""
        return nullcontext

    # Its inputs

    @property
    @abstractmethod
    def column_names(self) -> list[Any] | None: ...

    @abstractmethod
    def columns(self, exported: onnx.ModelProto | None = None) -> list[Column]:
        """Say how to read a data file for it. Code that does not say what it takes has none."""

    @abstractmethod
    def as_rows(self, wanted: Sequence[Column], batch: Sequence[Array]) -> Any:
        """Put a batch of columns into the container that the model takes."""

    @property
    def takes_dictionaries(self) -> bool:
        """Whether it is known to take a dictionary for each row."""
        return False

    @property
    def replaces_spaces(self) -> bool:
        """Whether it keeps the names of its columns with underscores for spaces."""
        return False

    @property
    def absent_is_missing(self) -> bool:
        """Whether an entry that a sparse matrix leaves out is a missing value to it."""
        return False

    @property
    def category_codes(self) -> Mapping[int, Sequence[Any]]:
        """For each column that a stock export takes as codes, the value of each code."""
        return {}

    # Its outputs

    @abstractmethod
    def call(self, method: str, rows: Any) -> Any: ...

    def refusal(self, error: Exception) -> UsageError:
        """Report what a call on the user's own rows raised."""
        return caused_by(error, "The estimator itself refuses the rows")

    @property
    def ends_in_code(self) -> bool:
        """Whether users' code may make its answers, which can then hold gaps in text, or dates."""
        return False

    @property
    def variance_noise(self) -> float:
        """The rounding error in the square of its deviation, where that is a difference."""
        return 0.0

    def predict_of(self, class_name: str) -> str:
        """Say what `predict` stands for, where MLflow loads the model's file into that class."""
        return "predict"

    @abstractmethod
    def main_roles(self, options: Mapping[str, Any]) -> list[Role]:
        """Return the outputs that the converter writes under these options, in order."""

    @abstractmethod
    def bind(self, exported: onnx.ModelProto, options: Mapping[str, Any]) -> Binding:
        """Return the roles in a file that the converter made with these options."""

    def bind_result(
        self, answer: Callable[[], Any], exported: onnx.ModelProto, stated: Mapping[str, str]
    ) -> Binding | None:
        """Return the roles in any file, if users' code makes the result and so names its parts.

        `answer` gives the result for some rows. `stated` is what the user says of some outputs.
        """
        return None

    @property
    @abstractmethod
    def is_classifier(self) -> bool: ...

    @property
    @abstractmethod
    def classes(self) -> list[Any] | None:
        """The label of each column of scores, where there is one label per row."""

    def tie_breaks(self, within: float) -> Iterator["Framework"]:
        """Yield copies that choose otherwise among neighbours that are equally near.

        Distances that differ by the share `within` count as equal too.
        """
        return iter(())

    def tied_rows(self, rows: Any) -> list[int]:
        """Return the rows that have several equally right answers."""
        return []

    # Its parts

    @abstractmethod
    def structure(self) -> Structure:
        """Return its trees, categories and words, from which every probe is made."""

    def steps(self, rows: Any) -> Iterator[Step]:
        """Yield the steps or branches that it consists of."""
        return iter(())

    @property
    def is_chain(self) -> bool:
        """Whether each of its steps feeds the next."""
        return False

    def similar_cases(self, traits: Sequence[str]) -> Iterable[str]:
        """Return the ids that the catalogue would give to its parts, the most specific first."""
        return ()
