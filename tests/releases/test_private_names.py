"""The private names that we import are where we look for them."""

import pytest

from onnx_parity.frameworks.sklearn import private


@pytest.mark.parametrize("name", private.PLACES)
def test_a_private_name_has_not_moved(name):
    assert getattr(private, name) is not None
