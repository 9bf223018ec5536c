"""The lowered form of each distinct model, made from its repaired file where it has one."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import onnx

from onnx_parity.catalogue.case import Case, convert, with_repairs
from onnx_parity.core.results import globs
from onnx_parity.core.suites.loading import builtin_expectations
from onnx_parity.transforms.lowering.model import lowered
from onnx_parity.transforms.lowering.narrowing import narrowed

# Their files have nothing to lower.
_WITHOUT_FORM = re.compile(
    r"(\w+Vectorizer|FeatureHasher|FunctionTransformer|\w*KMeans|\w*PCA|TruncatedSVD|KNNImputer"
    r"|(Gamma|GaussianProcess|MLP|Poisson|Tweedie)Regressor|GaussianRandomProjection|MinMaxScaler"
    r"|KNeighborsTransformer|KernelCenterer|LocalOutlierFactor|NearestNeighbors|PLSRegression"
    r"|NeighborhoodComponentsAnalysis|QuantileTransformer|RadiusNeighbors\w+|SGDOneClassSVM)/"
)
# The generated pipelines are slow, and draw on the same few steps, so every fifth is enough.
_LEFT_OUT = re.compile(r"generated/\d+[^05]$")


def _convert(original: Case, _: Case, estimator: Any, rows: Any) -> onnx.ModelProto:
    model = (original.convert or convert)(original, estimator, rows)
    # As `export --portable` first tries it. Pipelines have offsets too large for float32.
    is_narrowed = original.id.startswith("repaired/")
    return lowered((narrowed(model) if is_narrowed else None) or model)


def _with_faulty_export() -> re.Pattern[str]:
    checks = (glob for e in builtin_expectations() for s in e.symptom for glob in s.checks)
    cases = {glob.partition(":")[0] for glob in checks if ":export:" in glob}
    return re.compile("|".join(globs.compiled(glob).pattern for glob in cases))


def forms_of(others: Sequence[Case]) -> dict[str, Case]:
    """Return the case to lower for each model. Options, opsets and types make no new model."""
    faulty = _with_faulty_export()
    plain = (c for c in others if c.is_plain and c.estimator is not None)
    forms = {c.id.partition("/")[2]: c for c in plain if not faulty.fullmatch(c.id)}
    forms |= {c.id.removeprefix("repaired/"): c for c in others if c.convert is with_repairs}
    return {
        name: case
        for name, case in forms.items()
        if case.dtype == "float32" and not (_WITHOUT_FORM.match(name) or _LEFT_OUT.match(name))
    }


def cases(others: Sequence[Case]) -> Iterator[Case]:
    for name, case in forms_of(others).items():
        yield replace(
            case,
            id=f"lowered/{name}",
            family="lowered",
            graph=None,
            convert=functools.partial(_convert, case),
            showcase=False,
        )
