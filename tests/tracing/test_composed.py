"""Some of the functions that the nightly suite composes, judged by plain onnxruntime."""

import pytest
from traced_code import assert_agrees, with_objects

from onnx_parity.catalogue.composed import Composed
from onnx_parity.catalogue.orders import orders


@pytest.mark.parametrize("number", range(8))
def test_a_composed_function_agrees(number):
    rows = orders(20, number)
    rows = with_objects(rows) if number % 2 else rows
    transformer = Composed(number).fit(rows)
    compared = assert_agrees(lambda x: transformer.transform(x), rows, rtol=1e-9)
    assert len(compared) > 10
