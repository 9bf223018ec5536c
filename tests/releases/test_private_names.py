"""The private names that we import are where we look for them."""

import re
from pathlib import Path

import pytest

from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.sklearn import private


@pytest.mark.parametrize("name", private.PLACES)
def test_a_private_name_has_not_moved(name):
    assert getattr(private, name) is not None


def test_a_name_that_has_moved_is_named(monkeypatch):
    monkeypatch.setitem(private.PLACES, "gone", "sklearn.tree._classes:Gone")
    with pytest.raises(UsageError, match=r"no longer has sklearn\.tree\._classes:Gone"):
        _ = private.gone


def test_no_other_module_imports_a_private_name():
    pattern = re.compile(r"from (?:sklearn|skl2onnx)[\w.]*(?:\._| import (?:\w+, )*_).*")
    files = (Path(__file__).parents[2] / "src").rglob("*.py")
    assert [found for file in files for found in pattern.findall(file.read_text())] == []
