"""The file's empty string stands, in each column, for the missing text that the model knows."""

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from plain_files import FILE, answers, assert_exports_rightly, refusal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import cli

from onnx_parity.convert import missing_text

ONE_HOT = OneHotEncoder(handle_unknown="ignore")


def filling(marker=np.nan):
    return make_pipeline(
        SimpleImputer(missing_values=marker, strategy="constant", fill_value="a"), ONE_HOT
    )


def fitted(**columns):
    """Each column has its steps and its blanks. The first 60 rows have no blank."""
    rng, cells = np.random.default_rng(0), {}
    for name, (_, *blanks) in columns.items():
        choices = np.array(["a", "b", *blanks], object)
        cells[name] = np.r_[rng.choice(choices[:2], 60), rng.choice(choices, 90)]
    rows = pd.DataFrame(cells, dtype=object)
    steps = make_column_transformer(*((own[0], [name]) for name, own in columns.items()))
    return make_pipeline(steps, Ridge()).fit(rows, rng.normal(size=150)), rows


EACH_KIND = {
    "filled": (filling(), np.nan),
    "none_filled": (filling(None), None),
    "empty_filled": (filling(""), ""),
    "none_passes": (filling(), None),
    "none": (ONE_HOT, None),
    "nan": (ONE_HOT, np.nan),
    "empty": (ONE_HOT, ""),
}


@pytest.mark.parametrize("count", [60, 150], ids=["without gaps", "with gaps"])
def test_each_column_has_its_own_missing_text(count):
    model, rows = fitted(**EACH_KIND)
    report = assert_exports_rightly(model, rows[:count], rows)
    assert not [note for note in report.notes if "Warning" in note]


def test_a_gap_in_a_data_file_is_what_its_column_knows():
    model, rows = fitted(**EACH_KIND)
    joblib.dump(model, "model.joblib")
    rows.to_csv("rows.csv", index=False)
    assert cli("export", "model.joblib", "--data", "rows.csv", "-o", FILE).code == 0
    np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), atol=1e-9)


@pytest.mark.parametrize(
    "column", [(ONE_HOT, None, np.nan), (ONE_HOT, "", np.nan), (filling(), "")], ids=str
)
def test_two_kinds_in_one_column_stop_the_file_or_refuse_it(column):
    model, rows = fitted(plan=column, other=(filling(), np.nan))
    assert "one kind of missing value" in refusal(model, rows)
    assert_exports_rightly(model, rows[:60], rows[:60].assign(other=np.nan).astype(object))
    with pytest.raises(Exception, match=r"cannot answer exactly: the model tells .* in plan"):
        answers(rows)


@pytest.mark.parametrize(
    ("name", "taken_for"), [("filled", "None"), ("none", "NaN"), ("none_filled", "NaN")]
)
def test_a_planted_bug_in_reading_missing_text_is_refused(monkeypatch, name, taken_for):
    monkeypatch.setattr(missing_text, "_meanings", lambda *_: [taken_for])
    model, rows = fitted(plan=EACH_KIND[name])
    assert "rows differ" in refusal(model, rows[:60])


def test_a_booster_always_tells_a_gap_from_the_empty_category():
    rows = pd.DataFrame({"plan": pd.Categorical(["a", "", None] * 60)})
    model = LGBMRegressor(n_estimators=3, min_data_per_group=5, verbose=-1)
    model.fit(rows, [0, 5, 9] * 60)
    assert "one kind of missing value" in refusal(model, rows.dropna())
