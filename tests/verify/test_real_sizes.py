"""The short cuts for wide tables and large forests give what the long way gives."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from onnx_parity.convert.stock import stock_file
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.onnx_runner import REFERENCE_ENGINE
from onnx_parity.engines.opening import open_session
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph import reading as graphs
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.table import Table

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 100))).add_prefix("c").assign(c41=1.0)
NAMES = list(ROWS)


@pytest.mark.parametrize(
    ("step", "expected", "most_calls"),
    [
        (StandardScaler(), [], 8),
        (SelectKBest(), [], 8),
        (VarianceThreshold(), [41], 101),
        (
            make_column_transformer((SimpleImputer(), NAMES[:30]), (StandardScaler(), NAMES[31:])),
            list(range(31)),
            12,
        ),
    ],
)
def test_the_columns_that_take_nan_are_found_with_few_calls(step, expected, most_calls):
    model, table, calls = make_pipeline(step, Ridge()).fit(ROWS, ROWS["c0"] > 0), Table(ROWS), []

    def build(columns):
        calls.append(columns)
        return table.build(columns)

    context = ProbeContext(source_of(model).structure(), build, table.columns, 0)
    assert (context.open_to_nan, len(calls) <= most_calls) == (expected, True)


def none_as_a(cells):
    return np.where(np.equal(cells.to_numpy(), None), "a", cells)


@pytest.mark.parametrize("width", [4, 120])
def test_the_missing_text_of_each_column_is_found_with_few_calls(width):
    """Only the model's answers show that the third column fills None, and the others do not."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.choice(["a", "b"], (60, width)), dtype=object).add_prefix("t")
    one_hot, calls, table = OneHotEncoder(handle_unknown="ignore"), [], Table(rows)
    filling = make_pipeline(FunctionTransformer(none_as_a), one_hot)
    steps = make_column_transformer((filling, ["t2"]), remainder=one_hot)
    model = make_pipeline(steps, Ridge()).fit(rows, rng.normal(size=60))

    def build(columns):
        calls.append(columns)
        return table.build(columns)

    blanks = ProbeContext(source_of(model).structure(), build, table.columns, 0).blanks
    assert blanks == {**{n: [np.nan] for n in range(width)}, 2: [None]}
    assert len(calls) <= 25


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (RandomForestRegressor(3), 9),
        (RandomForestClassifier(3), 2),
        (RandomForestClassifier(3), 3),
        (GradientBoostingClassifier(n_estimators=3), 2),
    ],
)
def test_the_witness_gives_the_same_on_the_nodes_that_its_rows_reach(model, classes, monkeypatch):
    rows = ROWS.to_numpy("f")[:, :5]
    model.set_params(random_state=0).fit(rows, np.arange(60) % classes)
    file = stock_file(source_of(model), rows, "test")[0].SerializeToString()
    feeds = {"X": np.where(rows > 1, np.nan, rows)[:40]}
    whole = open_session(TargetSpec(engine="reference"), file)(feeds)
    monkeypatch.setattr(graphs, "LARGE_FOREST", 1)
    np.testing.assert_equal(open_session(REFERENCE_ENGINE, file)(feeds), whole)
