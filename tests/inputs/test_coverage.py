"""Every leaf, split, category and word is verified, or counted and named."""

import copy

import numpy as np
import onnx
import pandas as pd
import pytest
from editing import attribute, found, with_items, with_swapped
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import onnx_parity
from onnx_parity.convert.stock import export
from onnx_parity.reporting.terminal import as_text

RNG = np.random.default_rng(7)
X = RNG.normal(size=(900, 5)).astype("f")
Y = X[:, 0] + RNG.normal(size=900)
FOREST = RandomForestRegressor(12, random_state=0).fit(X, Y)
FOREST_FILE = export(FOREST, X, "test", {})
LEAVES = sum(tree.get_n_leaves() for tree in FOREST.estimators_)
NO_NAN = {"skip_probes": ["missing-values", "text-non-ascii"]}


def verdicts(fitted, rows, good, changed):
    return [
        onnx_parity.check(fitted, rows, changed, **NO_NAN).verdict,
        onnx_parity.compare(good, changed).verdict,
    ]


def test_a_pass_counts_every_leaf_and_says_what_it_rests_on():
    report = onnx_parity.check(FOREST, X[:20], FOREST_FILE, **NO_NAN)
    assert report.verdict == "pass"
    leaves = report.to_dict()["coverage"]["leaves"]
    assert leaves == {"verified": LEAVES, "total": LEAVES, "unverified": []}
    text = " ".join(as_text(report).split())
    for part in ("stands for predict", "Rows: 20", f"{LEAVES:,} of {LEAVES:,} leaves", "left out"):
        assert part in text
    assert "Feed it X as float32 [N, 5]" in text


@pytest.mark.parametrize("leaf", RNG.choice(LEAVES, 3).tolist())
def test_any_one_leaf(leaf):
    changed = with_items(FOREST_FILE, "target_weights", {leaf: lambda value: value + 0.5})
    assert verdicts(FOREST, X[:20], FOREST_FILE, changed) == ["fail", "fail"]


@pytest.mark.parametrize(
    ("name", "change"),
    [("nodes_values", lambda value: value + 1e-3), ("nodes_featureids", lambda n: (n + 1) % 5)],
)
def test_any_one_split(name, change):
    modes = attribute(FOREST_FILE, "nodes_modes").strings
    split = next(n for n in range(len(modes) - 500, len(modes)) if modes[n] != b"LEAF")
    changed = with_items(FOREST_FILE, name, {split: change})
    assert verdicts(FOREST, X[:20], FOREST_FILE, changed) == ["fail", "fail"]


def test_trees_in_another_order_raise_no_alarm():
    reordered = copy.deepcopy(FOREST)
    reordered.estimators_.reverse()
    assert verdicts(FOREST, X[:20], FOREST_FILE, export(reordered, X, "test", {})) == ["pass"] * 2


def test_a_leaf_behind_a_scaler():
    fitted = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)).fit(X * 50, Y)
    good = export(fitted, X, "test", {})
    changed = with_items(good, "target_weights", {700: lambda value: value + 5})
    assert verdicts(fitted, X[:5] * 50, good, changed) == ["fail", "fail"]


def test_a_split_that_other_trees_outvote():
    fitted = AdaBoostClassifier(n_estimators=9, random_state=0).fit(X, (Y > 0).astype(int))
    changed = export(fitted, X, "test", {"zipmap": False})
    stumps = [{a.name: a.floats for a in node.attribute} for node in changed.graph.node]
    deciding = [s for s in stumps if len({w > 0.5 for w in s.get("class_weights", ())}) == 2]
    deciding[-1]["nodes_values"][0] += 1e-4
    assert onnx_parity.check(fitted, X[:20], changed).verdict == "fail"


def test_a_threshold_one_step_off_that_the_median_of_the_trees_hides():
    fitted = AdaBoostRegressor(n_estimators=7, random_state=0).fit(X, Y)
    good = export(fitted, X, "test", {})
    assert onnx_parity.check(fitted, X[:20], good, strict=True, **NO_NAN).verdict == "pass"
    trees = [n for n, node in enumerate(good.graph.node) if node.op_type.startswith("Tree")]
    for tree in trees:
        changed = copy.deepcopy(good)
        modes = next(a for a in changed.graph.node[tree].attribute if a.name == "nodes_modes")
        modes.strings[1] = b"BRANCH_LT"
        assert onnx_parity.check(fitted, X[:20], changed, strict=True, **NO_NAN).verdict == "fail"


