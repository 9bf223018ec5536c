"""Files that build no wide matrix answer as their models do, and the judge sees their faults."""

import functools

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from editing import attribute, with_items, with_largest_table_changed, with_swapped
from onnx import helper
from plain_files import FILE, answers, assert_exports_function, assert_exports_rightly
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.passes.gaps import has_no_nan
from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.passes.products import product
from onnx_parity.convert.passes.tree_features import split_features
from onnx_parity.convert.stock import stock_file
from onnx_parity.convert.text import counting
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph.arithmetic import one_hot
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.values import DOUBLE, TEXT, Value, joined
from onnx_parity.inputs.feeding import Feeder
from onnx_parity.inputs.graph_terms import counting_nodes
from onnx_parity.inputs.table import Table
from onnx_parity.trees.table import Tree


def sales(seed, count=1500, shops=600):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(shops, size=count)
    table = pd.DataFrame(
        {
            "shop": [f"s{n}" for n in numbers],
            "town": rng.choice(list("abcde"), count),
            "price": rng.normal(size=count),
        }
    )
    return table, numbers % 7 + (table["town"] == "b") + abs(table["price"])


def notes(seed, count=300, words=250):
    rng = np.random.default_rng(seed)
    known = [*(f"w{n}" for n in range(words)), "the", "of", "Größe", "ΟΔΟΣ"]
    return [" ".join(rng.choice(known, rng.integers(14))) for _ in range(count)]


SALES, AMOUNT = sales(0)
FRESH_SALES = sales(1, 200, shops=700)[0]
NOTES = notes(0)
TOPIC = np.array([("w1" in note) + ("w7" in note) for note in NOTES])
FRESH_NOTES = [*notes(1, 100, words=300), "", "the of", "w1 " * 500, "w1 the w2 of of w3"]


def encoding(*last, unknown="ignore", **settings):
    encoder = OneHotEncoder(handle_unknown=unknown)
    branches = (encoder, ["shop", "town"]), (StandardScaler(), ["price"])
    return make_pipeline(make_column_transformer(*branches, **settings), *last)


def file_of(model, rows):
    return exact_file(source_of(model), rows).model()


def widest_value(rows):
    """Return the most elements that a value inside the file has, for each row."""
    model, table = onnx.load(FILE), Table(rows)
    feeds = Feeder(model, table).feeds(table.columns)
    skipped = ("SequenceEmpty", "Optional")
    names = [node.output[-1] for node in model.graph.node if node.op_type not in skipped]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    return max(value.size for value in values) / len(table)


@pytest.fixture
def small_vocabularies_are_sparse(monkeypatch):
    monkeypatch.setattr(counting, "_WIDEST_DENSE", 10)


@pytest.mark.parametrize(
    "model",
    [
        encoding(LogisticRegression()),
        encoding(PoissonRegressor(alpha=0.01)),
        encoding(StandardScaler(), Ridge(), sparse_threshold=0),
        encoding(MLPClassifier((4,), max_iter=5, random_state=0)),
        encoding(RandomForestRegressor(4, max_depth=6, random_state=0)),
        encoding(RandomForestRegressor(9, max_depth=20, max_features=0.3, random_state=0)),
        encoding(StandardScaler(), GradientBoostingRegressor(n_estimators=9), sparse_threshold=0),
        encoding(xgboost.XGBRegressor(n_estimators=9)),
        encoding(lightgbm.LGBMRegressor(n_estimators=9, min_child_samples=2, verbose=-1)),
    ],
    ids=lambda model: type(model[-1]).__name__,
)
def test_one_hot_columns_are_not_built(model):
    model.fit(SALES, AMOUNT.astype(int) % 3)
    report = assert_exports_rightly(model, SALES[:200], FRESH_SALES)
    assert widest_value(FRESH_SALES) < 0.7 * model[-1].n_features_in_
    assert all(own["verified"] == own["total"] for own in report.coverage.values())


def test_a_model_whose_weights_are_all_zero_passes():
    assert_exports_rightly(encoding(Lasso(100)).fit(SALES, AMOUNT), SALES[:50])


