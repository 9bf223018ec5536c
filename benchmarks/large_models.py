"""Models of the sizes that people ship, for the detection benchmark.

Each function returns a fitted estimator, a few held-out rows, and its training rows. Only those
reach every part, and only the witness sees them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

Trained = tuple[Any, Any, Any]


def _forest(forest: Any, rng: np.random.Generator, classes: int = 0) -> Trained:
    rows = rng.normal(size=(1200, 8)).astype(np.float32)
    noisy = rows[:, 0] + rng.normal(size=len(rows))
    target = np.digitize(noisy, np.linspace(-1, 1, classes - 1)) if classes else noisy
    return forest.fit(rows[200:], target[200:]), rows[:200], rows[200:]


def _words(rng: np.random.Generator) -> Trained:
    words = rng.permutation([f"w{number:04}" for number in range(5000)] * 2)
    documents = np.array([" ".join(part) for part in np.array_split(words, 1000)], object)
    fitted = make_pipeline(TfidfVectorizer(), Ridge()).fit(documents, rng.normal(size=1000))
    return fitted, documents[:50], documents


def _categories(rng: np.random.Generator) -> Trained:
    towns = rng.permutation([f"t{number:04}" for number in range(3000)]).astype(object)[:, None]
    fitted = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    return fitted.fit(towns, rng.normal(size=3000)), towns[:100], towns


LARGE: dict[str, Callable[[np.random.Generator], Trained]] = {
    "large/forest-regressor": lambda rng: _forest(RandomForestRegressor(random_state=0), rng),
    "large/forest-classifier": lambda rng: _forest(RandomForestClassifier(random_state=0), rng, 3),
    "large/words": _words,
    "large/categories": _categories,
}
