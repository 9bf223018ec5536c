"""`HashingVectorizer` and `FeatureHasher`: the file is exact for words that the rows never held."""

import json
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from editing import with_largest_table_changed
from plain_files import FILE, assert_exports_function, assert_exports_rightly, refusal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, Normalizer, StandardScaler

import onnx_parity
from onnx_parity.cli.main import main

WORDS = "oven flour yeast the a of Café größe x2 chain pedal brake I sail mast 東京 it's".split()  # noqa: SIM905


def notes(seed, more=()):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice([*WORDS, *more], rng.integers(9))) for _ in range(200)]


TEXTS = notes(0)
FRESH = [*notes(1, ["unheard", "ÅNGSTRÖM", "z", "a-b", "😀", "<", ">", "\t\n"]), "", " ", "< >"]
Y = np.array([("oven" in text) + ("sail" in text) for text in TEXTS])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ngram_range": (1, 3), "stop_words": "english", "norm": "l1"},
        {"stop_words": ["the", "of"], "binary": True, "norm": None, "lowercase": False},
        {"ngram_range": (2, 2), "alternate_sign": False, "strip_accents": "unicode"},
        {"analyzer": "char", "ngram_range": (1, 4), "dtype": np.float32},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"analyzer": "char_wb", "ngram_range": (5, 6), "norm": None, "dtype": np.int64},
        {"tokenizer": lambda text: text.split(" "), "token_pattern": None, "ngram_range": (1, 2)},
        {"analyzer": str.split},
    ],
)
def test_each_setting(settings):
    assert_exports_rightly(HashingVectorizer(n_features=31, **settings), TEXTS, FRESH)


@pytest.mark.parametrize(
    "steps",
    [
        [SGDClassifier(loss="log_loss", random_state=0)],
        [TfidfTransformer(sublinear_tf=True), Normalizer("max"), Ridge()],
        [MultinomialNB()],
        [MaxAbsScaler(), ComplementNB()],
        [BernoulliNB(binarize=0.4, alpha=1e-6)],
        [TruncatedSVD(3, random_state=0), StandardScaler(), LogisticRegression()],
        [SelectKBest(chi2, k=9), RandomForestClassifier(5, random_state=0)],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_wide_matrices_stay_sparse(steps):
    model = make_pipeline(HashingVectorizer(n_features=2**17, alternate_sign=False), *steps)
    assert_exports_rightly(model.fit(TEXTS, Y), TEXTS, FRESH)
    assert onnx.load(FILE).ByteSize() < 300_000


def test_a_wide_matrix_that_must_be_dense_is_refused():
    model = make_pipeline(HashingVectorizer(), RandomForestClassifier(2)).fit(TEXTS, Y)
    assert "1,048,576 hashed columns" in refusal(model, TEXTS)
    assert "lower n_features" in refusal(HashingVectorizer(), TEXTS)


def test_xgboost_tells_a_sum_of_zero_from_an_absent_entry():
    model = make_pipeline(HashingVectorizer(n_features=4), xgboost.XGBClassifier(n_estimators=20))
    assert (model[0].transform(FRESH).data == 0).any()
    assert_exports_rightly(model.fit(TEXTS, Y), TEXTS, FRESH)


def test_beside_other_columns_and_with_the_default_width():
    rows, fresh = (pd.DataFrame({"note": t, "size": list(map(len, t))}) for t in (TEXTS, FRESH))
    columns = make_column_transformer((HashingVectorizer(), "note"), (StandardScaler(), ["size"]))
    model = make_pipeline(columns, SGDClassifier(loss="log_loss", alpha=0.1, random_state=0))
    assert_exports_rightly(model.fit(rows, Y > 0), rows, fresh)


@pytest.mark.parametrize("place", [0, 700, 1500])
def test_one_wrong_weight_is_caught_though_no_row_has_its_word(place):
    many = [f"w{n} w{n + 1} w{3 * n}" for n in range(3000)]
    model = make_pipeline(HashingVectorizer(n_features=2048), Ridge()).fit(
        many, np.arange(3000) % 7
    )
    report = assert_exports_rightly(model, many[:2], many)
    assert report.coverage["words"]["verified"] == 2048
    faulty = with_largest_table_changed(onnx.load(FILE), place)
    assert onnx_parity.check(model, many[:2], faulty).verdict == "fail"


def table(texts):
    first = [text.partition(" ")[0] or "none" for text in texts]
    return pd.DataFrame({"word": first, "note": texts, "size": [len(t) % 7 - 1 for t in texts]})


@pytest.mark.parametrize("place", [0, 40])
def test_dictionaries(place):
    rows, fresh = (table(texts).drop(columns="note").to_dict("records") for texts in (TEXTS, FRESH))
    model = make_pipeline(FeatureHasher(64), Ridge()).fit(rows, Y)
    fresh += [{"word": "alone"}, {"size": 2.5}, {}]
    assert_exports_rightly(model, rows, fresh)
    faulty = with_largest_table_changed(onnx.load(FILE), min(place, 9))
    assert onnx_parity.check(model, rows[:2], faulty).verdict == "fail"


def test_a_batch_without_any_term():
    model = make_pipeline(HashingVectorizer(n_features=256), LogisticRegression()).fit(TEXTS, Y)
    assert_exports_rightly(model, TEXTS, ["", "!!!", "5"])


def test_rows_of_texts():
    rows, fresh = (table(texts)[["word", "note"]].to_numpy(object) for texts in (TEXTS, FRESH))
    assert_exports_rightly(FeatureHasher(16, input_type="string"), rows, fresh)


def test_lists_of_any_length():
    rows, fresh = ([text.split() for text in texts] for texts in (TEXTS, [*FRESH, "long " * 40]))
    model = make_pipeline(FeatureHasher(64, input_type="string"), Ridge()).fit(rows, Y)
    assert_exports_rightly(model, rows, fresh)
    joblib.dump(model, "model.joblib")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["check", "model.joblib", FILE, "--data", "rows.jsonl"]) == 0


def test_words_as_keys_are_refused_since_a_new_one_would_have_no_input():
    rows = [Counter(f"{text} word{n}".split()) for n, text in enumerate(TEXTS)]
    assert "other rows will bring new ones" in refusal(FeatureHasher(64), rows)


@pytest.mark.parametrize(
    ("kind", "prepare"),
    [
        ("dict", lambda rows: rows[["word", "size"]].to_dict("records")),
        ("string", lambda rows: rows[["word", "size"]].astype(str).to_numpy()),
        ("string", lambda rows: rows["word"].apply(lambda word: [word])),
        ("string", lambda rows: [text.split() for text in rows["note"]]),
        ("pair", lambda rows: [[("n", size), ("m", 1)] for size in rows["size"]]),
    ],
)
def test_behind_code(kind, prepare):
    hasher = FeatureHasher(32, input_type=kind)
    model = make_pipeline(FunctionTransformer(prepare), hasher, Ridge()).fit(table(TEXTS), Y)
    assert_exports_rightly(model, table(TEXTS), table(FRESH))


def test_inside_a_function():
    hasher = HashingVectorizer(n_features=2**17)
    model = Ridge().fit(hasher.transform(TEXTS), Y)
    assert_exports_function(lambda texts: model.predict(hasher.transform(texts)), TEXTS, FRESH)
