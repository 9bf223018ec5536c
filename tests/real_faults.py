"""Real faults of the stack, each with its right status and cause."""

import numpy as np
from sklearn import calibration, ensemble, gaussian_process, linear_model, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

TENSORS = {"zipmap": False}
LOGISTIC = linear_model.LogisticRegression


class World:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.train, self.rows = np.split(self.rng.normal(size=(500, 3)).astype("f"), [300])
        self.amount = self.train @ [2.0, -3.0, 1.0] + self.rng.normal(size=300)
        self.kind = np.where(self.amount > 0, 1, 0)

    def whole(self, below, rows):
        return self.rng.integers(below, size=(rows, 3)).astype("f")


def nan_in_a_forest(w):
    forest = ensemble.RandomForestRegressor(6, max_depth=6, random_state=1)
    return forest.fit(w.train, w.amount), w.rows, {}


def accents_in_text(w):
    texts = np.array(["red wine bar", "rosé wine bar", "вино bar"], dtype=object)
    return TfidfVectorizer().fit(texts), np.array(["red bar", "wine bar"], dtype=object), {}


def float64_splits(w):
    return (
        ensemble.HistGradientBoostingRegressor(max_iter=15).fit(w.train[:200], w.amount[:200]),
        w.rows,
        {},
    )


def scaled_integers_on_splits(w):
    train, steps = w.whole(250, 600), (StandardScaler(), DecisionTreeRegressor(random_state=1))
    target = train @ [3.0, 1.0, -2.0] + w.rng.normal(scale=25, size=600)
    return make_pipeline(*steps).fit(train, target), w.whole(250, 5000), {}


def equally_near_neighbours(w):
    return KNeighborsClassifier().fit(w.whole(5, 300), w.kind), w.whole(5, 150), TENSORS


def cancelling_weights(w):
    process = gaussian_process.GaussianProcessRegressor(
        gaussian_process.kernels.RBF(5), optimizer=None
    )
    return process.fit(w.train.astype("d"), w.amount), w.rows, {}


def category_sets(w):
    rows = np.column_stack([w.rng.integers(9, size=300), w.train[:, 1]]).astype("f")
    boosting = ensemble.HistGradientBoostingClassifier(max_iter=8, categorical_features=[0])
    return boosting.fit(rows, rows[:, 0] % 3 == 1), rows, TENSORS


def two_class_lda(w):
    return LinearDiscriminantAnalysis().fit(w.train, w.kind), w.rows, TENSORS


def calibrated_pipeline(w):
    calibrated = calibration.CalibratedClassifierCV(
        make_pipeline(StandardScaler(), LOGISTIC()), cv=3
    )
    return calibrated.fit(w.train, w.kind), w.rows, TENSORS


def tuned_threshold(w):
    tuned = model_selection.TunedThresholdClassifierCV(LOGISTIC())
    return tuned.fit(w.train, w.amount > 4.5), w.rows, TENSORS


def second_output(w):
    ridge = linear_model.BayesianRidge().fit(w.train[:25], w.amount[:25])
    return ridge, w.rows, {"return_std": True}


FAULTS = [
    (nan_in_a_forest, "fail", "wrong", "missing-values"),
    (accents_in_text, "fail", "wrong", "text-non-ascii"),
    (float64_splits, "warn", "boundary", "boundaries"),
    (scaled_integers_on_splits, "fail", "boundary", "data"),
    (equally_near_neighbours, "warn", "tie", "data"),
    (cancelling_weights, "fail", "precision", "data"),
    (category_sets, "fail", "wrong", "data"),
    (two_class_lda, "fail", "wrong", "data"),
    (calibrated_pipeline, "fail", "wrong", "data"),
    (tuned_threshold, "fail", "wrong", "data"),
    (second_output, "fail", "wrong", "data"),
]
