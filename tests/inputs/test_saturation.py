"""Wrong weights of categories and words, in models that are all but sure of most rows."""

import numpy as np
import onnx
import pandas as pd
import pytest
from plain_files import FILE, answers, assert_exports_rightly
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import onnx_parity
from onnx_parity.inputs.coverage import terms

SHOPS = 300  # more than the sample of a probe holds


def stripped(frame):
    return frame.assign(shop=frame["shop"].str.strip())


def fraud_model(classes=2, dtype=float, is_derived=False):
    """The class changes at amounts of 500 and 1,000, and no row is near those."""
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0, 100, SHOPS) + 650 * (np.arange(SHOPS) % classes)
    shops = [f"{' ' * is_derived}s{number:03}" for number in range(SHOPS)]
    rows = pd.DataFrame({"shop": shops, "amount": amounts.astype(dtype)})
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = [make_column_transformer((encoder, ["shop"]), remainder="passthrough")]
    model = make_pipeline(
        *[FunctionTransformer(stripped)] * is_derived, *steps, LogisticRegression()
    )
    last = model.fit(rows, np.arange(SHOPS) % classes)[-1]
    last.coef_ = rng.normal(size=last.coef_.shape) * 8
    last.coef_[:, -1] = [0.5] if classes == 2 else [0, 0.5, 1]
    last.intercept_ = np.array([-250.0] if classes == 2 else [0, -250, -750])
    return model, rows[:60]


def export_with_change(model, rows, weights, place, file="wrong.onnx"):
    weights[place] += 1
    assert onnx_parity.export(model, rows, file).verdict == "pass"
    weights[place] -= 1
    return file


@pytest.mark.parametrize(
    ("classes", "dtype", "is_derived"),
    [(2, float, False), (2, int, False), (3, float, False), (2, float, True)],
)
def test_a_wrong_weight_of_a_category_fails(classes, dtype, is_derived):
    model, rows = fraud_model(classes, dtype, is_derived)
    report = assert_exports_rightly(model, rows)
    assert report.coverage["categories"]["verified"] == SHOPS

    wrong = export_with_change(model, rows, model[-1].coef_, (-1, 143))
    line = pd.DataFrame({"shop": "s143", "amount": np.arange(1200)})
    assert abs(answers(line, wrong) - model.predict_proba(line)).max() > 0.2
    assert onnx_parity.check(model, rows, wrong).verdict == "fail"


@pytest.mark.parametrize("classes", [2, 3])
def test_a_wrong_weight_fails_where_code_returns_only_labels(classes):
    model, rows = fraud_model(classes)

    def serve(frame):
        return model.predict(frame)

    assert onnx_parity.export(serve, rows, FILE).coverage["categories"]["verified"] == SHOPS
    wrong = export_with_change(serve, rows, model[-1].coef_, (-1, 143))
    line = pd.DataFrame({"shop": "s143", "amount": np.arange(1200)})
    assert (answers(line).ravel() == serve(line)).all()
    assert (answers(line, wrong).ravel() != serve(line)).any()
    assert onnx_parity.check(serve, rows, wrong).verdict == "fail"


def test_a_probability_that_is_0_or_1_on_every_real_row_is_no_label():
    model, rows = fraud_model()

    def serve(frame):
        return model.predict_proba(frame)[:, 1].astype("float32")

    assert set(serve(rows)) == {0, 1}
    wrong = export_with_change(serve, rows, model[-1].coef_, (0, 143))
    assert onnx_parity.check(serve, rows, wrong).verdict == "fail"


def test_compare_finds_the_boundary_without_rows():
    model, rows = fraud_model()
    assert_exports_rightly(model, rows)
    wrong = export_with_change(model, rows, model[-1].coef_, (0, 143))
    assert onnx_parity.compare(FILE, wrong).verdict == "fail"
    copy = onnx.load(FILE)
    copy.graph.name = "another"
    onnx.save(copy, "same.onnx")
    assert onnx_parity.compare(FILE, "same.onnx").verdict == "pass"


@pytest.mark.parametrize("alpha", [1e-2, 1e-9])
def test_a_wrong_weight_of_a_word_fails(monkeypatch, alpha):
    """With the smaller `alpha`, even one word alone leaves no doubt."""
    monkeypatch.setattr(terms, "_WORDS_ALONE", 100)
    ham, spam = (np.array([f"{kind}{n:03}" for n in range(500)]) for kind in ("ham", "spam"))
    documents = [" ".join(own) for words in (ham, spam) for own in words.reshape(-1, 10)]
    model = make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))
    model.fit(documents, np.repeat([0, 1], 50))
    rows = documents[:10] + documents[-10:]
    report = assert_exports_rightly(model, rows)
    assert report.coverage["words"]["verified"] == 1000

    wrong = export_with_change(model, rows, model[-1].feature_log_prob_, (0, 321))
    balanced = ["ham321 spam000"]
    assert abs(answers(balanced, wrong) - model.predict_proba(balanced)).max() > 0.2
    assert onnx_parity.check(model, rows, wrong).verdict == "fail"


def test_a_category_that_leaves_no_doubt_on_any_row_is_not_counted():
    rows = pd.DataFrame({"shop": list("abcd") * 5})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model.fit(rows, [0, 1] * 10)[-1].coef_[0, 3] = 40
    coverage = assert_exports_rightly(model, rows).coverage["categories"]
    assert coverage == {"verified": 3, "total": 4, "unverified": ["'d' in column 0"]}
