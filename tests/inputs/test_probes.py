import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import export_checks

from onnx_parity.core.suites import names
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.probes import all_probes
from onnx_parity.inputs.probes.boundaries import MOST_SPLITS
from onnx_parity.inputs.probes.context import MOST_ROWS, ProbeContext
from onnx_parity.inputs.table import Table

PROBES = all_probes()
RNG = np.random.default_rng(1)
X = RNG.uniform(1, 9, size=(200, 3)).astype("f")
Y = np.sin(X).sum(axis=1)
FRAME = pd.DataFrame(
    {
        "size": X[:, 0],
        "colour": ["rare", *RNG.choice(["red", "green"], 199)],
        "note": RNG.choice(["big red box", "small café", "big box"], 200),
    }
)
COLUMNS = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["size"]),
    (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
    (CountVectorizer(ngram_range=(1, 2)), "note"),
)
MIXED = make_pipeline(COLUMNS, DecisionTreeRegressor(max_depth=4, random_state=0)).fit(FRAME, Y)
BOOSTED = make_pipeline(COLUMNS, HistGradientBoostingRegressor(max_iter=3)).fit(FRAME, Y)
LINEAR = make_pipeline(COLUMNS, RidgeClassifier()).fit(FRAME, X[:, 0] > 5)
NEAREST = make_pipeline(COLUMNS, KNeighborsRegressor()).fit(FRAME, Y)


def probe(name, estimator, rows, seed=0):
    table = Table(rows)
    columns = PROBES[name](
        ProbeContext(
            source_of(estimator).structure(), table.build, take(table.columns, slice(None)), seed
        )
    )
    return None if columns is None else table.build(columns)


def splits_straddled(tree, seen):
    """Return the nodes at which some three neighbouring probe rows part ways."""
    paths = tree.decision_path(seen).toarray().reshape(-1, 3, tree.tree_.node_count)
    visited = paths.any(axis=1)
    inner = np.flatnonzero(tree.tree_.children_left >= 0)
    both = (
        visited[:, tree.tree_.children_left[inner]] & visited[:, tree.tree_.children_right[inner]]
    )
    return both.any(axis=0)


def test_every_name_has_its_code():
    assert {
        "single-row",
        "leaves",
        "sizes",
        "padding",
        "input-types",
        *PROBES,
    } == set(names.PROBES)


@pytest.mark.parametrize("name", names.CODE_PROBES)
def test_the_probes_for_own_code_apply_to_no_other_model(name):
    assert probe(name, MIXED, FRAME) is None


@pytest.mark.parametrize("name", [name for name in PROBES if name not in names.CODE_PROBES])
def test_every_probe_applies_to_a_mixed_pipeline_and_is_seeded(name):
    rows = FRAME[1:]
    before = rows.copy()
    special = {"firm-boundaries": BOOSTED, "decision-boundaries": LINEAR, "fitted-tables": NEAREST}
    fitted = special.get(name, MIXED)
    first = probe(name, fitted, rows)
    assert len(first)
    assert list(first.dtypes) == list(FRAME.dtypes)
    assert first.equals(probe(name, fitted, rows))
    assert not first.equals(probe(name, fitted, rows, seed=1))
    assert rows.equals(before)


@pytest.mark.parametrize(
    "before",
    ["passthrough", StandardScaler(), FunctionTransformer(np.log), PowerTransformer("box-cox")],
    ids=repr,
)
@pytest.mark.parametrize("rows", [1, 200])
def test_each_split_is_reached_and_straddled(before, rows):
    steps = make_pipeline(before, DecisionTreeRegressor(max_depth=5, random_state=0)).fit(X, Y)
    found = probe("boundaries", steps, X[:rows])
    assert splits_straddled(steps[-1], steps[:-1].transform(found)).all()
    assert (np.abs(np.diff(found.reshape(-1, 3, 3), axis=1)) < 2e-6).all()


