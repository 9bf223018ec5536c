"""A bug in the reader that the converter and the judge share must not give a file."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, RandomForestRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import onnx_parity
from onnx_parity.convert.steps import trees as converter
from onnx_parity.core.results.report import verdict_of
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.frameworks.boosting.libraries import Boosted, library_of
from onnx_parity.frameworks.sklearn import structure
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.coverage.confirming import contradictions
from onnx_parity.jobs.conversion import convert
from onnx_parity.jobs.own_model import examine_objects

RNG = np.random.default_rng(0)
X = np.where(RNG.random((400, 6)) < 0.1, np.nan, RNG.normal(size=(400, 6)))
Y = np.nansum(X, axis=1) + RNG.normal(size=400)
CLASSES = np.digitize(Y, [-1, 1])
FRAME = pd.DataFrame(X).add_prefix("x").assign(k=pd.Categorical(RNG.choice(list("abcdefgh"), 400)))
BY_CATEGORY = Y + 4 * (FRAME.k.cat.codes % 2)
WIDE = scipy.sparse.random(400, 1000, density=0.03, format="csr", random_state=0)
SMALL = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1}
LIGHT = SMALL | {"verbose": -1, "min_data_per_group": 5, "min_child_samples": 3}
CAT = {"iterations": 3, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
MODELS = {
    "forest": (RandomForestRegressor(random_state=0, **SMALL), X, Y),
    "histogram": (HistGradientBoostingRegressor(max_iter=3, max_depth=3), FRAME, BY_CATEGORY),
    "xgboost": (XGBRegressor(enable_categorical=True, **SMALL), FRAME, BY_CATEGORY),
    "lightgbm": (LGBMRegressor(**LIGHT), FRAME, BY_CATEGORY),
    "catboost": (CatBoostRegressor(**CAT), X, Y),
}
SUITE = adhoc_suite("test", skip_probes=["*"]).model_copy(update={"explain_seconds": 0})


@functools.cache
def fitted(name):
    model, rows, target = MODELS[name]
    return model.fit(rows, target), rows


def last_split(tree):
    """Return a split on a number that ends in two leaves, and whose feature the path lacks."""
    ends = tree.numeric & ~tree.inner[tree.left] & ~tree.inner[tree.right]
    for split in np.flatnonzero(ends & (np.abs(tree.thresholds) < 10)):
        above = split
        while (above := tree.parents[above]) >= 0 and tree.features[above] != tree.features[split]:
            pass
        if above < 0:
            return split
    raise AssertionError("the tree has no such split")


def changed(tree, name, node, value):
    values = getattr(tree, name).copy()
    values[node] = value
    return replace(tree, **{name: values})


def dropped_subtree(tree):
    split = last_split(tree)
    tree = changed(tree, "values", split, tree.values[tree.left[split]])
    return changed(changed(tree, "left", split, -1), "right", split, -1).without_unreachable_nodes()


def moved_threshold(direction, tree):
    split = last_split(tree)
    step = np.spacing(np.float32(tree.cuts[split])) if tree.rounds_to_float32 else 0
    moved = np.nextafter(tree.thresholds[split] + direction * abs(step), direction * np.inf)
    return changed(tree, "thresholds", split, moved)


def flipped_nan(tree):
    return changed(tree, "nan_left", last_split(tree), ~tree.nan_left[last_split(tree)])


def other_feature(tree):
    return changed(tree, "features", last_split(tree), tree.features[last_split(tree)] % 5 + 1)


def changed_leaf(tree):
    leaf = tree.left[last_split(tree)]
    return changed(tree, "values", leaf, tree.values[leaf] * 1.0001)


def dropped_category(tree):
    node, members = min(tree.category_sets.items())
    return replace(tree, category_sets={**tree.category_sets, node: members[:-1]})


BUGS = {
    "subtree": dropped_subtree,
    "threshold up": functools.partial(moved_threshold, 1),
    "threshold down": functools.partial(moved_threshold, -1),
    "nan": flipped_nan,
    "feature": other_feature,
    "leaf": changed_leaf,
}


def plant(monkeypatch, model, bug):
    """Change the tables for the converter and the judge alike. A bug of None drops a tree."""
    if isinstance(model, Boosted):
        framework = library_of(model)[0]
        right = framework.ensemble(model)
        trees = [*right.trees[:-1], bug(right.trees[-1])] if bug else right.trees[:-1]
        wrong = replace(right, trees=trees, targets=right.targets[: len(trees)])
        monkeypatch.setattr(framework, "ensemble", lambda *_: wrong)
        return
    name = "tree_table" if hasattr(model, "estimators_") else "histogram_table"
    last = model.estimators_[-1] if name == "tree_table" else model._predictors[-1][0]
    read = getattr(structure, name)
    for module in (structure, converter):
        monkeypatch.setattr(module, name, lambda own: bug(read(own)) if own is last else read(own))


def exported(model, rows):
    file = convert("models/m", source_of(model), rows, "repaired")
    return examine_objects(SUITE, "models/m", model, rows, file, "repaired").checks


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        *(pytest.param(n, bug, id=f"{n}-{kind}") for n in MODELS for kind, bug in BUGS.items()),
        *((name, dropped_category) for name in ("histogram", "xgboost", "lightgbm")),
        *((name, None) for name in ("xgboost", "lightgbm", "catboost")),
    ],
)
def test_a_misread_tree_is_refused_whatever_the_rows_reach(monkeypatch, name, bug):
    model, rows = fitted(name)
    plant(monkeypatch, model, bug)
    checks = exported(model, rows[:20])
    assert verdict_of(checks) != "pass"
    [message] = [check.message for check in checks if check.kind == "coverage"]
    assert "misread" in message
    assert "This is a bug of onnx-parity" in message
    leaves = next(check.coverage["leaves"] for check in checks if check.coverage)
    assert leaves["verified"] < leaves["total"]


@pytest.mark.parametrize("name", MODELS)
def test_the_same_models_pass_with_the_right_reader(name):
    model, rows = fitted(name)
    assert verdict_of(exported(model, rows[:20])) == "pass"


class Misread(RandomForestRegressor):
    """Plants the bug in whichever worker unpickles it."""

    def __reduce__(self):
        return with_planted_bug, (fitted("forest")[0],)


def with_planted_bug(model):
    plant(pytest.MonkeyPatch(), model, changed_leaf)
    return model


def test_export_writes_no_file_from_a_misread_tree(tmp_path):
    model = Misread(random_state=0, **SMALL).fit(X, Y)
    report = onnx_parity.export(model, X[:20], tmp_path / "model.onnx")
    assert report.verdict == "incomplete"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "rows", "target"),
    [
        (RandomForestRegressor(2, random_state=0), WIDE, Y),
        (RandomForestRegressor(2, random_state=0), X, Y * 0),
        (IsolationForest(n_estimators=3, max_features=3, random_state=0), X, None),
        (XGBRegressor(**SMALL), WIDE, Y),
        (XGBClassifier(booster="dart", rate_drop=0.5, **SMALL), X, CLASSES),
        (XGBRegressor(booster="dart", rate_drop=0.5, num_parallel_tree=2, **SMALL), X, Y),
        (XGBRFClassifier(**SMALL), X, CLASSES),
        (XGBRegressor(tree_method="exact", gamma=9, **SMALL), X, Y),
        (LGBMRegressor(zero_as_missing=True, **LIGHT), WIDE, Y),
        (LGBMRegressor(**LIGHT), np.round(X), Y),
        (LGBMClassifier(boosting_type="rf", subsample=0.5, subsample_freq=1, **LIGHT), X, CLASSES),
        (CatBoostRegressor(nan_mode="Max", **CAT), X, Y),
        (CatBoostClassifier(grow_policy="Lossguide", **CAT), X, CLASSES),
        (CatBoostRegressor(**CAT), WIDE, Y),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_library_confirms_a_right_table(model, rows, target):
    [trees] = source_of(model.fit(rows, target)).structure().library_trees
    assert trees.tables
    assert not list(contradictions(trees))
