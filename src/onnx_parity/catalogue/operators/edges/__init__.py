"""Edge cases of our own, where engines really differ."""

import itertools
from collections.abc import Iterator

from onnx_parity.catalogue.operators.case import OperatorCase
from onnx_parity.catalogue.operators.edges import arithmetic, control, layout, ml, quantization


def cases() -> Iterator[OperatorCase]:
    groups = (quantization, layout, arithmetic, control, ml)
    return itertools.chain.from_iterable(group.cases() for group in groups)