def test_most_splits_are_straddled_behind_a_rotation():
    steps = make_pipeline(PCA(), DecisionTreeRegressor(max_depth=4, random_state=0)).fit(X, Y)
    found = probe("boundaries", steps, X)
    assert splits_straddled(steps[-1], steps[0].transform(found)).mean() > 0.6


def test_bin_edges_are_straddled():
    bins = KBinsDiscretizer(4, encode="ordinal").fit(X)
    codes = bins.transform(probe("boundaries", bins, X)).reshape(-1, 3, 3)
    assert (codes[:, 0] != codes[:, 2]).sum() == 3 * 3  # three inner edges for each column


def test_probes_are_bounded():
    wide = RNG.normal(size=(100, 2000)).astype("f")
    forest = RandomForestRegressor(30, max_features=2, random_state=0).fit(wide, Y[:100])
    assert len(probe("boundaries", forest, wide)) == 3 * MOST_SPLITS
    assert len(probe("far-values", forest, wide)) == MOST_ROWS


def test_numbers():
    ridge = Ridge().fit(X, Y)
    gaps = np.isnan(probe("missing-values", ridge, X))
    assert {tuple(row) for row in gaps} == {(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)}
    assert (probe("zeros", ridge, X) == 0).all(axis=1).any()
    assert (probe("negatives", ridge, X) < 0).any(axis=1).all()
    assert np.abs(probe("far-values", ridge, X)).max() == pytest.approx(1000 * X.max())
    assert np.isfinite(probe("far-values", ridge, X * np.float32(1e37))).all()


def test_the_answer_steps_at_each_split_although_leaves_repeat():
    tree = DecisionTreeClassifier(random_state=0).fit(X, Y > 0)
    rows = probe("boundaries", tree, X)
    assert (tree.predict(rows[::3]) != tree.predict(rows[2::3])).mean() > 0.95


def test_a_nan_reaches_splits_that_few_rows_do():
    fitted = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)).fit(X, Y)
    rows, tree = probe("missing-values", fitted, X), fitted[-1]
    inner = tree.tree_.children_left >= 0
    visits = tree.decision_path(fitted[0].transform(rows)).toarray().astype(bool)
    met = (visits & np.isnan(rows)[:, tree.tree_.feature]).any(axis=0) & inner
    # A NaN cannot reach a split if an earlier one on the same column sends it the other way.
    many = np.random.default_rng(0).uniform(1, 9, size=(9000, 3)).astype("f")
    many[np.arange(9000), np.arange(9000) % 3] = np.nan
    paths = tree.decision_path(fitted[0].transform(many)).toarray().astype(bool)
    reachable = (paths & np.isnan(many)[:, tree.tree_.feature]).any(axis=0) & inner
    assert reachable.sum() > 30
    assert not (reachable & ~met).any()


def test_categories_and_text_come_from_the_model_and_not_the_rows():
    rows = FRAME[FRAME.note == "big box"][1:]
    assert "rare" in set(probe("known-categories", MIXED, rows).colour)
    assert not set(probe("unseen-categories", MIXED, rows).colour) & set(FRAME.colour)
    assert set(probe("empty-categories", MIXED, rows).colour) == {""}
    assert "red box" in set(probe("text-vocabulary", MIXED, rows).note)
    assert "red a box" in set(probe("text-short-words", MIXED, rows).note)
    assert "small café" in set(probe("text-non-ascii", MIXED, rows).note)


def test_rows_that_the_estimator_refuses_are_dropped():
    columns = make_column_transformer((SimpleImputer(), [0]), remainder="passthrough")
    checks = export_checks(make_pipeline(columns, Ridge()).fit(X, Y), X)
    assert (checks["missing-values"].status, checks["missing-values"].rows) == ("pass", 16)
    refused = export_checks(Ridge().fit(X, Y), X)["missing-values"]
    assert (refused.status, refused.failure) == ("skipped", "rejected")
