"""Pipelines whose first steps are the author's own transformers and functions."""

import numpy as np
import pandas as pd
from scipy.special import boxcox1p
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.utils.validation import check_array, check_is_fitted

from public_styles import data
from public_styles.cases import case, split


def by_type():
    numeric = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    onehot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [
            ("num", numeric, make_column_selector(dtype_include=np.number)),
            ("cat", onehot, make_column_selector(dtype_exclude=np.number)),
        ]
    )


class PassengerFeatures(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.ages_ = X.groupby(self._titles(X))["Age"].median().to_dict()
        self.port_ = X["Embarked"].mode()[0]
        return self

    def _titles(self, X):
        title = X["Name"].str.extract(r" ([A-Za-z]+)\.", expand=False)
        title = title.replace(["Dr", "Rev", "Col", "Major"], "Rare")
        return title.replace({"Mlle": "Miss", "Ms": "Miss", "Mme": "Mrs"})

    def transform(self, X, y=None):
        df = X.copy()
        df["Title"] = self._titles(df)
        for title, age in self.ages_.items():
            df.loc[df["Age"].isnull() & (df["Title"] == title), "Age"] = age
        df.fillna({"Embarked": self.port_}, inplace=True)
        df["FamilySize"] = df["SibSp"] + df["Parch"] + 1
        df["IsAlone"] = 0
        df.loc[df["FamilySize"] == 1, "IsAlone"] = 1
        df["Deck"] = df["Cabin"].apply(lambda c: c[0] if pd.notnull(c) else "U")
        df["AgeBand"] = pd.cut(df["Age"], bins=[0, 12, 18, 40, 60, 120], labels=False)
        df["FarePerHead"] = df.Fare / df.FamilySize
        df["Pclass"] = df["Pclass"].astype(int).astype(str)
        df.drop(["Name", "Cabin", "SibSp", "Parch"], axis=1, inplace=True)
        return df


def titles_and_families():
    X, y, fresh = split(data.passengers(), "Survived")
    forest = RandomForestClassifier(20, max_depth=6, random_state=0)
    model = make_pipeline(PassengerFeatures(), by_type(), forest).fit(X, y)
    names = ["Roe, Col. J. R.", "Roe, Ms. Ann", "No Title", "Núñez, Señor. Al"]
    alone = {"SibSp": 0, "Parch": 0}
    return case(model, X, fresh, alone, Age=[0, 12, 18, 40, 60, 120, 121], Name=names)


QUALITY = {"None": 0, "Po": 1, "Fa": 2, "TA": 3, "Gd": 4, "Ex": 5}


class HouseCleaner(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.frontage = X.groupby("District")["Frontage"].median()
        return self

    def transform(self, X):
        X = X.copy()
        X["Frontage"] = X["Frontage"].fillna(X["District"].map(self.frontage))
        X["BasementArea"] = X["BasementArea"].fillna(0)
        for col in [c for c in X.columns if c.endswith("Qual")]:
            X[col] = X[col].fillna("None").map(QUALITY).astype(int)
        X["TotalArea"] = X[["Area", "BasementArea"]].sum(axis=1)
        X["Baths"] = X["FullBath"] + 0.5 * X["HalfBath"]
        X["Age"] = (X["YearSold"] - X["YearBuilt"]).clip(lower=0)
        X["HasBasement"] = X["BasementArea"].apply(lambda x: 1 if x > 0 else 0)
        return X.drop(columns=["YearSold", "Lat", "Lon"])


class Unskew(BaseEstimator, TransformerMixin):
    def __init__(self, limit=0.5, lam=0.15):
        self.limit = limit
        self.lam = lam

    def fit(self, X, y=None):
        skew = X.select_dtypes(include=[np.number]).skew()
        self.skewed_ = skew[skew.abs() > self.limit].index
        return self

    def transform(self, X):
        for feat in self.skewed_:
            X[feat] = boxcox1p(X[feat], self.lam)
        return X


def house_prices_in_logs():
    X, y, fresh = split(data.houses(), "Price")
    ridge = TransformedTargetRegressor(Ridge(alpha=3), func=np.log1p, inverse_func=np.expm1)
    model = make_pipeline(HouseCleaner(), Unskew(), by_type(), ridge).fit(X, y)
    nowhere = {"District": "Elsewhere", "Frontage": np.nan}
    return case(model, X, fresh, nowhere, YearBuilt=[2023, 2030], GarageQual=["None"])


def parse_duration(text):
    hours, minutes = 0, 0
    for part in text.split():
        if part.endswith("h"):
            hours = int(part[:-1])
        elif part.endswith("m"):
            minutes = int(part[:-1])
    return hours * 60 + minutes


def flight_features(df):
    df = df.rename(columns=lambda c: c.strip().lower().replace(" ", "_"))
    journey = pd.to_datetime(df["journey_date"], format="%d/%m/%Y")
    df["day"] = journey.dt.day
    df["month"] = journey.dt.month
    df["weekday"] = journey.dt.day_name()
    df["dep_hour"] = df["departure"].str.split(":").str[0].astype(int)
    df["dep_min"] = df["departure"].str.split(":").str[1].astype(int)
    df["duration"] = df["duration"].apply(parse_duration)
    df["stops"] = df["stops"].map({"non-stop": 0, "1 stop": 1, "2 stops": 2, "3 stops": 3})
    df["route"] = df["from"] + "-" + df["to"]
    del df["journey_date"], df["departure"]
    return df


def flight_fares():
    X, y, fresh = split(data.flights(), "Fare")
    trees = ExtraTreesRegressor(15, min_samples_leaf=3, random_state=0)
    model = make_pipeline(FunctionTransformer(flight_features), by_type(), trees).fit(X, y)
    edges = {
        "Journey Date": ["29/02/2024", "29/02/2023", "31/12/2023", "1/3/2024"],
        "Departure": ["00:00", "23:59", "7:05"],
        "Duration": ["19h", "5m", "2h  50m", "50m 2h", "2H 5M"],
        "Stops": ["3 stops"],
    }
    return case(model, X, fresh, **edges)


class TimeFeatures(BaseEstimator, TransformerMixin):
    def __init__(self, column="order_time"):
        self.column = column

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        if not isinstance(X, pd.DataFrame):
            raise TypeError("TimeFeatures needs a DataFrame")
        out = X.copy()
        ts = pd.to_datetime(out[self.column])
        for part, period in (("hour", 24), ("dayofweek", 7), ("month", 12)):
            values = getattr(ts.dt, part)
            out[f"{part}_sin"] = np.sin(2 * np.pi * values / period)
            out[f"{part}_cos"] = np.cos(2 * np.pi * values / period)
        out["is_night"] = (~ts.dt.hour.between(6, 21)).astype(int)
        out["month_end"] = ts.dt.is_month_end.astype(int)
        out["account_hours"] = (ts - out["signup_time"]).dt.total_seconds() / 3600
        return out.drop(columns=[self.column, "signup_time", "email"])


class SmoothedTargetEncoder(BaseEstimator, TransformerMixin):
    def __init__(self, m=10):
        self.m = m

    def fit(self, X, y):
        self.prior_ = y.mean()
        self.maps_ = {}
        for col in X.select_dtypes(exclude=["number", "bool"]):
            stats = y.groupby(X[col]).agg(["sum", "count"])
            self.maps_[col] = (stats["sum"] + self.m * self.prior_) / (stats["count"] + self.m)
        return self

    def transform(self, X):
        return X.assign(**{c: X[c].map(m).fillna(self.prior_) for c, m in self.maps_.items()})


def cyclic_times_and_target_means():
    X, y, fresh = split(data.orders(), "fraud")
    boosting = HistGradientBoostingClassifier(max_iter=15, random_state=0)
    model = make_pipeline(TimeFeatures(), SmoothedTargetEncoder(), boosting).fit(X, y)
    times = ["2024-03-31 05:59:59", "2024-04-30 06:00", "2023-02-28 21:59:59", "2024-02-28 22:00"]
    return case(model, X, fresh, order_time=times)


class LoanParser(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        X = X.drop("loan_id", axis=1, errors="ignore")
        X["term"] = X["term"].str.strip().str.replace(" months", "").astype(int)
        X["int_rate"] = X["int_rate"].str.rstrip("%").astype("float") / 100
        X["emp_length"] = X["emp_length"].replace({"< 1 year": "0 years"})
        X["emp_length"] = X["emp_length"].str.extract(r"(\d+)").astype(float)
        r = X["int_rate"] / 12
        X["installment"] = X["loan_amount"] * r / (1 - (1 + r) ** -X["term"])
        X["burden"] = X["installment"] * 12 / X["income"]
        return X.replace([np.inf, -np.inf], np.nan)


class WoeBinner(TransformerMixin, BaseEstimator):
    def __init__(self, columns):
        self.columns = columns

    def fit(self, X, y):
        self.edges_, self.woe_ = {}, {}
        for col in self.columns:
            codes, edges = pd.qcut(X[col], 4, labels=False, retbins=True, duplicates="drop")
            edges[0], edges[-1] = -np.inf, np.inf
            rate = y.groupby(codes).mean().clip(0.02, 0.98)
            self.edges_[col], self.woe_[col] = edges, np.log((1 - rate) / rate).to_dict()
        return self

    def transform(self, X):
        result = pd.DataFrame(index=X.index)
        for col in self.columns:
            binned = pd.cut(X[col], bins=self.edges_[col], labels=False, include_lowest=True)
            result[col + "_woe"] = binned.map(self.woe_[col]).fillna(0.0)
        return result


def weight_of_evidence():
    X, y, fresh = split(data.loans(), "default")
    binner = WoeBinner(["credit_score", "burden", "emp_length", "int_rate", "age"])
    model = make_pipeline(LoanParser(), binner, LogisticRegression()).fit(X, y)
    edges = {name: binner.edges_[name][1:-1].tolist() for name in ("credit_score", "age")}
    rates = ["0%", "7%", "-3.5%", "1e1%", " 12.5%"]
    return case(model, X, fresh, int_rate=rates, term=["0 months", "48"], **edges)


class Pick(BaseEstimator, TransformerMixin):
    def __init__(self, like):
        self.like = like

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.filter(regex=self.like).values


class RowStats(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        check_is_fitted(self)
        X = check_array(X)
        rms = np.sqrt(np.mean(X**2, axis=1))
        crest = np.abs(X).max(axis=1) / (rms + 1e-8)
        return np.c_[rms, crest, X.std(axis=1), np.median(X, axis=1), (X > 0).sum(axis=1)]


class Physics(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, X):
        air, process, speed, torque, wear = X.T
        extra = np.zeros((X.shape[0], 3))
        extra[:, 0] = process - air
        extra[:, 1] = torque * speed * 2 * np.pi / 60
        extra[:, 2] = torque * wear
        return np.hstack([X, extra])


def sensor_arrays():
    X, y, fresh = split(data.machines(), "state")
    union = FeatureUnion(
        [
            ("vibration", make_pipeline(Pick("^vib_"), RowStats())),
            ("process", make_pipeline(Pick(r"\]$"), Physics())),
        ]
    )
    boosting = GradientBoostingClassifier(n_estimators=10, random_state=0)
    model = Pipeline([("features", union), ("scale", RobustScaler()), ("clf", boosting)])
    return case(model.fit(X, y), X, fresh, {"vib_x": 0, "vib_y": 0, "vib_z": 0})


MAKERS = [
    titles_and_families,
    house_prices_in_logs,
    flight_fares,
    cyclic_times_and_target_means,
    weight_of_evidence,
    sensor_arrays,
]
