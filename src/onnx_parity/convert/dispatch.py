"""Converts one method of one estimator, and names the step when that is refused."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onnx_parity.convert.fallback import stock_answers
from onnx_parity.convert.frame import Answer, Answers, Converter, Frame, Write, is_float32
from onnx_parity.convert.overrides import is_own_code, overridden_methods
from onnx_parity.convert.repairs import repairs_of
from onnx_parity.convert.sharing import latest, linked
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.boosting.libraries import class_name
from onnx_parity.frameworks.sklearn.parts import sklearn_classes
from onnx_parity.graph.values import DOUBLE, FLOAT, Value, joined

_KEEP_ENTRIES = {"MaxAbsScaler", "Normalizer", "RobustScaler", "SimpleImputer", "StandardScaler"}


def per_method(convert: Callable[[Any, Frame, str], Answer]) -> Converter:
    """Make a converter of a function that converts only the method which it is asked for."""
    return lambda estimator, x: functools.partial(convert, estimator, x)


def answer(estimator: Any, x: Frame, method: str) -> Answer:
    """Add the nodes that compute `estimator.method(x)`."""
    try:
        x = _given(estimator, x)
        if id(estimator) not in x.answers:
            x.answers[id(estimator)] = _own_answers(estimator, x), {}
        own, known = x.answers[id(estimator)]
        if method not in known:
            known |= {method: own(method)} if callable(own) else own
        if method not in known:
            known |= {**stock_answers(estimator, x, method, ask), **known}
    except RefusedError as refusal:
        refusal.estimator = refusal.estimator or class_name(estimator)
        raise
    result: Answer = known[method]
    return result


def _given(estimator: Any, x: Frame) -> Frame:
    """Return the rows as the earlier steps have left them. Each method gets the same ones."""
    if (key := ("given", id(estimator))) not in x.answers:
        own = latest(x)
        x.answers[key] = own.answers[key] = estimator, own  # which keeps its id unique
    given: Frame = x.answers[key][1]
    return given


def _own_answers(estimator: Any, x: Frame) -> Answers:
    """Ask our converter, unless the user has registered one for a subclass with its own methods."""
    convert, is_traced = x.conversion.converter_of(estimator), is_own_code(estimator)
    if convert is None or (overridden_methods(estimator) and not is_traced):
        return {}
    if (found := convert(estimator, x)) and not is_traced:
        x.conversion.repairs.update(repairs_of(estimator, x))
    return found


def blocks_of(found: Answer) -> list[Value]:
    return found if isinstance(found, list) else [found]


def ask(estimator: Any, x: Frame, method: str) -> Value:
    """As `answer`, as one tensor."""
    return joined(blocks_of(answer(estimator, x, method)))


def transformed(estimator: Any, x: Frame) -> Frame:
    key, x = ("transformed", id(estimator)), _given(estimator, x)
    if key not in x.answers:
        blocks = blocks_of(answer(estimator, x, "transform"))
        with np.errstate(all="ignore"):
            sample = estimator.transform(given := copy.deepcopy(x.sample))
        if is_float32(sample):
            blocks = [block.cast(FLOAT) if block.dtype == DOUBLE else block for block in blocks]
        if x.is_sparse and sklearn_classes(estimator) & _KEEP_ENTRIES:
            blocks = _with_stored_zeros(blocks, x)
        x.answers[key] = made = linked(Frame(blocks, sample, x.conversion), x, given)
        if made.writes is x.writes and getattr(estimator, "copy", True) is False:
            x.writes.append(Write(made.identity, lambda: made, f"A {class_name(estimator)}"))
            made.seen += 1
    frame: Frame = x.answers[key]
    return frame


def _with_stored_zeros(blocks: list[Value], x: Frame) -> list[Value]:
    """Note the zeros that a step leaves or makes among the entries of a sparse matrix."""
    stored, [before, *others] = x.conversion.stored_zeros, x.blocks
    if (
        others
        or before.name not in stored
        or x.has_entries
        or sum(b.width for b in blocks) != x.width
    ):
        return blocks
    after = joined(blocks)
    stored[after.name] = after.equals(0).op(
        "And", stored[before.name].op("Or", before.equals(0).op("Not"))
    )
    return [after]


@contextlib.contextmanager
def named(step: str) -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        refusal.steps.insert(0, step)
        raise
