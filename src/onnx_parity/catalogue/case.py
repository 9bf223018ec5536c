"""A recipe for one model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import onnx
from sklearn.base import clone

from onnx_parity.catalogue.datasets import load
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.stock import DEFAULT_OPSET, export
from onnx_parity.frameworks.sklearn.dictionaries import as_records
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph.reading import all_nodes
from onnx_parity.inputs.table import holds_dicts


@dataclass(frozen=True)
class GraphRules:
    """What a case asserts of its graph."""

    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    outputs: tuple[str, ...] | None = None
    initializers: int | None = None

    def unmet_by(self, model: onnx.ModelProto) -> list[str]:
        operators = {node.op_type for node in all_nodes(model)}
        outputs = tuple(output.name for output in model.graph.output)
        initializers = len(model.graph.initializer)
        unmet = [f"The graph lacks the operator {op}." for op in self.has if op not in operators]
        unmet += [f"The graph has the operator {op}." for op in self.lacks if op in operators]
        if self.outputs not in (None, outputs):
            unmet.append(f"The outputs are {outputs}, expected {self.outputs}.")
        if self.initializers not in (None, initializers):
            unmet.append(
                f"The graph has {initializers} initializers, expected {self.initializers}."
            )
        return unmet


@dataclass(frozen=True)
class Case:
    id: str
    family: str
    estimator: (
        Any  # unfitted, or a `partial` that makes it; None marks an estimator without a recipe
    )
    data: str = ""
    dtype: str = "float32"
    options: Mapping[str, Any] = field(default_factory=dict)  # for the last step's converter
    opset: int = DEFAULT_OPSET
    black_op: tuple[str, ...] = ()
    graph: GraphRules | None = None
    convert: Callable[["Case", Any, Any], onnx.ModelProto] | None = None  # (case, fitted, rows)
    methods: Mapping[str, str] | None = None  # by output, where skl2onnx's conventions do not hold
    derived: bool = False  # made from declared choices, so scikit-learn may refuse the combination
    showcase: bool = False
    lacks_extra: str | None = None  # the one that has to be installed for it
    fresh_rows: Callable[[int], Any] | None = None  # by seed, for a second, plain comparison
    listed_as: str | None = None  # its row in the page's table of estimators
    why_no_file: str | None = None  # where `export` is known to write none

    @property
    def form(self) -> str:
        """How its file is made, in the words of a check's `checked_file`."""
        if self.family == "lowered":
            return "portable"
        return "repaired" if self.convert is with_repairs else "stock"

    @property
    def is_plain(self) -> bool:
        """Whether it is the stock export with the usual options and opset."""
        is_usual = not any(self.options.values()) and self.opset == DEFAULT_OPSET
        return is_usual and not (self.convert or self.black_op)

    def train(self, seed: int) -> tuple[Any, Any]:
        """Return the fitted estimator and its held-out rows."""
        data = load(self.data, self.dtype, seed)
        estimator = (
            self.estimator() if isinstance(self.estimator, partial) else clone(self.estimator)
        )
        seeds = [
            name
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(seeds, seed))
        estimator.fit(*([data.train] if data.target is None else [data.train, data.target]))
        return estimator, as_records(estimator, data.rows) if holds_dicts(data.rows) else data.rows


def family_of(cls: type) -> str:
    """Return the scikit-learn module that an estimator comes from, such as `linear_model`."""
    return cls.__module__.split(".")[1]


def convert(case: Case, estimator: Any, rows: Any) -> onnx.ModelProto:
    """Return the stock export of a case, with its options."""
    return export(estimator, rows, case.id, case.options, case.opset, case.black_op)


def with_repairs(case: Case, estimator: Any, rows: Any) -> onnx.ModelProto:
    """Return the file that `export` would write."""
    return exact_file(source_of(estimator), rows, case.options).model()
