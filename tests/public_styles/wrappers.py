"""Estimators of the author's own, subclasses, and plain classes around fitted models."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from public_styles import data
from public_styles.cases import case, split

log = logging.getLogger(__name__)


class CostSensitiveForest(RandomForestClassifier):
    """Raises an alarm on less evidence than it needs to say "ok"."""

    costs = (("heat", 2.0), ("strain", 3.5))

    def _prepare(self, X):
        if isinstance(X, pd.DataFrame):
            X = X.values
        return np.nan_to_num(np.asarray(X, dtype=float), nan=0.0)

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._prepare(X), y, sample_weight)

    def predict_proba(self, X):
        proba = super().predict_proba(self._prepare(X))
        weights = np.array([dict(self.costs).get(c, 1.0) for c in self.classes_])
        proba = proba * weights
        proba /= proba.sum(axis=1, keepdims=True)
        return proba

    def predict(self, X):
        return self.classes_[np.argmax(self.predict_proba(X), axis=1)]


def subclassed_forest():
    X, y, fresh = split(data.machines(), "state")
    return case(CostSensitiveForest(15, max_depth=5, random_state=0).fit(X, y), X, fresh)


class SegmentedRegressor(BaseEstimator, RegressorMixin):
    def __init__(self, base, by, features):
        self.base = base
        self.by = by
        self.features = features

    def fit(self, X, y):
        filled = X[self.features].fillna(0)
        self.fallback_ = clone(self.base).fit(filled, y)
        self.models_ = {
            key: clone(self.base).fit(filled.loc[rows], y.loc[rows])
            for key, rows in X.groupby(self.by).groups.items()
        }
        return self

    def predict(self, X):
        check_is_fitted(self, "models_")
        filled = X[self.features].fillna(0)
        preds = np.full(len(X), np.nan)
        for key, model in self.models_.items():
            mask = (X[self.by] == key).values
            if mask.sum() == 0:
                continue
            preds[mask] = model.predict(filled[mask])
        unseen = np.isnan(preds)
        if unseen.any():
            log.info("%d rows use the global model", unseen.sum())
            preds[unseen] = self.fallback_.predict(filled[unseen])
        return np.maximum(preds, 0)


def a_model_for_each_segment():
    X, y, fresh = split(data.sales(), "units")
    features = ["price", "discount", "lag_7", "lag_14"]
    return case(SegmentedRegressor(Ridge(), "family", features).fit(X, y), X, fresh)


class StackedBlend(BaseEstimator, RegressorMixin):
    def __init__(self, bases, meta, extra, weight=0.7):
        self.bases = bases
        self.meta = meta
        self.extra = extra
        self.weight = weight

    def _numeric(self, X):
        return X.select_dtypes("number").fillna(self.fill_)

    def fit(self, X, y):
        self.fill_ = X.median(numeric_only=True)
        X, y = self._numeric(X).values, np.log1p(y.values)
        self.fitted_ = [[] for _ in self.bases]
        oof = np.zeros((len(X), len(self.bases)))
        for i, base in enumerate(self.bases):
            for train, held in KFold(3).split(X):
                self.fitted_[i].append(clone(base).fit(X[train], y[train]))
                oof[held, i] = self.fitted_[i][-1].predict(X[held])
        self.meta_ = clone(self.meta).fit(oof, y)
        self.extra_ = clone(self.extra).fit(X, y)
        return self

    def predict(self, X):
        X = self._numeric(X).values
        level1 = np.column_stack(
            [np.column_stack([m.predict(X) for m in folds]).mean(axis=1) for folds in self.fitted_]
        )
        both = [self.meta_.predict(level1), self.extra_.predict(X)]
        return np.expm1(np.average(both, axis=0, weights=[self.weight, 1 - self.weight]))


def stack_and_blend():
    from lightgbm import LGBMRegressor

    X, y, fresh = split(data.houses(), "Price")
    bases = [Lasso(0.001), GradientBoostingRegressor(n_estimators=15, random_state=0)]
    extra = LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1)
    return case(StackedBlend(bases, LinearRegression(), extra).fit(X, y), X, fresh)


class HandmadeLogit(ClassifierMixin, BaseEstimator):
    def __init__(self, rate=0.3, steps=200, threshold=0.4):
        self.rate = rate
        self.steps = steps
        self.threshold = threshold

    def _design(self, X):
        X = X[self.columns_].apply(pd.to_numeric, errors="coerce")
        Z = ((X - self.mean_) / self.std_).fillna(0).clip(-4, 4).to_numpy()
        return np.concatenate([np.ones((Z.shape[0], 1)), Z], axis=1)

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.columns_ = X.select_dtypes("number").columns.tolist()
        self.mean_, self.std_ = X[self.columns_].mean(), X[self.columns_].std()
        Z = self._design(X)
        self.w_ = np.zeros(Z.shape[1])
        for _ in range(self.steps):
            self.w_ -= self.rate * Z.T @ (expit(Z @ self.w_) - y.to_numpy()) / len(Z)
        return self

    def predict_proba(self, X):
        p = 1 / (1 + np.exp(-np.dot(self._design(X), self.w_)))
        return np.vstack([1 - p, p]).T

    def predict(self, X):
        return np.array([1 if p > self.threshold else 0 for p in self.predict_proba(X)[:, 1]])


def logistic_from_scratch():
    X, y, fresh = split(data.patients(), "disease")
    return case(HandmadeLogit().fit(X, y), X, fresh)


@dataclass
class AnomalyDetector:
    scaler: StandardScaler
    pca: PCA
    forest: IsolationForest
    limit: float
    ranges: dict = field(default_factory=dict)

    def predict(self, readings):
        scaled = self.scaler.transform(readings[self.scaler.feature_names_in_])
        rebuilt = self.pca.inverse_transform(self.pca.transform(scaled))
        report = pd.DataFrame(index=readings.index)
        report["error"] = np.linalg.norm(scaled - rebuilt, axis=1)
        report["isolation"] = -self.forest.decision_function(scaled)
        report["violations"] = 0
        for name, (low, high) in self.ranges.items():
            report["violations"] += (readings[name] < low) | (readings[name] > high)
        report["status"] = "normal"
        report.loc[(report.error > self.limit) | (report.isolation > 0), "status"] = "suspect"
        report.loc[report.violations >= 2, "status"] = "critical"
        return report


def anomaly_report():
    X, _, fresh = split(data.machines(), "state")
    scaler = StandardScaler().fit(X)
    scaled = scaler.transform(X)
    forest = IsolationForest(n_estimators=15, contamination=0.05, random_state=0).fit(scaled)
    ranges = {"Torque [Nm]": (25, 55), "Speed [rpm]": (1300, 2400), "Tool wear [min]": (0, 200)}
    model = AnomalyDetector(scaler, PCA(5).fit(scaled), forest, 2.8, ranges)
    return case(model, X, fresh, **ranges)


class ExpectedLoss:
    """The chance of a default times its size, with the spread of the forest's trees."""

    features = ("age", "income", "loan_amount", "credit_score", "delinquencies")

    def __init__(self, loans, defaulted):
        X = self.matrix(loans)
        size = loans["loan_amount"] * (900 - loans["credit_score"]) / 500
        self.chance = LogisticRegression(max_iter=500).fit(X, defaulted)
        self.size = RandomForestRegressor(8, max_depth=4, random_state=0).fit(X, size)
        self.fee = DecisionTreeRegressor(max_depth=2, random_state=0).fit(X, size / 100)

    def matrix(self, loans):
        X = loans.loc[:, list(self.features)].astype("float64")
        X["income"] = X["income"].mask(X["income"].isna() | (X["income"] <= 0), 45_000)
        return np.sign(X.values) * np.log1p(np.abs(X.values))

    def __call__(self, loans):
        X = self.matrix(loans)
        per_tree = np.array([tree.predict(X) for tree in self.size.estimators_])
        loss = self.chance.predict_proba(X)[:, -1] * per_tree.mean(axis=0)
        loss = np.where(loans["home"].str.upper().eq("OWN"), loss * 0.8, loss)
        return loss + self.fee.predict(X), per_tree.std(axis=0)


def two_stages_with_spread():
    X, y, fresh = split(data.loans(), "default")
    return case(ExpectedLoss(X, y), X, fresh, home=["own", "Own"])


MAKERS = [
    subclassed_forest,
    a_model_for_each_segment,
    stack_and_blend,
    logistic_from_scratch,
    anomaly_report,
    two_stages_with_spread,
]