def test_traced_code_gets_the_same_form():
    front = encoding(sparse_threshold=0).fit(SALES)
    linear = Ridge().fit(front.transform(SALES), AMOUNT)
    forest = RandomForestRegressor(3, max_depth=5).fit(front.transform(SALES), AMOUNT)

    def blend(rows):
        features = front.transform(rows.assign(price=rows["price"].clip(-2, 2)))
        return (linear.predict(features) + forest.predict(features)) / 2

    assert_exports_function(blend, SALES[:100], FRESH_SALES)
    assert widest_value(FRESH_SALES) < 100


@pytest.mark.usefixtures("small_vocabularies_are_sparse")
@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(ngram_range=(1, 3), stop_words=["the", "of"]), LogisticRegression()],
        [TfidfVectorizer(ngram_range=(2, 2), sublinear_tf=True, norm="l1"), Ridge()],
        [CountVectorizer(binary=True), TfidfTransformer(), MaxAbsScaler(), MultinomialNB()],
        [CountVectorizer(dtype=np.int16), BernoulliNB()],
        [TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 5)), LogisticRegression()],
        [CountVectorizer(), RandomForestRegressor(3, max_depth=4, random_state=0)],
        [TfidfVectorizer(), xgboost.XGBRegressor(n_estimators=3, max_depth=3)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_terms_are_counted_without_a_wide_matrix(steps):
    model = make_pipeline(*steps).fit(NOTES, TOPIC)
    assert_exports_rightly(model, NOTES[:50], FRESH_NOTES)
    assert widest_value(NOTES) < 0.7 * len(steps[0].vocabulary_)
    method = getattr(model, "predict_proba", model.predict)
    np.testing.assert_allclose(answers(["", "?"]).ravel(), method(["", "?"]).ravel(), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_the_sum_of_a_long_document_does_not_drift(dtype):
    texts, rng = notes(2, 1200), np.random.default_rng(0)
    model = make_pipeline(CountVectorizer(ngram_range=(1, 2), dtype=dtype), Ridge())
    model.fit(texts, np.arange(1200) % 5)
    model[-1].coef_ = rng.uniform(1, 2, len(model[-1].coef_))
    onnx.save(file_of(model, texts), FILE)
    long = [" ".join(texts * 9)]
    np.testing.assert_allclose(answers(long).ravel(), model.predict(long), rtol=2e-7)


@pytest.mark.parametrize("last", [Ridge(), DecisionTreeRegressor(max_depth=2)])
def test_categories_that_are_float32_numbers(last):
    rows = np.random.default_rng(0).integers(4, size=(200, 2)).astype(np.float32)
    model = make_pipeline(OneHotEncoder(dtype=np.float32, handle_unknown="ignore"), last)
    assert_exports_rightly(model.fit(rows, (rows[:, 0] == 1) * 2 + (rows[:, 1] == 2)), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_probabilities_of_one_class_against_the_rest_keep_their_shares(dtype):
    rows = np.random.default_rng(0).normal(size=(60, 2)).astype(dtype)
    model = SGDClassifier("log_loss", random_state=0).fit(rows, np.arange(60) % 3)
    model.intercept_[:], model.coef_[:] = [-50, -51, -60], model.coef_ / 100
    assert_exports_rightly(model, rows)


def test_a_large_vocabulary_is_sparse_and_the_judge_reads_it():
    texts = notes(2, 1200)
    model = make_pipeline(CountVectorizer(ngram_range=(1, 2)), Ridge())
    file = file_of(model.fit(texts, np.arange(1200) % 5), texts)
    [(node, terms)] = counting_nodes(file)
    assert node.op_type == "LabelEncoder"
    assert {" ".join(term) for term in terms} == set(model[0].vocabulary_)


@pytest.mark.usefixtures("small_vocabularies_are_sparse")
@pytest.mark.parametrize("portable", [False, True])
def test_compare_finds_the_wrong_weight_of_one_pair_of_words(portable):
    model = make_pipeline(CountVectorizer(ngram_range=(1, 2)), Ridge()).fit(NOTES, TOPIC)
    assert onnx_parity.export(model, NOTES[:20], FILE, portable=portable).verdict == "pass"
    names = model[0].get_feature_names_out()
    unseen = next(n for n, name in enumerate(names) if " " in name and name not in NOTES[0].lower())
    wrong = with_largest_table_changed(onnx.load(FILE), unseen)
    assert onnx_parity.compare(FILE, FILE, {"X": NOTES[:1]}).verdict == "pass"
    assert onnx_parity.compare(FILE, wrong, {"X": NOTES[:1]}).verdict == "fail"


@pytest.mark.parametrize(
    "last",
    [
        [DecisionTreeRegressor(max_depth=1)],
        [StandardScaler(), SelectKBest(f_regression, k=1), DecisionTreeRegressor(max_depth=1)],
    ],
)
def test_an_unread_column_stays_an_input_and_still_stops_the_run(last):
    rows = SALES[:200]
    for unknown in ("ignore", "error"):
        model = encoding(*last, unknown=unknown, sparse_threshold=0).fit(rows, rows["price"])
        onnx.save(file_of(model, rows), FILE)
        assert [value.name for value in onnx.load(FILE).graph.input] == list(rows)
        np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), rtol=1e-6)
    with pytest.raises(Exception, match="unknown category in town"):
        answers(rows.assign(town="new"))


def test_a_column_whose_only_category_is_dropped_still_stops_the_run():
    rows = pd.DataFrame({"country": "DE", "plan": list("ab") * 10})
    model = make_pipeline(OneHotEncoder(drop="first"), Ridge()).fit(rows, [0, 1] * 10)
    assert_exports_rightly(model, rows)
    with pytest.raises(Exception, match="unknown category in country"):
        answers(rows.assign(country="FR"))


def test_the_encoder_fills_gaps_in_place_of_the_imputer():
    rows = SALES[["shop", "town"]][:200].astype(object)
    rows = rows.mask(np.arange(400).reshape(200, 2) % 9 == 0)
    filling = SimpleImputer(strategy="most_frequent")
    model = make_pipeline(filling, OneHotEncoder(handle_unknown="ignore"), Ridge())
    assert_exports_rightly(model.fit(rows, AMOUNT[:200]), rows)
    assert "Where" not in {node.op_type for node in onnx.load(FILE).graph.node}


@pytest.mark.parametrize(
    ("imputer", "has_ways"), [(SimpleImputer(), False), (StandardScaler(), True)]
)
def test_trees_have_a_way_for_nan_only_if_one_can_reach_them(imputer, has_ways):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[::7, 0] = np.nan
    model = make_pipeline(imputer, StandardScaler(), RandomForestRegressor(3, random_state=0))
    assert_exports_rightly(model.fit(rows, AMOUNT[:200]), rows)
    assert any(attribute(onnx.load(FILE), "nodes_missing_value_tracks_true").ints) == has_ways


def test_an_infinity_can_become_nan_behind_an_imputer():
    x = Value(Graph(), "x", DOUBLE, 2)
    filled = x.replaced(x.is_nan(), [1, 2])
    assert has_no_nan((filled - [3, 4]) / [5, 6])
    unsure = x, filled * [1, 0], filled - np.inf, filled - filled, x.replaced(filled.is_nan(), 0)
    assert not any(map(has_no_nan, unsure))


@functools.cache
def narrow_forest():
    model = encoding(RandomForestRegressor(4, max_depth=6, random_state=0)).fit(SALES, AMOUNT)
    return model, file_of(model, SALES)


def _other_feature(file):
    features = attribute(file, "nodes_featureids").ints
    splits = [n for n, mode in enumerate(attribute(file, "nodes_modes").strings) if mode != b"LEAF"]
    last = next(n for n in reversed(splits) if 0 < features[n] < 10)
    return with_items(file, "nodes_featureids", {last: lambda old: old - 1})


def _swapped_features(file):
    features = attribute(file, "nodes_featureids").ints
    swapped = {n: 3 - old for n, old in enumerate(features) if old in (1, 2)}
    return with_items(file, "nodes_featureids", swapped)


def _swapped_categories(file):
    codes = list(attribute(file, "values_int64s").ints)
    return with_swapped(file, "keys_strings", codes.index(1), codes.index(2))


@pytest.mark.parametrize("planted", [_other_feature, _swapped_features, _swapped_categories])
def test_a_fault_among_the_kept_features_is_found(planted):
    model, file = narrow_forest()
    rows = SALES[:3]
    onnx.save(wrong := planted(file), "wrong.onnx")
    every = pd.concat([SALES.assign(price=SALES["price"] + shift) for shift in range(-3, 4)])
    assert not np.allclose(answers(every, "wrong.onnx").ravel(), model.predict(every), 1e-5)
    assert np.allclose(answers(rows, "wrong.onnx").ravel(), model.predict(rows), 1e-5)
    assert onnx_parity.check(model, rows, wrong).verdict == "fail"


def test_a_file_with_all_columns_and_one_with_few_compare_as_equal():
    rows = SALES[["shop", "town"]]
    model = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), RandomForestRegressor(4, max_depth=6)
    )
    model.fit(rows, AMOUNT)
    files = file_of(model, rows), stock_file(source_of(model), rows, "stock")[0]
    for a, b in (files, files[::-1]):
        report = onnx_parity.compare(a, b, {"X": rows[:20].to_numpy(object)})
        assert report.verdict == "pass", report
        leaves = report.coverage["leaves"]
        assert leaves["verified"] == leaves["total"]


