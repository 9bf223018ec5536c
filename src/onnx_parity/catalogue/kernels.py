"""Gaussian-process kernels on their own: k(X, X) and k(X, X_train)."""

import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import kernels

from onnx_parity.catalogue.case import Case
from onnx_parity.convert.stock import initial_types, restart_naming
from onnx_parity.frameworks.sklearn.private import convert_kernel

_KERNELS = {
    "rbf": kernels.RBF(1.5),
    "rbf-per-feature": kernels.RBF([1.0, 2.0, 1.5, 3.0, 1.0]),
    "constant": kernels.ConstantKernel(2.5),
    "dot-product": kernels.DotProduct(0.7),
    "exp-sine-squared": kernels.ExpSineSquared(1.3, 4.0),
    "rational-quadratic": kernels.RationalQuadratic(1.2, 0.8),
    "matern-0.5": kernels.Matern(1.5, nu=0.5),
    "matern-1.5": kernels.Matern(1.5, nu=1.5),
    "matern-2.5": kernels.Matern(1.5, nu=2.5),
    "matern-inf": kernels.Matern(1.5, nu=np.inf),
    "cosine": kernels.PairwiseKernel(metric="cosine"),
    "white": kernels.WhiteKernel(0.3),
    "sum": kernels.RBF(1.5) + kernels.DotProduct(0.7),
    "product": kernels.ConstantKernel(2.5) * kernels.RationalQuadratic(1.2, 0.8),
    "sum-of-products": 2.5 * kernels.RBF(3.0) + 0.4 * kernels.Matern(1.1),
}


class KernelMatrix(BaseEstimator):  # type: ignore[misc]
    """Wraps a kernel as an estimator, so that it is probed like any other."""

    def __init__(self, covariance: Any, against_training_rows: bool) -> None:
        self.covariance = covariance
        self.against_training_rows = against_training_rows

    def fit(self, X: Any, y: Any = None) -> Self:
        self.rows_ = X[:30] if self.against_training_rows else None
        return self

    def transform(self, X: Any) -> Any:
        if not np.isfinite(X).all():  # as the Gaussian processes that use a kernel do
            raise ValueError("Input X contains NaN or infinity.")
        return self.covariance(X, self.rows_)


def _convert(case: Case, estimator: KernelMatrix, rows: Any) -> onnx.ModelProto:
    restart_naming()
    inputs = initial_types(rows)
    operator = convert_kernel(
        estimator.covariance,
        "X",
        output_names=["kernel"],
        x_train=estimator.rows_,
        dtype=rows.dtype.type,
        op_version=case.opset,
    )
    outputs = [("kernel", type(inputs[0][1])([None, None]))]
    model: onnx.ModelProto = operator.to_onnx(inputs, outputs, target_opset=case.opset)
    return model


def cases() -> Iterator[Case]:
    for (name, kernel), against, bits in itertools.product(
        _KERNELS.items(), (False, True), (32, 64)
    ):
        case_id = f"kernels/{name}/{'train' if against else 'self'}-f{bits}"
        estimator = KernelMatrix(kernel, against)
        yield Case(case_id, "kernels", estimator, "regression", f"float{bits}", convert=_convert)
