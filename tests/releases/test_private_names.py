"""The private names that we import are where we look for them."""

import re
from pathlib import Path

import pytest
import sklearn
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.utils import all_estimators

from onnx_parity.convert import repairs, table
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


@pytest.mark.skipif(
    sklearn.__version__.startswith(("1.4.", "1.5.")), reason="it lacks some of them"
)
def test_each_class_in_the_tables_exists():
    classes = [cls for _, cls in all_estimators()]
    classes.append(type(GaussianProcessClassifier().fit([[0], [1]], [0, 1]).base_estimator_))
    known = {base.__name__ for cls in classes for base in cls.__mro__} | {"Boosted"}
    keys = [*table.CONVERTERS, *(names for _, names, _ in repairs.REPAIRS)]
    assert {name for names in keys for name in names.split()} - known == set()
