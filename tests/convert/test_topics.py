"""NMF and latent Dirichlet allocation, whose `transform` iterates."""

import numpy as np
import onnx
import pytest
from editing import with_largest_table_changed
from plain_files import FILE, answers, assert_exports_rightly, refusal
from sklearn.decomposition import NMF, LatentDirichletAllocation, MiniBatchNMF
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import onnx_parity

X, FRESH = (np.random.default_rng(seed).poisson(1.5, (80, 9)).astype(float) for seed in (0, 1))
FRESH[0] = 0
TEXTS, FRESH_TEXTS = (
    [" ".join(f"word{n} " * int(count) for n, count in enumerate(row)) for row in own]
    for own in (X, FRESH)
)
MODELS = {
    "descent": NMF(4),
    "penalties": NMF(4, alpha_W=0.01, l1_ratio=0.5, shuffle=True, random_state=3),
    "few turns": NMF(4, max_iter=3),
    "updates": NMF(4, solver="mu", alpha_W=0.01, l1_ratio=0.5, max_iter=35),
    "divergence": NMF(4, solver="mu", beta_loss="kullback-leibler", alpha_W=0.001),
    "divergence, l1": NMF(4, solver="mu", beta_loss=1, alpha_W=0.01, l1_ratio=0.5),
    "mini-batches": MiniBatchNMF(4, random_state=0),
    "allocation": LatentDirichletAllocation(4, random_state=0),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_batch_and_a_single_row_get_the_answers_of_the_model(name):
    assert_exports_rightly(model := MODELS[name].fit(X), X, FRESH)
    for rows in (FRESH, FRESH[:1], FRESH[1:2]):
        np.testing.assert_allclose(answers(rows), model.transform(rows), atol=1e-9)


def test_float32():
    assert_exports_rightly(NMF(4).fit(X.astype("f")), X.astype("f"), FRESH.astype("f"))


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer(), NMF(3), LogisticRegression()],
        [CountVectorizer(), LatentDirichletAllocation(3), RandomForestClassifier(4)],
        [HashingVectorizer(n_features=64, alternate_sign=False), LatentDirichletAllocation(3)],
    ],
)
def test_on_texts(steps):
    assert_exports_rightly(make_pipeline(*steps).fit(TEXTS, X[:, 0] > 1), TEXTS, FRESH_TEXTS)


def test_last_bits_at_a_split_are_no_fault_though_no_zero_can_be_lowered():
    model = make_pipeline(NMF(4, random_state=0), RandomForestClassifier(10, random_state=0))
    assert_exports_rightly(model.fit(X, X[:, 0] > 1), X, FRESH)


@pytest.mark.parametrize("name", ["descent", "allocation"])
def test_one_wrong_weight_is_caught(name):
    assert_exports_rightly(model := MODELS[name].fit(X), X)
    faulty = with_largest_table_changed(onnx.load(FILE), 17, by=0.05)
    assert onnx_parity.check(model, X[:5], faulty).verdict == "fail"


def test_chance_is_refused():
    assert "Set its random_state" in refusal(NMF(3, shuffle=True).fit(X), X)
