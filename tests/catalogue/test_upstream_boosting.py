"""Reproduces the expectations for the boosting libraries with none of this project's code."""

import tomllib
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import xgboost
from catboost.utils import convert_to_onnx_object
from onnxmltools.convert.common.data_types import FloatTensorType

onnxruntime.set_default_logger_severity(4)

X = np.random.default_rng(3).normal(size=(300, 3)).astype("f")
AMOUNT = np.exp(X[:, 0] / 2 - X[:, 1] / 3)
TWO, THREE = (np.argsort(np.argsort(AMOUNT)) * count // len(X) for count in (2, 3))
PAIR = np.c_[AMOUNT, -AMOUNT]
XGB = {"n_estimators": 4, "n_jobs": 1}
LGB = {"n_estimators": 4, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 4, "thread_count": 1, "verbose": 0, "allow_writing_files": False}


def exported(model, rows=X):
    """Return the last output of the stock export."""
    types = {"initial_types": [("X", FloatTensorType([None, 3]))], "target_opset": 15}
    if isinstance(model, catboost.CatBoost):
        file = convert_to_onnx_object(model)
    elif isinstance(model, lightgbm.LGBMModel):
        file = onnxmltools.convert_lightgbm(model, zipmap=False, **types)
    else:
        file = onnxmltools.convert_xgboost(model, **types)
    session = onnxruntime.InferenceSession(file.SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: rows})[-1]
    return pd.DataFrame(found).to_numpy().squeeze()


def agrees(model, rows=X, fed=None):
    expected = getattr(model, "predict_proba", model.predict)(rows)
    return np.allclose(exported(model, rows if fed is None else fed), expected, atol=1e-4)


def test_every_expectation_is_reproduced():
    file = Path(__file__).parents[2] / "configs" / "expectations" / "boosting.toml"
    names = {entry["name"] for entry in tomllib.loads(file.read_text())["expectation"]}
    tests = {name[5:].replace("_", "-") for name in globals() if name.startswith("test_")}
    assert names == tests - {"every-expectation-is-reproduced"}


def test_xgboost_sparse_zeros():
    dense = np.where(X > 0.5, X, 0)
    sparse = scipy.sparse.csr_matrix(dense)
    assert not agrees(xgboost.XGBRegressor(**XGB).fit(sparse, AMOUNT), sparse, dense)
    assert agrees(xgboost.XGBRegressor(**XGB).fit(dense, AMOUNT), dense)


def test_xgboost_missing_link():
    assert not agrees(xgboost.XGBRegressor(objective="reg:logistic", **XGB).fit(X, TWO))
    assert not agrees(xgboost.XGBClassifier(objective="multi:softmax", **XGB).fit(X, THREE))
    assert agrees(xgboost.XGBClassifier(**XGB).fit(X, TWO))
    assert agrees(xgboost.XGBClassifier(**XGB).fit(X, THREE))


def test_xgboost_several_targets():
    assert np.ptp(exported(xgboost.XGBRegressor(**XGB).fit(X, PAIR))[:, 1]) == 0
    assert agrees(xgboost.XGBRegressor(**XGB).fit(X, AMOUNT))


def test_xgboost_forest_classes():
    assert not agrees(xgboost.XGBClassifier(num_parallel_tree=2, **XGB).fit(X, THREE))


def test_xgboost_dart():
    with pytest.raises(KeyError, match="gbtree_model_param"):
        exported(xgboost.XGBRegressor(booster="dart", **XGB).fit(X, AMOUNT))


def test_xgboost_column_names():
    model = xgboost.XGBRegressor(**XGB).fit(pd.DataFrame(X, columns=["u", "v", "w"]), AMOUNT)
    with pytest.raises(RuntimeError, match="feature names should follow"):
        exported(model)


def test_lightgbm_rounded_splits():
    model = lightgbm.LGBMRegressor(**LGB).fit(X, AMOUNT)
    splits = model.booster_.trees_to_dataframe().query("split_feature == 'Column_0'")
    rows = X[: len(splits)].copy()
    rows[:, 0] = splits["threshold"]
    assert (agrees(model), agrees(model, rows)) == (True, False)


def test_lightgbm_one_vs_all():
    assert not agrees(lightgbm.LGBMClassifier(objective="multiclassova", **LGB).fit(X, THREE))
    assert agrees(lightgbm.LGBMClassifier(**LGB).fit(X, THREE))


def test_lightgbm_forest_classifier():
    forest = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
    assert not agrees(lightgbm.LGBMClassifier(**forest, **LGB).fit(X, TWO))


def test_lightgbm_zero_as_missing():
    rows = np.where(X > 1, 0, X)
    model = lightgbm.LGBMRegressor(zero_as_missing=True, **LGB).fit(rows, AMOUNT)
    assert not agrees(model, rows)
    assert agrees(model, rows, np.where(rows == 0, np.nan, rows))


def test_catboost_wrong_link():
    model = catboost.CatBoostRegressor(loss_function="Poisson", **CAT).fit(X, AMOUNT)
    np.testing.assert_allclose(np.exp(exported(model)), model.predict(X), rtol=1e-5)
    model = catboost.CatBoostClassifier(loss_function="MultiClassOneVsAll", **CAT).fit(X, THREE)
    softmax = scipy.special.softmax(model.predict(X, "RawFormulaVal"), axis=1)
    assert (agrees(model), np.allclose(exported(model), softmax)) == (False, True)


def test_catboost_several_targets():
    model = catboost.CatBoostRegressor(loss_function="MultiRMSE", **CAT).fit(X, PAIR)
    with pytest.raises(Exception, match="tree_ensemble_attribute"):
        exported(model)


def test_catboost_grow_policy():
    model = catboost.CatBoostRegressor(grow_policy="Depthwise", **CAT).fit(X, AMOUNT)
    with pytest.raises(catboost.CatBoostError, match="oblivious"):
        exported(model)
