"""MLflow `PythonModel`s, which bundle a model with what comes before and after it."""

import logging
import math
from datetime import datetime

import numpy as np
import pandas as pd
from mlflow.pyfunc import PythonModel
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from public_styles import data
from public_styles.cases import case, split

logger = logging.getLogger(__name__)


class Scorecard(PythonModel):
    def __init__(self, pipeline):
        self.pipeline = pipeline

    def load_context(self, context):
        self.factor = 20 / math.log(2)
        self.offset = 600 - self.factor * math.log(5)

    def predict(self, context, model_input, params=None):
        cutoff = (params or {}).get("cutoff", 560)
        if not isinstance(model_input, pd.DataFrame):
            model_input = pd.DataFrame(model_input)
        pd_ = np.clip(self.pipeline.predict_proba(model_input)[:, 1], 1e-6, 1 - 1e-6)
        score = self.offset + self.factor * np.log((1 - pd_) / pd_)
        out = model_input[["loan_id"]].copy()
        out["score"] = score.round().astype(int)
        out["grade"] = pd.cut(
            out["score"], [-np.inf, 520, 560, 600, np.inf], labels=list("DCBA"), right=False
        ).astype(str)
        out["approved"] = (out["score"] >= cutoff) & (model_input["age"] >= 21)
        return out


def credit_scorecard():
    X, y, fresh = split(data.loans(), "default")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), X.select_dtypes("number").columns),
        (OneHotEncoder(handle_unknown="ignore"), ["home", "purpose"]),
    )
    model = Scorecard(make_pipeline(columns, LogisticRegression()).fit(X, y))
    model.load_context(None)
    return case(model, X, fresh, age=[20, 21])


def seniority(title):
    title = title.lower()
    if any(word in title for word in ["vp", "director", "chief"]):
        return 3
    if "senior" in title or "manager" in title:
        return 2
    return 0 if title.startswith(("jr", "junior", "intern")) else 1


class AttritionModel(PythonModel):
    def __init__(self, model, departments):
        self.model = model
        self.departments = departments

    def preprocess(self, df):
        df = df.copy()
        df["seniority"] = df.pop("job_title").map(seniority)
        df["salary"] = df["salary"].apply(lambda s: float(s.replace("$", "").replace(",", "")))
        df["overtime"] = np.where(df["overtime"].str.strip().str.title() == "Yes", 1, 0)
        levels = ["High School", "Bachelor", "Master", "PhD"]
        df["education"] = pd.Categorical(df["education"], categories=levels, ordered=True).codes
        df["department"] = pd.Categorical(df["department"], categories=self.departments)
        return pd.get_dummies(df, columns=["department"], drop_first=True, dtype=int)

    def predict(self, context, model_input):
        try:
            proba = self.model.predict_proba(self.preprocess(model_input))
        except Exception:
            logger.exception("Prediction failed")
            raise
        result = pd.DataFrame(proba, columns=[f"p_{c.lower()}" for c in self.model.classes_])
        result["label"] = result.idxmax(axis=1).str.replace("p_", "")
        return result


def categoricals_and_job_titles():
    X, y, fresh = split(data.employees(), "left")
    model = AttritionModel(RandomForestClassifier(15, random_state=0), sorted(set(X.department)))
    model.model.fit(model.preprocess(X), y)
    titles = ["CHIEF of staff", "Intern", "MVP junior", "JR"]
    return case(model, X, fresh, job_title=titles, overtime=[" yes", "YES"], education=["PhD"])