def stump(weights):
    tensor = lambda values, dtype: onnx.numpy_helper.from_array(np.array(values, dtype))  # noqa: E731
    node = onnx.helper.make_node(
        "TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, tree_roots=[0],
        nodes_featureids=[0, 1], nodes_modes=tensor([0, 4], "B"),
        nodes_splits=tensor([0.5, 7777], "f"),
        nodes_truenodeids=[0, 1], nodes_trueleafs=[1, 1], nodes_falsenodeids=[1, 2],
        nodes_falseleafs=[0, 1], leaf_targetids=[0, 0, 0], leaf_weights=tensor(weights, "f"),
    )  # fmt: skip
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 5]>'
        "g (float[N, 2] x) => (float[N, 1] y) {}"
    )
    model.graph.node.append(node)
    return model


def test_the_newer_tree_operator():
    assert (
        onnx_parity.compare(stump([1, 2, 3]), stump([1, 2, 3])).coverage["leaves"]["verified"] == 3
    )
    assert onnx_parity.compare(stump([1, 2, 3]), stump([1, 9, 3])).verdict == "fail"


def test_any_one_word():
    words = [f"term{number}x" for number in range(1500)]
    documents = np.array([" ".join(words[start::100]) for start in range(100)], object)
    fitted = make_pipeline(TfidfVectorizer(), Ridge()).fit(documents, Y[:100])
    good = export(fitted, documents, "test", {})
    report = onnx_parity.check(fitted, documents[:3], good, **NO_NAN)
    assert (report.verdict, report.coverage["words"]["verified"]) == ("pass", 1500)
    changed = with_items(good, "coefficients", {1234: lambda weight: weight + 1})
    assert verdicts(fitted, documents[:3], good, changed) == ["fail", "fail"]


def test_any_one_category():
    shops = np.array([[f"shop {number}"] for number in range(900)], object)
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(shops, Y)
    good = export(fitted, shops, "test", {})
    assert verdicts(fitted, shops[:3], good, good) == ["pass", "pass"]
    changed = with_swapped(good, "cats_strings", 801, 802)
    assert verdicts(fitted, shops[:3], good, changed) == ["fail", "fail"]
    left_out = onnx_parity.check(fitted, shops[:3], good, skip_probes=["known-categories"])
    assert left_out.coverage["categories"]["verified"] == 0
    assert "Not verified: categories such as 'shop 0'" in " ".join(as_text(left_out).split())


@pytest.mark.parametrize("encoder", [OneHotEncoder(handle_unknown="ignore"), OrdinalEncoder()])
def test_a_wrong_category_in_front_of_equal_trees(encoder):
    """Each shop matters only where one narrow range of a number leads."""
    frame = pd.DataFrame({"shop": [f"s{n % 50:02}" for n in range(900)], "x": X[:, 0]})
    frame.loc[:49, "x"] = np.float32(0.12345)
    target = np.r_[np.arange(50.0), np.zeros(850)]
    columns = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    fitted = make_pipeline(columns, DecisionTreeRegressor(random_state=0)).fit(frame, target)
    good = export(fitted, frame, "test", {})
    name = "cats_strings" if isinstance(encoder, OneHotEncoder) else "keys_strings"
    assert verdicts(fitted, frame[50:90], good, good) == ["pass", "pass"]
    for shop in (7, 31):
        changed = with_swapped(good, name, shop, shop + 1)
        report = onnx_parity.check(
            fitted, frame[50:90], changed, skip_probes=["missing*", "*boundaries", "leaves"]
        )
        assert found(report, "known-categories").status == "fail"
        assert onnx_parity.compare(good, changed).verdict == "fail"


def test_missing_text_is_probed_although_no_row_has_any():
    frame = pd.DataFrame({"size": np.array(["s", "m", None], object)[np.arange(900) % 3]})
    frame = frame.fillna(np.nan)
    steps = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    fitted = make_pipeline(make_column_transformer((steps, ["size"])), LogisticRegression())
    fitted.fit(frame, np.arange(900) % 3 == 0)
    without_imputer = copy.deepcopy(fitted)
    without_imputer[0].transformers_[0][1].steps.pop(0)
    model = export(without_imputer, frame.dropna(), "test", {"zipmap": False})
    report = onnx_parity.check(fitted, frame.dropna(), model)
    assert (found(report, "data").status, found(report, "missing-values").status) == (
        "pass",
        "fail",
    )
    assert "Missing text in size is the empty string" in found(report, "data").basis["feeding"]
