"""Gaussian processes and Bayesian linear models, with their deviation, in float64."""

import functools
import math
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.gaussian_process import kernels

from onnx_parity.convert.dispatch import answer, per_method
from onnx_parity.convert.frame import Answer, Answers, Frame
from onnx_parity.convert.steps.distances import squared_distances
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn import private
from onnx_parity.graph.arithmetic import affine, erf, two_classes
from onnx_parity.graph.values import DOUBLE, INT, Accuracy, Value

_MOST_SUBTRACTED = 64  # columns, up to which a distance is added up from its differences
_HUGE_WEIGHT = 1e4  # times the largest target
# By `nu`: the polynomial that the Matern kernel multiplies its exponential by.
_MATERN = {0.5: (1, 0, 0), 1.5: (1, 1, 0), 2.5: (1, 1, 1 / 3)}


def _squares(x: Value, rows: Array, scale: Any = 1.0) -> Value:
    """A product is faster than differences, but leaves noise where a row is a stored one."""
    x, rows = x / scale, rows / scale
    if x.width > _MOST_SUBTRACTED:
        return squared_distances(x, rows).clipped(0)
    gaps: list[Value] = [x.columns([n]) - column for n, column in enumerate(rows.T)]
    return functools.reduce(Value.__add__, (gap * gap for gap in gaps))


def _covariances(kernel: Any, x: Value, rows: Array) -> tuple[Value, Value]:
    """Return the kernel of each row with each stored row, and with itself."""
    kind, one = type(kernel), x.filled([1])
    if kind in (kernels.Sum, kernels.Product):
        pairs = zip(*(_covariances(own, x, rows) for own in (kernel.k1, kernel.k2)), strict=True)
        across, own = (a + b if kind is kernels.Sum else a * b for a, b in pairs)
        return across, own
    if kind is kernels.Exponentiation:
        across, own = _covariances(kernel.kernel, x, rows)
        return across**kernel.exponent, own**kernel.exponent
    if kind is kernels.ConstantKernel:
        return one * np.full(len(rows), kernel.constant_value), one * kernel.constant_value
    if kind is kernels.WhiteKernel:
        return one * np.zeros(len(rows)), one * kernel.noise_level
    if kind is kernels.DotProduct:
        offset = kernel.sigma_0**2
        return affine(x, rows.T, offset), x.reduced("ReduceSumSquare") + offset
    return _stationary(kernel, x, rows), one


def _stationary(kernel: Any, x: Value, rows: Array) -> Value:
    kind = type(kernel)
    if kind is kernels.RBF or (kind is kernels.Matern and kernel.nu == np.inf):
        return (_squares(x, rows, kernel.length_scale) * -0.5).op("Exp")
    if kind is kernels.Matern and kernel.nu in _MATERN:
        far = _squares(x, rows, kernel.length_scale).op("Sqrt") * math.sqrt(2 * kernel.nu)
        constant, linear, square = _MATERN[kernel.nu]
        return ((far * square + linear) * far + constant) * (-far).op("Exp")
    if kind is kernels.RationalQuadratic:
        width = float(2 * kernel.alpha * kernel.length_scale**2)
        return (_squares(x, rows) / width + 1) ** float(-kernel.alpha)
    if kind is kernels.ExpSineSquared:
        waves: Value = (_squares(x, rows).op("Sqrt") * np.pi / kernel.periodicity).op("Sin")
        return (waves * waves * float(-2 / kernel.length_scale**2)).op("Exp")
    raise RefusedError(
        f"Its kernel {kind.__name__}{f' with nu={kernel.nu}' if kind is kernels.Matern else ''} "
        "cannot be converted.",
        "Use RBF, RationalQuadratic, ExpSineSquared, DotProduct or Matern with nu 0.5, 1.5 or 2.5.",
    )


def _variances(across: Value, own: Value, factor: Array) -> Value:
    """ONNX has no triangular solve. One correction gives its inverse the same digits."""
    inverse = scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
    solved: Value = across @ inverse
    if np.abs(inverse).max() * np.abs(factor).max() > 100:
        solved = solved + (across - solved @ factor.T) @ inverse
    return own - solved.reduced("ReduceSumSquare")


def process_regressor(model: Any, x: Frame) -> Answers:
    kernel = getattr(model, "kernel_", None)
    # skl2onnx has the prior of an unfitted one, and one pairwise kernel.
    if kernel is None or kernels.PairwiseKernel in map(
        type, (kernel, *kernel.get_params().values())
    ):
        return {}
    across, own = _covariances(kernel, x.numbers(DOUBLE), np.asarray(model.X_train_, float))
    weights, spread = model.alpha_.reshape(len(model.alpha_), -1), np.ravel(model._y_train_std)

    def answer_of(method: str) -> Value:
        if method == "predict":
            means: Value = across @ weights * spread + np.ravel(model._y_train_mean)
            # Without noise the weights can be huge, and their sum leaves few digits.
            cancels = np.abs(weights).max() > _HUGE_WEIGHT * np.abs(model.y_train_).max()
            return means.at_most(Accuracy.FLOAT32) if cancels else means
        variances = _variances(across, own, model.L_).clipped(0)
        return (variances * np.broadcast_to(spread**2, weights.shape[1])).op("Sqrt")

    return answer_of


@per_method
def process_classifier(model: Any, x: Frame, method: str) -> Answer:
    return answer(model.base_estimator_, x, method)


def laplace_classifier(model: Any, x: Frame) -> Answers:
    """The probability is a sum of five error functions, which stands for an integral."""
    across, own = _covariances(model.kernel_, x.numbers(DOUBLE), np.asarray(model.X_train_, float))
    means = across @ (model.y_train_ - model.pi_)[:, None]
    variances, slopes = _variances(across * model.W_sr_, own, model.L_), private.LAMBDAS.T
    # Far from the training rows the classes differ in the last bits, so those must be right.
    halves = erf(means * slopes / (variances * (2 * slopes**2) + 1).op("Sqrt")) / 2
    positive = halves @ private.COEFS + 0.5 * private.COEFS.sum()
    return {"predict": (means > 0).cast(INT), "predict_proba": two_classes(positive)}


def bayesian_regressor(model: Any, x: Frame) -> Answers:
    """Older releases do not centre the rows. So the model is asked about its own centre."""
    kept = getattr(model, "lambda_", 0) < getattr(model, "threshold_lambda", np.inf)
    columns = np.flatnonzero(np.broadcast_to(kept, x.width))

    def answer_of(method: str) -> Value:
        if method == "predict":
            return x.times(model.coef_[:, None], model.intercept_)
        if not len(columns):
            return x.blocks[0].filled([model.alpha_**-0.5], DOUBLE)
        centre = np.broadcast_to(getattr(model, "X_offset_", 0.0), x.width)
        is_centred = model.predict(centre[None], return_std=True)[1][0] == np.sqrt(1 / model.alpha_)
        values = (x.numbers(DOUBLE) - centre * is_centred).columns(columns)
        variances: Value = (values @ model.sigma_ * values).reduced() + 1 / model.alpha_
        return variances.op("Sqrt")

    return answer_of