def random_matrix(rng, graph):
    """Categories, numbers and a sparse block, behind some steps that act on each column."""
    texts, numbers = Value(graph, "texts", TEXT, 1), Value(graph, "numbers", DOUBLE, 4)
    count = int(rng.choice([3, 200]))
    codes = mapped(texts, [str(n) for n in range(count)], rng.permutation(count), -1)
    blocks = [one_hot(codes, count), numbers, Entries.of(numbers.op("Relu")).as_block()]
    x = joined([blocks[n] for n in rng.integers(3, size=4)], DOUBLE)
    steps = [
        lambda x: x * rng.normal(size=x.width),
        lambda x: x / rng.uniform(0.5, 2, size=x.width),
        lambda x: x - rng.normal(size=x.width),
        lambda x: x.replaced(x.equals(0), rng.choice([np.nan, 2])),
        lambda x: x.columns(rng.integers(x.width, size=x.width)),
        lambda x: x.cast(np.float32).cast(DOUBLE),
        lambda x: x + x.columns(rng.permutation(x.width)),
        lambda x: x * numbers.columns([0]),
        lambda x: (x > 0.5).cast(DOUBLE),
    ]
    for step in rng.choice(steps, rng.integers(4)):
        x = step(x)
    return x


@pytest.mark.parametrize("seed", range(80))
def test_the_passes_keep_the_values_of_random_graphs(seed):
    rng, graph = np.random.default_rng(seed), Graph(["texts", "numbers"])
    x = random_matrix(rng, graph)
    used = rng.integers(x.width, size=rng.choice([2, 400]))
    splits = Tree(used, *[np.zeros(len(used), int)] * 5)
    narrow, [moved] = split_features(x, [splits])
    weights = rng.normal(size=(x.width, rng.integers(1, 4)))
    values = x, narrow, product(x, weights, 0.5)
    declared = helper.make_tensor_value_info
    model = graph.as_model(
        "random",
        [declared("texts", 8, ["N", 1]), declared("numbers", 11, ["N", 4])],
        [(own.name, declared(f"output{n}", 11, None)) for n, own in enumerate(values)],
    )
    texts = np.array([[str(n)] for n in range(205)], object)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    numbers = rng.normal(size=(205, 4))
    whole, few, sums = session.run(None, {"texts": texts, "numbers": numbers})
    assert not (has_no_nan(narrow) and np.isnan(few).any())
    np.testing.assert_array_equal(few[:, moved.features], whole[:, used])
    np.testing.assert_allclose(sums, whole @ weights + 0.5, atol=1e-6)
