"""The `Framework` of users' own code: a function, an object that predicts, or a `PythonModel`."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, caused_by
from onnx_parity.frameworks.base import Binding, Framework, Role
from onnx_parity.frameworks.code.binding import bind_parts
from onnx_parity.frameworks.code.lines import file_of
from onnx_parity.frameworks.code.outputs import VARIABLE, named_results
from onnx_parity.frameworks.code.ownership import is_users_module
from onnx_parity.frameworks.code.python_models import is_python_model, served_python_model
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.inputs.readers.layout import Column
from onnx_parity.inputs.structure import Structure

_METHOD = "predict"  # what the one answer of any code is called in reports and in tolerances
_METHODS = ("predict", "transform")
_FLOATS = {"double": np.float64, "float": np.float32}  # by their names in an MLflow signature
_NO_CONTEXT = (
    "A PythonModel gets no context here. If it reads artifacts, give its MLflow URI or folder, "
    "or in Python what mlflow.pyfunc.load_model returns."
)


class Code(Framework):
    model: Served

    mlflow_flavors: ClassVar[Mapping[str, str]] = {}

    @property
    def library(self) -> str:
        return "Python"

    @property
    def name(self) -> str:
        return self.model.name

    @classmethod
    def recognises(cls, model: Any) -> bool:
        if isinstance(model, type | pd.DataFrame | pd.Series) or inspect.ismodule(model):
            return False
        if is_python_model(model):
            return True
        if any(callable(getattr(model, method, None)) for method in _METHODS):
            return not hasattr(model, "fit")
        return callable(model)

    @classmethod
    def of(cls, model: Any) -> "Code":
        if isinstance(model, Served):
            return cls(model)
        if is_python_model(model):
            return cls(served_python_model(model))
        methods = (getattr(model, method, None) for method in _METHODS)
        return cls(Served(next(filter(callable, methods), model), _name_of(model)))

    @classmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        return None  # it has no format of its own, and scikit-learn loads any pickle

    def require_fitted(self) -> None:
        served = self.model
        try:
            signature = inspect.signature(served.function, follow_wrapped=False)
        except ValueError:  # a built-in function need not have one
            return
        try:
            signature.bind(*served.before, None, **served.keywords)
        except TypeError as error:
            raise UsageError(
                f"{served.name} cannot be called with the rows alone ({error}). Give a function "
                "of one argument, such as a lambda or a functools.partial of it."
            ) from None

    def settings(self) -> Callable[[], AbstractContextManager[Any]]:
        return Sklearn(None).settings()  # for the estimators that it calls

    @property
    def column_names(self) -> list[Any] | None:
        return list(self.model.columns) or None

    def columns(self, exported: onnx.ModelProto | None = None) -> list[Column]:
        return [_column(name, kind) for name, kind in self.model.columns.items()]

    def as_rows(self, wanted: Sequence[Column], batch: Sequence[Array]) -> Any:
        rows = pd.DataFrame({column.name: own for column, own in zip(wanted, batch, strict=True)})
        kinds = self.model.columns.items()
        return rows.astype({name: _FLOATS[kind] for name, kind in kinds if kind in _FLOATS})

    def call(self, method: str, rows: Any) -> Any:
        if method != _METHOD:
            raise AttributeError(f"{self.name} has no method {method}")
        return self.model(rows)

    def refusal(self, error: Exception) -> UsageError:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if is_users_module(frame.f_globals.get("__name__")):
                place = f" ({Path(file_of(frame.f_code, frame.f_globals)).name}, line {line})"
        lacks_context = self.model.before == (None,) and isinstance(error, AttributeError)
        fix = _NO_CONTEXT if lacks_context else ""
        return caused_by(error, f"The code itself refuses the rows{place}", fix)

    @property
    def ends_in_code(self) -> bool:
        return True

    def main_roles(self, options: Mapping[str, Any]) -> list[Role]:
        return [Role(_METHOD)]

    def bind(self, exported: onnx.ModelProto, options: Mapping[str, Any]) -> Binding:
        return bind_parts(_METHOD, [VARIABLE], exported, {})

    def bind_result(
        self, answer: Callable[[], Any], exported: onnx.ModelProto, stated: Mapping[str, str]
    ) -> Binding:
        return bind_parts(_METHOD, list(named_results(answer())), exported, stated)

    @property
    def is_classifier(self) -> bool:
        return False

    @property
    def classes(self) -> list[Any] | None:
        return None

    def structure(self) -> Structure:
        return structure_of(self.model)


def _column(name: str, kind: str) -> Column:
    if kind == "string":
        return Column(name, "text", takes_nan=True)
    return Column(name, "number" if kind in _FLOATS else "inferred", is_date=kind == "datetime")


def _name_of(model: Any) -> str:
    while isinstance(model, functools.partial):
        model = model.func
    if inspect.ismethod(model) and not isinstance(model.__self__, type):
        return f"{type(model.__self__).__name__}.{model.__name__}"
    return str(getattr(model, "__name__", type(model).__name__)).strip("<>")
