"""Lowers support vector machines."""

import itertools

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.arithmetic import affine
from onnx_parity.graph.values import FLOAT, INT, Value, joined
from onnx_parity.transforms.lowering.operator import Operator
from onnx_parity.transforms.lowering.scores import of_two_classes, transform_of, transformed

# Of gamma times a vector's squared distance from the middle. Beyond it, a product's rounding shows.
_FAR = 8
_MOST_DIFFERENCES = 4096  # for each row, at one time
_LEAST_PROBABILITY = 1e-7


def regressor(operator: Operator) -> list[Value]:
    weights, count = operator.array("coefficients"), operator.setting("n_supports", 0)
    x = _kernel(operator, count) if count else operator.rows(FLOAT)
    scores = affine(x, weights[: count or None, None], operator.array("rho")[:1])
    return [(scores > 0).cast(FLOAT) * 2 - 1 if operator.setting("one_class", 0) else scores]


def classifier(operator: Operator) -> list[Value]:
    sizes, classes = operator.array("vectors_per_class"), len(operator.labels)
    if not sizes.sum() or classes < 2:
        raise operator.refusal("has no support vectors, or fewer than two classes")
    first, second = np.array(list(itertools.combinations(range(classes), 2))).T
    kernel = _kernel(operator, int(sizes.sum()))
    weights = operator.array("coefficients").reshape(classes - 1, -1).T
    if classes == 2:
        scores = affine(kernel, weights, operator.array("rho"))
    else:  # the vectors of each class weigh against each other class
        bounds = itertools.pairwise(np.r_[0, np.cumsum(sizes)])
        sums = joined([_weighed(kernel, weights, start, end) for start, end in bounds])
        scores = sums.columns(first * (classes - 1) + second - 1)
        scores = scores + sums.columns(second * (classes - 1) + first) + operator.array("rho")
    is_class = np.eye(classes)
    wins = (scores > 0).cast(FLOAT)
    votes = affine(wins, is_class[first] - is_class[second], is_class[second].sum(axis=0))
    label = operator.label(votes.argmax())
    if len(slopes := operator.array("prob_a")):
        pairwise = (-(scores * slopes + operator.array("prob_b"))).op("Sigmoid")
        pairwise = pairwise.clipped(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return [label, transformed(operator, _coupled(pairwise, classes), classes)]
    if classes == 2:
        is_probability = transform_of(operator) != "NONE"
        return [label, of_two_classes(operator, scores, is_probability=is_probability)]
    return [label, transformed(operator, scores, len(first))]


def _weighed(kernel: Value, weights: Array, start: int, end: int) -> Value:
    if start == end:  # a class without vectors
        return _weighed(kernel, np.zeros_like(weights), 0, 1)
    own = kernel.op("Slice", *(kernel.constant([n], INT) for n in (start, end, 1)))
    return own @ weights[start:end]


def _kernel(operator: Operator, count: int) -> Value:
    """Return the kernel of each row with each support vector."""
    x, name = operator.rows(FLOAT), operator.setting("kernel_type", "LINEAR")
    vectors = operator.array("support_vectors").reshape(count, -1).astype(np.float64)
    gamma, constant, degree = map(float, np.r_[operator.array("kernel_params"), 0, 0, 0][:3])
    if name == "RBF":
        return (_squared_distances(x, vectors, gamma) * -gamma).op("Exp")
    products = x @ vectors.T
    if name == "LINEAR":
        return products
    scaled = products * gamma + constant
    if name == "SIGMOID":
        return scaled.op("Tanh")
    if name != "POLY":
        raise operator.refusal(f"has the unknown kernel {name}")
    return _power(scaled, int(degree)) if degree >= 1 and degree % 1 == 0 else scaled**degree


def _power(x: Value, degree: int) -> Value:
    """By products, since a GPU's `Pow` need not take a negative base."""
    if degree == 1:
        return x
    even = _power(x * x, degree // 2)
    return even * x if degree % 2 else even


def _squared_distances(x: Value, vectors: Array, gamma: float) -> Value:
    """One product serves the vectors near the middle. The others are subtracted one by one."""
    middle = np.median(vectors, axis=0).astype(np.float32)
    lengths = ((vectors - middle) ** 2).sum(axis=1)
    is_near = abs(gamma) * lengths <= _FAR
    parts, far = [], vectors[~is_near]
    if is_near.any():
        moved = x - middle
        crossed = affine(moved, -2 * (vectors[is_near] - middle).T, lengths[is_near])
        parts.append(crossed + (moved * moved).reduced())
    size, rows = max(_MOST_DIFFERENCES // vectors.shape[1], 1), x.reshaped(-1, 1, vectors.shape[1])
    for start in range(0, len(far), size):
        gaps = rows - far[start : start + size]
        parts.append((gaps * gaps).reduced(keepdims=0))
    distances = joined(parts)
    order = np.argsort(np.argsort(~is_near, kind="stable"))
    if np.array_equal(order, np.arange(len(order))):
        return distances
    return distances.op("Gather", x.constant(order, INT), axis=1)


def _coupled(pairwise: Value, classes: int) -> Value:
    """Return each class's probability from those of the pairs, by the iteration that libsvm uses.

    libsvm stops each row early, well before it has converged, so the same steps are needed.
    """
    count, unit = classes * (classes - 1) // 2, np.eye(classes)
    places = np.zeros((classes, classes), np.int64)
    places[np.triu_indices(classes, 1)] = np.arange(count)
    places += np.tril(places.T + count, -1)
    both = joined([pairwise, 1 - pairwise])
    diagonal, matrix = [], []
    for t in range(classes):
        against = both.op("Gather", both.constant(places[:, t], INT), axis=1) * (1 - unit[t])
        diagonal.append((against * against).reduced())
        matrix.append(against * (against - 1) + diagonal[t] * unit[t])
    p = pairwise.constant(np.full((1, classes), 1 / classes))
    product = joined([row.reduced() for row in matrix]) / classes
    for _ in range(3 + classes.bit_length()):  # more sweeps than libsvm needs
        error = abs(product - (p * product).reduced()).reduced("ReduceMax")
        new, new_product = p, product
        for t in range(classes):
            own = new_product.op("Gather", both.constant([t], INT), axis=1)
            change = ((new * new_product).reduced() - own) / diagonal[t]
            total = change + 1
            new = (new + change * unit[t]) / total
            new_product = (new_product + change * matrix[t]) / total
        is_done = error < 0.005 / classes
        p, product = new.replaced(is_done, p), new_product.replaced(is_done, product)
    return p
