"""Converts one method of one estimator, and names the step when that is refused."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.core.building.values import DOUBLE, FLOAT, Value, joined
from onnx_parity.core.errors import describe
from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.boosting.libraries import class_name
from onnx_parity.frameworks.sklearn.repairs.frame import Frame, is_float32
from onnx_parity.frameworks.sklearn.repairs.registry import Answer, all_repairs
from onnx_parity.frameworks.sklearn.repairs.stock import stock_answers


def answer(estimator: Any, x: Frame, method: str) -> Answer:
    """Add the nodes that compute `estimator.method(x)`."""
    _, known = x.answers.setdefault(id(estimator), (estimator, {}))
    try:
        if method not in known:
            found = [r for r in all_repairs() if r.takes(estimator) and r.applies(estimator, x)]
            x.conversion.repairs.update(entry.name for entry in found if entry.name)
            if found and found[0].is_wrapper:
                known[method] = found[0].convert(estimator, x, method)
            elif found and not known:
                known |= found[0].convert(estimator, x)
        if method not in known:
            known |= {**stock_answers(estimator, x, method, ask), **known}
    except RefusedError as refusal:
        refusal.estimator = refusal.estimator or class_name(estimator)
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        failure = RefusedError(
            f"Converting it failed: {describe(error, 200)}.",
            "Choose another setting or estimator for this step.",
        )
        failure.estimator = class_name(estimator)
        raise failure from error
    result: Answer = known[method]
    return result


def blocks_of(found: Answer) -> list[Value]:
    return found if isinstance(found, list) else [found]


def ask(estimator: Any, x: Frame, method: str) -> Value:
    """As `answer`, as one tensor."""
    return joined(blocks_of(answer(estimator, x, method)))


def transformed(estimator: Any, x: Frame) -> Frame:
    key = ("transformed", id(estimator))
    if key not in x.answers:
        blocks = blocks_of(answer(estimator, x, "transform"))
        with np.errstate(all="ignore"):
            sample = estimator.transform(copy.deepcopy(x.sample))
        if is_float32(sample):
            blocks = [block.cast(FLOAT) if block.dtype == DOUBLE else block for block in blocks]
        x.answers[key] = Frame(blocks, sample, x.conversion)
    frame: Frame = x.answers[key]
    return frame


@contextlib.contextmanager
def named(step: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        refusal.steps.insert(0, step)
        raise
