"""A data file's column gets the type of the step that reads it, behind those that hand it on."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from data_files import assert_right, exported
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

pytestmark = pytest.mark.usefixtures("no_worker")

Y = np.arange(120) % 3 * 10.0
FRONTS = {
    "word": lambda: SimpleImputer(strategy="constant", fill_value="missing", add_indicator=True),
    "mode": lambda: SimpleImputer(strategy="most_frequent"),
    "passthrough": lambda: "passthrough",
}
READERS = {
    "one-hot": lambda: [
        make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), [1, 2]), remainder="passthrough"
        ),
        Ridge(),
    ],
    "catboost": lambda: [
        CatBoostRegressor(10, depth=2, cat_features=[1, 2], verbose=0, allow_writing_files=False)
    ],
}


def fitted(front, reader, codes):
    rows = pd.DataFrame({"town": ["Ayr", "Bath"] * 60, "size": np.arange(120) % 7 / 2})
    rows["code"] = pd.Series(codes * 40, dtype=object if np.nan in codes else None)
    first = make_column_transformer(
        (StandardScaler(), ["size"]), (FRONTS[front](), ["code", "town"])
    )
    return make_pipeline(first, *READERS[reader]()).fit(rows, Y), rows


def assert_exports_from(data, model, rows):
    assert exported(model, rows, data) == 0
    assert_right(model, rows)


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize(
    ("front", "reader", "codes"),
    [
        ("word", "one-hot", [1, 2, 3]),
        ("word", "one-hot", [1.5, 2.0, 3.0]),
        ("word", "one-hot", [True, False, False]),
        ("word", "catboost", [True, False, False]),
        ("word", "catboost", [np.nan, True, False]),
        ("word", "catboost", [1, 2, np.nan]),
        ("mode", "catboost", [1, 2, 3]),
        ("mode", "catboost", [True, False, np.nan]),
        ("passthrough", "one-hot", [True, False, np.nan]),
        ("passthrough", "one-hot", ["01", "NA", "x"]),
        ("passthrough", "catboost", ["01", "02", "12"]),
    ],
    ids=str,
)
def test_a_later_step_decides(front, reader, codes, data):
    assert_exports_from(data, *fitted(front, reader, codes))


def test_inside_a_search():
    model, rows = fitted("word", "one-hot", [1, 2, 3])
    search = GridSearchCV(model, {"ridge__alpha": [1.0]}, cv=2).fit(rows, Y)
    assert_exports_from("rows.csv", search, rows)


@pytest.mark.parametrize("codes", [[1, 2, 3], ["01", "02", "03"]], ids=str)
def test_behind_a_union(codes):
    rows = fitted("word", "one-hot", codes)[1][["town", "code"]]
    steps = make_union(FRONTS["word"]()), OneHotEncoder(handle_unknown="ignore"), Ridge()
    assert_exports_from("rows.csv", make_pipeline(*steps).fit(rows, Y), rows)


def test_text_that_a_union_hands_on():
    rows = fitted("word", "one-hot", ["01", "02", "x"])[1][["town", "code"]]
    steps = make_union("passthrough"), OneHotEncoder(), Ridge()
    assert_exports_from("rows.csv", make_pipeline(*steps).fit(rows, Y), rows)


@pytest.mark.parametrize("readers", [list(READERS), list(READERS)[::-1]], ids=str)
def test_catboost_beside_an_encoder(readers):
    rows = fitted("mode", "one-hot", [np.nan, True, False])[1]
    members = [(n, FrozenEstimator(fitted("mode", n, [np.nan, True, False])[0])) for n in readers]
    assert_exports_from("rows.csv", VotingRegressor(members).fit(rows, Y), rows)


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
def test_booleans_that_no_row_shows_are_refused(data, capsys):
    model, rows = fitted("word", "catboost", [np.nan, True, False])
    assert exported(model, rows[::3], data) == 1
    assert "code is empty in all rows" in " ".join(capsys.readouterr().out.split())


def test_text_that_no_row_shows_is_exported():
    model, rows = fitted("word", "catboost", [np.nan, "a", "b"])
    assert exported(model, rows[::3]) == 0
    assert_right(model, rows)