class DemandIntervals(PythonModel):
    SEASONS = (("winter", (12, 1, 2)), ("spring", (3, 4, 5)), ("summer", (6, 7, 8)))

    def __init__(self):
        self.models = {}

    @classmethod
    def features(cls, frame):
        dates = frame["date"].apply(lambda d: datetime.strptime(d, "%Y-%m-%d"))
        X = frame[["store_id", "price", "lag_7"]].copy()
        X["dow"] = dates.apply(lambda d: d.weekday())
        X["payday"] = dates.apply(lambda d: int(d.day in (1, 15)))
        for season, months in cls.SEASONS:
            X[season] = dates.dt.month.isin(months) * 1
        X["promo"] = frame["discount"].gt(0).astype("int8")
        X["momentum"] = frame["lag_7"].div(frame["lag_14"]).replace(np.inf, np.nan).fillna(1)
        return X

    def predict(self, context, model_input, params=None):
        X = self.features(model_input)
        raw = np.stack([model.predict(X) for model in self.models.values()], axis=1)
        raw = np.sort(raw, axis=1)  # quantiles can cross
        out = pd.DataFrame(raw, columns=list(self.models)).clip(lower=0)
        out["cases"] = (out["p90"] // 12 + 1).astype(int)
        out["deliver_by"] = pd.to_datetime(model_input["date"]).values - np.timedelta64(2, "D")
        return out


def quantile_forecasts():
    X, y, fresh = split(data.sales(), "units")
    model = DemandIntervals()
    for q in (10, 50, 90):
        quantile = GradientBoostingRegressor(
            loss="quantile", alpha=q / 100, n_estimators=10, random_state=0
        )
        model.models[f"p{q}"] = quantile.fit(model.features(X), y)
    days = ["2024-02-29", "2024-03-01", "2023-12-31", "2024-01-01", "2023-06-15", "2023-6-5"]
    return case(model, X, fresh, {"lag_7": 0, "lag_14": 0}, date=days)


class TriageRouter(PythonModel):
    """Uses the model with the lab results where there are any."""

    BASIC = ("age", "height", "weight")
    LABS = ("glucose", "cholesterol")

    def __init__(self, basic, full):
        self.basic = basic
        self.full = full

    def predict(self, context, model_input):
        df = model_input.reset_index(drop=True)
        has_labs = df[list(self.LABS)].notna().all(axis=1) & (df["glucose"] != 0)
        df["risk"] = 0.0
        df["model"] = np.where(has_labs, "full", "basic")
        if has_labs.any():
            rows = df.loc[has_labs, [*self.BASIC, *self.LABS]]
            df.loc[has_labs, "risk"] = self.full.predict_proba(rows)[:, 1]
        if (~has_labs).any():
            rows = df.loc[~has_labs, list(self.BASIC)]
            df.loc[~has_labs, "risk"] = self.basic.predict_proba(rows)[:, 1]
        df.loc[df["smoker"] == "current", "risk"] *= 1.2
        df["risk"] = df["risk"].clip(upper=1)
        df["flags"] = df.apply(self.flags, axis=1)
        return df[["risk", "model", "flags"]]

    @staticmethod
    def flags(row):
        found = []
        if row.glucose >= 126:
            found.append("high glucose")
        if row.cholesterol > 240:
            found.append("high cholesterol")
        if row.age >= 65:
            found.append("senior")
        return "; ".join(found) or "none"


def routed_by_missing_values():
    X, y, fresh = split(data.patients(), "disease")
    basic, known = list(TriageRouter.BASIC), X.dropna()
    full = LogisticRegression(max_iter=500).fit(known[[*basic, *TriageRouter.LABS]], y[known.index])
    model = TriageRouter(GaussianNB().fit(X[basic], y), full)
    return case(model, X, fresh, glucose=[125, 126], cholesterol=[240, 241], age=[64, 65])


class BoosterModel(PythonModel):
    def __init__(self, schema):
        self.schema = schema
        self.booster = None

    def _coerce(self, df):
        df = df.copy()
        df.columns = [c.lower() for c in df.columns]
        cabin = df["cabin"].fillna("Z/-1/Z").str.split("/", expand=True)
        df["deck"], df["room"], df["side"] = cabin[0], cabin[1], cabin[2]
        df["surname_length"] = df["name"].map(lambda name: len(name.split(",")[0]))
        for column, kind in self.schema.items():
            if column not in df:
                df[column] = np.nan
            if kind == "category":
                df[column] = df[column].astype("category")
            else:
                df[column] = pd.to_numeric(df[column], errors="coerce")
        return df[list(self.schema)]

    def predict(self, context, model_input):
        scores = self.booster.predict(self._coerce(model_input))
        return [{"survived": bool(s > 0.5), "score": float(s)} for s in scores]


def booster_with_a_schema():
    import lightgbm

    X, y, fresh = split(data.passengers(), "Survived")
    schema = dict.fromkeys(["age", "pclass", "fare", "room", "surname_length", "tips"], "number")
    model = BoosterModel(schema | dict.fromkeys(["sex", "deck", "side", "embarked"], "category"))
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 10}
    model.booster = lightgbm.train(settings, lightgbm.Dataset(model._coerce(X), y), 20)
    return case(model, X, fresh, Cabin=["T/0/S", "A/x/P", "A//P", "B/12/S/extra", "C/1e2/S"])


MAKERS = [
    credit_scorecard,
    categoricals_and_job_titles,
    quantile_forecasts,
    routed_by_missing_values,
    booster_with_a_schema,
]
