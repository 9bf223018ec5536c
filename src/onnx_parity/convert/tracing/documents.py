"""Traces a vectorizer's own function, which gets one document at a time."""

import functools
from dataclasses import replace
from typing import Any

import pandas as pd

from onnx_parity.convert.frame import TRACED, Conversion, Frame
from onnx_parity.convert.text.words import Words
from onnx_parity.convert.tracing.loops import collected
from onnx_parity.convert.tracing.masks import negated
from onnx_parity.convert.tracing.objects.conversions import value_cell
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.tracer import traced
from onnx_parity.convert.tracing.values.cells import Kind, text_of
from onnx_parity.convert.tracing.values.texts import words_of
from onnx_parity.graph.values import Value
from onnx_parity.inputs.columns import EMPTY


def _results(function: Any, documents: Value, conversion: Conversion, kind: Kind) -> list[Value]:
    def finish(results: Any, real: Any) -> dict[int, Value]:
        trace, cell = current(), value_cell(collected(results).item)
        wanted = "a text" if kind is Kind.TEXT else "a list of texts"
        if not cell.has(kind):
            trace.refuse(f"gives a vectorizer something else than {wanted}")
        trace.stop(negated(cell.when(kind)), TypeError(f"a result is not {wanted}"))
        if kind is Kind.TEXT:
            return {0: trace.for_each_row(text_of(cell))}
        return dict(enumerate(vars(words_of(cell)).values()))

    conversion.repairs.add(TRACED)
    column = replace(documents.reshaped(-1, 1), blanks=(EMPTY,))
    x = Frame([column], pd.Series(["a"], dtype=object), conversion)
    return list(traced(functools.partial(map, function), x, finish).values())


def traced_texts(function: Any, documents: Value, conversion: Conversion) -> Value:
    """The documents and the result have one axis."""
    return _results(function, documents, conversion, Kind.TEXT)[0].reshaped(-1)


def traced_words(function: Any, documents: Value, conversion: Conversion) -> Words:
    return Words(*_results(function, documents, conversion, Kind.LIST))
