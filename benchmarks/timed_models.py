"""The models whose files are timed. skl2onnx converts each of them, though not always rightly."""

from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from onnx_parity.catalogue.customers import NUMBERS, PROBLEMS, customers, target_of

Recipe = tuple[str, Any, Any, Any]  # a name, an estimator, rows and their targets
_TABLE = customers(6000, 0).astype({"visits": float, "plan": object})
_TWO, _THREE, _AMOUNT = (target_of(_TABLE, problem) for problem in PROBLEMS)
_GAPS = _TABLE[NUMBERS].astype(float)


def _forest(kind: Any = ensemble.RandomForestClassifier, **settings: Any) -> Any:
    return kind(**{"n_estimators": 25, "random_state": 0, **settings})


def _scaled(last: Any) -> Any:
    return make_pipeline(SimpleImputer(), StandardScaler(), last)


def _documents(count: int, words: int, longest: int) -> tuple[Any, Any]:
    """Return documents whose words are as uneven as a language's, and three classes of them."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, words + 1)
    drawn = rng.choice(words, (count, longest), p=shares / shares.sum())
    rows = [own[: rng.integers(4, longest)] for own in drawn]
    texts = [" ".join(f"word{n}" for n in own).capitalize() + "." for own in rows]
    return np.array(texts, object), np.array([int(9 in own) + int(20 in own) for own in rows])


def usual() -> Iterator[Recipe]:
    """Twelve, in the mix that public training scripts have."""
    full, regressor = _GAPS.fillna(0), ensemble.RandomForestRegressor
    mixed = full.join(_TABLE[["town", "plan"]].fillna("none"))
    texts, topics = _documents(6000, 150, 20)

    def encoded(last: Any, **settings: Any) -> Any:
        encoder = OneHotEncoder(sparse_output=False, **settings).fit(mixed[["town", "plan"]])
        encoder.set_params(categories=encoder.categories_)
        branch = encoder, ["town", "plan"]
        return make_pipeline(make_column_transformer(branch, remainder="passthrough"), last)

    boosting = ensemble.HistGradientBoostingRegressor(max_iter=40)
    ranged = make_pipeline(SimpleImputer(), MinMaxScaler(), _forest(regressor, max_depth=8))
    words = TfidfVectorizer(stop_words="english", ngram_range=(1, 2), max_features=2000)
    bayes = make_pipeline(CountVectorizer(), TfidfTransformer(), MultinomialNB())
    yield "Forest of two classes", _forest(), full, _TWO * 1
    yield "Forest on rows with gaps", _forest(regressor), _GAPS, _AMOUNT
    yield "Histogram boosting", boosting, _GAPS, _AMOUNT
    yield "Linear regression", LinearRegression(), full, _AMOUNT
    yield "Logistic regression", LogisticRegression(), full, _TWO * 1
    yield "One-hot, forest", encoded(_forest(regressor)), mixed, _AMOUNT
    yield "One-hot, boosting", encoded(boosting, handle_unknown="ignore"), mixed, _AMOUNT
    yield "Scaled, forest", ranged, _GAPS, _AMOUNT
    yield "Scaled, support vectors", _scaled(SVC()), _GAPS, _THREE
    yield "Scaled, network", _scaled(MLPClassifier((16,), max_iter=20)), _GAPS, _TWO * 1
    yield "TF-IDF, logistic regression", make_pipeline(words, LogisticRegression()), texts, topics
    yield "TF-IDF, naive Bayes", bayes, texts, topics


def rarer() -> Iterator[Recipe]:
    isotonic = CalibratedClassifierCV(LogisticRegression(), method="isotonic")
    tuned = TunedThresholdClassifierCV(_scaled(LogisticRegression()))
    yield "Isotonic calibration", _scaled(isotonic), _GAPS, _TWO * 1
    yield "A tuned threshold", tuned, _GAPS, _TWO * 1
    yield "Nearest neighbours", _scaled(KNeighborsRegressor(weights="distance")), _GAPS, _AMOUNT


def wide() -> Iterator[Recipe]:
    """Each has more than 10,000 features."""
    rng, count = np.random.default_rng(0), 30_000
    codes = {"shop": 8000, "item": 4000, "town": 40}
    sales = pd.DataFrame({name: rng.integers(size, size=count) for name, size in codes.items()})
    sales["price"] = rng.normal(size=count)
    bought = (sales["price"] + sales["shop"] % 3 + sales["town"] % 2 > 1.5).to_numpy(int)
    sales = sales.astype(dict.fromkeys(codes, str))
    texts, topics = _documents(12_000, 20_000, 40)

    def encoded(last: Any) -> Any:
        branches = (OneHotEncoder(handle_unknown="ignore"), [*codes]), (StandardScaler(), ["price"])
        return make_pipeline(make_column_transformer(*branches), last)

    pairs = TfidfVectorizer(ngram_range=(1, 2), max_features=50_000)
    yield "One-hot, logistic regression", encoded(LogisticRegression()), sales, bought
    yield "One-hot, LightGBM", encoded(lightgbm.LGBMClassifier(verbose=-1)), sales, bought
    yield "One-hot, forest", encoded(_forest(max_depth=10)), sales, bought
    for name, steps in {
        "TF-IDF, logistic regression": [TfidfVectorizer(), LogisticRegression()],
        "The same with pairs of words": [pairs, LogisticRegression()],
        "TF-IDF, forest": [TfidfVectorizer(), _forest(max_depth=10)],
        "Word counts, naive Bayes": [CountVectorizer(), MultinomialNB()],
    }.items():
        yield name, make_pipeline(*steps), texts, topics
