"""A file that an earlier release exported, in format 1, is still fed, checked and compared."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import TESTS

import onnx_parity

FROZEN = TESTS / "frozen" / "exported-format-1.onnx"
ROWS = pd.DataFrame({"age": [20, 35, np.nan, 61, 47, 29], "plan": ["free", "pro", np.nan] * 2})


def fitted():
    plans = make_pipeline(
        SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((SimpleImputer(), ["age"]), (plans, ["plan"]))
    return make_pipeline(columns, Ridge()).fit(ROWS, [1, 4, 2, 8, 5, 7])


def test_it_matches_its_model_and_a_new_export():
    assert onnx_parity.check(fitted(), ROWS, FROZEN).verdict == "pass"
    assert onnx_parity.export(fitted(), ROWS, "new.onnx").verdict == "pass"
    assert onnx_parity.compare(FROZEN, "new.onnx").verdict == "pass"
