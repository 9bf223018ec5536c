"""`trigger --model` gives a version the suite's settings, and no trust that the suite lacks."""

import pytest
from registry import register, ridge
from support import suite_file

from onnx_parity.core.errors import UsageError
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.runs.planning.one_version import for_version

pytestmark = pytest.mark.usefixtures("client")


def chosen(uri, *tables, suite=""):
    text = suite + "".join(f"[[model]]\ntrust = true\ndata = 'a.csv'\n{own}\n" for own in tables)
    found = for_version(load_suite(suite_file(text)), uri)
    assert found.narrowed
    [model] = found.models
    return model


@pytest.mark.parametrize(
    ("table", "is_trusted", "data"),
    [
        ("estimator = 'models:/*@champion'", True, "a.csv"),
        ("estimator = 'models:/prod-*@champion'", False, None),
        ("name = 'x'\nestimator = 'models:/NAME@champion'", True, "a.csv"),
        ("name = 'x'\nestimator = 'models:/NAME/1'", False, "a.csv"),
        ("name = 'x'\nestimator = 'models:/NAME/2'", True, "a.csv"),
        ("name = 'NAME'\nestimator = 'local.joblib'", False, None),
    ],
)
def test_trust_comes_only_from_a_table_for_that_model(name, table, is_trusted, data):
    register(name, ridge())
    model = chosen(uri := register(name, ridge(), alias=None), table.replace("NAME", name))
    assert (model.estimator, model.trust, model.data) == (uri, is_trusted, data)


def test_a_new_version_is_not_compared_with_the_file_of_another(name):
    first, second = register(name, ridge()), register(name, ridge(9), alias=None)
    table = f"name = 'x'\nestimator = 'models:/{name}@champion'\nonnx = 'served.onnx'"
    assert (chosen(first, table).onnx, chosen(second, table).onnx) == ("served.onnx", None)


@pytest.mark.parametrize(
    "uri", ["evil.py:run", "os:system", "s3://b/m.pkl", "runs:/1/m", "models:/*@a", "models:/a/1\n"]
)
def test_only_a_registered_version_is_taken(uri):
    with pytest.raises(UsageError, match="one registered version"):
        chosen(uri, "estimator = 'models:/*@champion'")


def test_an_excluded_model_is_refused():
    with pytest.raises(UsageError, match="excludes models/old"):
        chosen("models:/old/1", "estimator = 'models:/*@champion'", suite="exclude = ['*/old']\n")
