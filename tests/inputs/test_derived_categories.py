"""Categories behind a step that changes their column."""

import numpy as np
import pandas as pd
import pytest
from editing import found
from plain_files import FILE, answers, assert_exports_rightly
from sklearn import preprocessing as pre
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import onnx_parity

CODES = np.repeat(np.arange(20) * 10, 30)[:, None]
TARGET = 10.0 * np.isin(CODES[:, 0], [10, 40, 70, 130])
RARE = CODES[:, 0] == 130
SHOPS = pd.DataFrame({"shop": [f"Shop {code}" for code in CODES[:, 0]]})


def without_spaces(frame):
    return frame.assign(shop=frame["shop"].str.strip())


def fitted(first, rows, last="one-hot"):
    steps = [pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False), Ridge()]
    if last == "booster":
        steps = [HistGradientBoostingRegressor(max_iter=2, categorical_features=[0])]
    return make_pipeline(first(), *steps).fit(rows, TARGET)


@pytest.mark.parametrize(
    ("first", "dtype", "last"),
    [
        (pre.MinMaxScaler, "f8", "one-hot"),
        (pre.MinMaxScaler, "f4", "one-hot"),
        (pre.MinMaxScaler, "i8", "one-hot"),
        (pre.MaxAbsScaler, "f8", "booster"),
    ],
)
def test_a_file_with_one_other_code_fails_although_no_row_has_it(first, dtype, last):
    rows, stale = CODES.astype(dtype), (CODES + RARE[:, None]).astype(dtype)
    model = fitted(first, rows, last)
    report = assert_exports_rightly(model, rows[~RARE], served=rows)
    assert report.coverage["categories"] == {"verified": 20, "total": 20, "unverified": []}

    assert_exports_rightly(fitted(first, stale, last), stale)
    assert abs(answers(rows[RARE]).ravel() - model.predict(rows[RARE])).min() > 1
    assert onnx_parity.check(model, rows[~RARE], FILE).verdict == "fail"


def test_a_code_that_only_the_file_knows_is_tried():
    rows = CODES.astype(float)
    assert_exports_rightly(fitted(pre.MinMaxScaler, rows), rows)
    model = fitted(pre.MinMaxScaler, rows)
    model[1].categories_[0] = np.delete(model[1].categories_[0], 13)
    model[1]._n_features_outs, model[2].n_features_in_ = [19], 19
    model[2].coef_ = np.delete(model[2].coef_, 13)
    assert onnx_parity.check(model, rows[~RARE], FILE).verdict == "fail"


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_does_not_excuse_a_lost_category_that_is_a_fraction(dtype):
    rows, stale = (CODES / 7).astype(dtype), ((CODES + RARE[:, None]) / 7).astype(dtype)
    assert_exports_rightly(fitted(pre.FunctionTransformer, stale), stale)
    model = fitted(pre.FunctionTransformer, rows)
    model[1].categories_[0] = np.sort(np.r_[model[1].categories_[0], stale[RARE][0]])
    model[1]._n_features_outs, model[2].n_features_in_ = [21], 21
    model[2].coef_ = np.insert(model[2].coef_, 13, model[2].coef_[13])  # the file lacks 130 alone
    assert onnx_parity.check(model, rows[~RARE], FILE).verdict == "fail"


def test_text_behind_another_encoder_is_verified_from_few_rows():
    report = assert_exports_rightly(fitted(pre.OrdinalEncoder, SHOPS), SHOPS[:40], served=SHOPS)
    assert report.coverage["categories"] == {"verified": 40, "total": 40, "unverified": []}


def test_text_behind_a_function_that_tidies_it():
    model = fitted(lambda: pre.FunctionTransformer(without_spaces), SHOPS)
    model[-1].coef_[0] = 0  # so that the file may miss "Shop 0" where it has a space
    assert_exports_rightly(model[1:], SHOPS)
    model[-1].coef_[list(model[1].categories_[0]).index("Shop 130")] = 0
    report = onnx_parity.check(model, pd.DataFrame({"shop": ["Shop 0 "]}), FILE)
    assert [found(report, name).status for name in ("data", "known-categories")] == ["pass", "fail"]


def test_bins_that_no_row_falls_in_raise_no_alarm():
    def bins():
        return pre.KBinsDiscretizer(10, encode="ordinal", strategy="uniform")

    rows = CODES.astype(float)
    report = assert_exports_rightly(fitted(bins, rows), rows[::599], served=rows)
    assert report.coverage["categories"]["verified"] == 10
