"""NMF and latent Dirichlet allocation. The file repeats their iterations, and stops when they do.

NMF stops by a sum over the batch. So a row's last digits depend on the others, in the model too.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import MiniBatchNMF

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.loops import looped
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.values import BOOL, DOUBLE, INT, Value

_SMALLEST = float(np.finfo(np.float32).eps)  # that NMF divides by
_LOSSES = {"frobenius": 2, "kullback-leibler": 1, "itakura-saito": 0}
_BETWEEN_TESTS = 10  # turns of multiplicative updates


def _total(x: Value) -> Value:
    """Return the sum over the whole batch, in the shape [1, 1]."""
    return x.op("ReduceSum", width=1)


def _flag(x: Value) -> Value:
    return x.op("Squeeze")


def _penalties(model: Any) -> tuple[float, float]:
    size = model.components_.shape[1] * model.alpha_W
    return size * model.l1_ratio, size * (1 - model.l1_ratio)


def nmf(model: Any, x: Frame) -> Answers:
    is_descent = getattr(model, "solver", "mu") == "cd"
    return {"transform": _descent(model, x) if is_descent else _updates(model, x)}


def _orders(model: Any, count: int) -> Any:
    if not model.shuffle:
        return np.arange(count)[None]
    if not isinstance(model.random_state, int | np.integer):
        raise RefusedError(
            "It shuffles anew on each call, so that its answers vary.",
            "Set its random_state to an integer. It need not be fitted again.",
        )
    rng = np.random.RandomState(model.random_state)
    return np.array([rng.permutation(count) for _ in range(model.max_iter)])


def _descent(model: Any, x: Frame) -> Value:
    topics, (l1, l2) = model.components_.astype(float), _penalties(model)
    count, orders = len(topics), _orders(model, len(topics))
    products = topics @ topics.T + l2 * np.eye(count)
    goals = x.times(topics.T, -l1, DOUBLE)
    steps = np.where(np.diag(products) == 0, np.inf, np.diag(products))

    def sweep(turn: Value, states: list[Value]) -> tuple[Value, list[Value]]:
        def improve(place: Value, inner: list[Value]) -> tuple[None, list[Value]]:
            weights, violation = inner
            topic = (turn.combined("Mod", len(orders)) * count + place).look_up(orders.ravel())
            chosen = topic.reshaped(1)
            old, goal = (own.op("Gather", chosen, axis=1, width=1) for own in (weights, goals))
            slope = weights @ topic.look_up(products).reshaped(-1, 1) - goal
            useful = slope.replaced(old.equals(0).op("And", slope > 0), 0)
            new = (old - slope / topic.look_up(steps)).clipped(0)
            is_chosen = topic.equals(np.arange(count)[None])
            return None, [weights.replaced(is_chosen, new), violation + _total(abs(useful))]

        weights, violation = looped(count, [states[0], goals.constant([[0]])], improve)
        first = states[1].replaced(turn.equals(0), violation)
        return _flag(violation / first > model.tol), [weights, first]

    start = [goals.filled(np.zeros(count)), goals.constant([[0]])]
    return looped(model.max_iter, start, sweep)[0]


def _updates(model: Any, x: Frame) -> Value:
    topics, values = model.components_.astype(float), x.numbers(DOUBLE)
    beta, is_mini = _LOSSES.get(model.beta_loss, model.beta_loss), isinstance(model, MiniBatchNMF)
    if beta not in (1, 2):
        raise RefusedError(
            f"Its beta_loss {model.beta_loss} cannot be converted.",
            "Use frobenius or kullback-leibler.",
        )
    (l1, l2), count = _penalties(model), len(topics)

    def updated(weights: Value, done: Value) -> Value:
        above: Value
        below: Value
        if beta == 2:
            above, below = values @ topics.T, weights @ (topics @ topics.T) + l1
        else:
            above = values / (weights @ topics).clipped(_SMALLEST) @ topics.T
            # NMF adds the penalty to a sum that it keeps, and so once more in each turn.
            below = (done.cast(DOUBLE) + 1) * l1 + topics.sum(axis=1)
        below = below + weights * l2
        return weights.op("Mul", above / below.replaced(below.equals(0), _SMALLEST))

    def error_of(weights: Value) -> Value:
        fitted = weights @ topics
        if beta == 2:
            return _total((values - fitted) ** 2).op("Sqrt")
        gains = values * (values / fitted.clipped(_SMALLEST)).op("Log") - values
        return (_total(gains.replaced(values <= _SMALLEST, 0) + fitted).clipped(0) * 2).op("Sqrt")

    def until_still(turn: Value, states: list[Value]) -> tuple[Value | None, list[Value]]:
        new = updated(states[0], turn.constant(0))
        change = (_total((new - states[0]) ** 2) / _total(new**2)).op("Sqrt")
        return _flag((change <= model.tol).op("Not")) if model.tol else None, [new]

    def until_no_gain(turn: Value, states: list[Value]) -> tuple[Value | None, list[Value]]:
        left = (model.max_iter - (done := turn * _BETWEEN_TESTS)).combined("Min", _BETWEEN_TESTS)
        [new] = looped(left, states[:1], lambda n, own: (None, [updated(own[0], done + n)]))
        is_done = (states[1] - (error := error_of(new))) / first_error < model.tol
        return _flag(is_done.op("Not")) if model.tol else None, [new, error]

    size = values.op("Size", dtype=INT, width=1).cast(DOUBLE)
    start = values.filled(np.ones(count)) * (_total(values) / size / count).op("Sqrt")
    if is_mini:
        return looped(model._transform_max_iter, [start], until_still)[0]
    first_error = error_of(start)
    return looped(-(-model.max_iter // _BETWEEN_TESTS), [start, first_error], until_no_gain)[0]


def _digamma(x: Value) -> Value:
    """As scikit-learn's own, which is a short series for x of 6 or more."""
    total, moved = x.constant(0), x
    for _ in range(6):
        is_small = (moved < 6).cast(DOUBLE)
        total, moved = total - is_small / moved, moved + is_small
    square = 1 / (moved * moved)
    series = moved.op("Log") - 0.5 / moved - square * (1 / 12 - square * (1 / 120 - square / 252))
    return (total + series).replaced(x <= 1e-6, -np.euler_gamma - 1 / x)


def dirichlet_allocation(model: Any, x: Frame) -> Answers:
    """Each document stops by itself."""
    counts = x.entries or Entries.of(x.numbers(DOUBLE))
    words = counts.of_columns(model.exp_dirichlet_component_.T, DOUBLE)
    amounts, tiny = counts.values.cast(DOUBLE).reshaped(-1, 1), np.finfo(x.float_type).eps

    def improve(turn: Value, states: list[Value]) -> tuple[Value, list[Value]]:
        old, is_open = states
        shares = (_digamma(old) - _digamma(old.reduced())).op("Exp")
        own = shares.op("Gather", counts.rows, width=words.width)
        gains = counts.row_sums(words * (amounts / ((own * words).reduced() + tiny)))
        new = old.replaced(is_open, shares * gains + model.doc_topic_prior_)
        is_open = is_open.op("And", abs(new - old).reduced() / old.width >= model.mean_change_tol)
        return _flag(_total(is_open.cast(INT)) > 0), [new, replace(is_open, width=1)]

    rows = x.blocks[0] if x.entries is None else counts.row_sums(amounts)
    start = [rows.filled(np.ones(words.width), DOUBLE), rows.filled([True], BOOL)]
    found = looped(model.max_doc_update_iter, start, improve)[0]
    return {"transform": found / found.reduced()}
