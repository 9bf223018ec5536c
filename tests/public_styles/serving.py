"""The functions behind web handlers and batch jobs. Each takes a DataFrame."""

import functools
import logging
import time

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.preprocessing import LabelEncoder, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from public_styles import data
from public_styles.cases import case, split

logger = logging.getLogger(__name__)


def dummies_and_risk_bands():
    X, y, fresh = split(data.loans().drop(columns=["loan_id", "int_rate"]), "default")
    num_cols = ["age", "income", "loan_amount", "credit_score"]
    medians = X[num_cols].median()
    train = pd.get_dummies(X.fillna(medians))
    model_columns = list(train.columns)
    scaler = StandardScaler()
    train[num_cols] = scaler.fit_transform(train[num_cols])
    clf = LogisticRegression(max_iter=500).fit(train, y)

    def risk_band(p):
        if p >= 0.7:
            return "High"
        if p >= 0.3:
            return "Medium"
        return "Low"

    def predict(df):
        logger.info("Scoring %d applications", len(df))
        missing = [c for c in num_cols if c not in df.columns]
        if missing:
            raise ValueError(f"Missing columns: {missing}")
        query = pd.get_dummies(df.fillna(medians))
        query = query.reindex(columns=model_columns, fill_value=0)
        query[num_cols] = scaler.transform(query[num_cols])
        proba = clf.predict_proba(query)[:, 1]
        return pd.DataFrame(
            {
                "prediction": (proba >= 0.5).astype(int),
                "probability": np.round(proba, 4),
                "risk": [risk_band(p) for p in proba],
            }
        )

    return case(predict, X, fresh)


def attrition_predict_fn(input_data, artifacts):
    df = input_data.copy()
    df["salary"] = df["salary"].replace(r"[\$,]", "", regex=True).astype(float)
    df["education"] = df["education"].fillna("Unknown")
    for col, le in artifacts["encoders"].items():
        df[col] = df[col].apply(lambda v: v if v in le.classes_ else le.classes_[0])  # noqa: B023
        df[col] = le.transform(df[col])
    try:
        features = df[artifacts["features"]]
    except KeyError as e:
        logger.error("Bad payload: %s", e)
        raise
    pred = artifacts["model"].predict(features)
    confidence = artifacts["model"].predict_proba(features).max(axis=1)
    return {
        "attrition": artifacts["target"].inverse_transform(pred).tolist(),
        "confidence": confidence.tolist(),
    }


def label_encoders_in_a_dict():
    X, y, fresh = split(data.employees(), "left")
    train = X.fillna("Unknown").assign(salary=X.salary.str.replace(r"\D", "", regex=True))
    encoders = {c: LabelEncoder() for c in ["department", "job_title", "education", "overtime"]}
    for col, encoder in encoders.items():
        train[col] = encoder.fit_transform(train[col])
    target = LabelEncoder()
    forest = RandomForestClassifier(15, max_depth=5, random_state=0)
    forest.fit(train.astype(float), target.fit_transform(y))
    artifacts = {"encoders": encoders, "features": list(train), "model": forest, "target": target}
    model = functools.partial(attrition_predict_fn, artifacts=artifacts)
    return case(model, X, fresh, salary=["52000", "$1,200.50", "-$5", "$"], education=["Unknown"])


def validate_patients(df):
    if df.empty:
        raise ValueError("No records")
    if df[["age", "height", "weight"]].isnull().any().any():
        raise ValueError("age, height and weight are required")
    if not df["age"].between(0, 120).all():
        raise ValueError("age must be between 0 and 120")
    if (df["height"] <= 0).any():
        raise ValueError("height must be positive")
    assert df["gender"].str.lower().isin(["male", "female"]).all(), "unknown gender"


def patient_features(df):
    df = df.copy()
    df[["systolic", "diastolic"]] = df["blood_pressure"].str.split("/", expand=True).astype(int)
    df["bmi"] = (df["weight"] / (df["height"] / 100) ** 2).round(1)
    df["gender"] = (df["gender"].str.lower() == "male").astype(int)
    df["glucose"] = df["glucose"].replace(0, np.nan).fillna(117)
    df["cholesterol"] = df["cholesterol"].fillna(200)
    df["smoker"] = df["smoker"].map({"never": 0, "former": 1, "current": 2}).fillna(0)
    df["hypertension"] = ((df.systolic >= 140) | (df.diastolic >= 90)).astype(int)
    return df.drop(columns="blood_pressure").to_numpy(dtype=np.float32)


def validation_that_raises():
    X, y, fresh = split(data.patients(), "disease")
    scaler = MinMaxScaler().fit(patient_features(X))
    clf = LogisticRegression().fit(scaler.transform(patient_features(X)), y)

    def predict(df):
        validate_patients(df)
        return clf.predict_proba(scaler.transform(patient_features(df)))[:, 1] * 100

    pressures = ["140/80", "139/90", "139/89", "120 / 80", "120"]
    return case(predict, X, fresh, age=[120, 121], blood_pressure=pressures, gender=["other"])


DISPOSABLE = {"tempmail.io", "mailinator.com"}


def order_features(df):
    feats = pd.DataFrame()
    feats["log_amount"] = np.log1p(df["amount"].clip(0, 10_000))
    feats["unit_price"] = df["amount"] / df["quantity"].where(df["quantity"] > 0, 1)
    feats["hour"] = df["order_time"].dt.hour
    feats["account_days"] = (df["order_time"] - df["signup_time"]).dt.days
    feats["mismatch"] = df["bill_country"] != df["ship_country"]
    feats["disposable"] = df["email"].str.split("@").str[-1].str.lower().isin(DISPOSABLE)
    feats["guest"] = df["is_guest"]
    return feats.fillna(-1).astype(float)


def decide(row):
    if row["ship_country"] in ("KP", "IR"):
        return "block"
    if row["score"] > 0.8 or (row["amount"] >= 1000 and row["payment"] == "gift_card"):
        return "block"
    if 0.4 < row["score"] <= 0.8 and not row["amount"] < 20:
        return "review"
    return "allow"


def rules_after_the_model():
    from xgboost import XGBClassifier

    X, y, fresh = split(data.orders(), "fraud")
    booster = XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1).fit(order_features(X), y)

    def score_orders(df):
        started = time.perf_counter()
        df = df.copy()
        df["score"] = booster.predict_proba(order_features(df))[:, 1]
        df["action"] = df.apply(decide, axis=1)
        logger.debug(f"Scored {df.shape[0]} orders in {time.perf_counter() - started:.3f}s")
        return df[["score", "action"]]

    gift = {"amount": 1000, "payment": "gift_card"}
    emails = ["a@TEMPMAIL.io", "a@b@mailinator.com", "tempmail.io", "a@"]
    edges = {"amount": [20, 1000, 10_000], "ship_country": ["KP"], "email": emails}
    return case(score_orders, X, fresh, gift, **edges)


STORES = pd.DataFrame(
    {
        "store_id": [1, 2, 3, 4, 5, 6],
        "store_type": ["A", "B", "A", "C", "B", "A"],
        "floor_m2": [900, 450, 1200, 200, 520, 760],
    }
)
HOLIDAYS = pd.to_datetime(["2022-12-25", "2023-01-01", "2023-07-04", "2023-12-25", "2024-01-01"])


def sales_features(df):
    df = df.merge(STORES, on="store_id", how="left")
    df["date"] = pd.to_datetime(df["date"], format="%Y-%m-%d")
    df["week"] = df["date"].dt.isocalendar().week.astype(int)
    df["quarter"] = df["date"].dt.quarter
    df["weekend"] = df["date"].dt.weekday.isin([5, 6]).astype(int)
    df["holiday"] = df["date"].isin(HOLIDAYS).astype(int)
    df["trend"] = (df["date"] - pd.Timestamp("2022-01-01")).dt.days
    lags = [c for c in df.columns if c.startswith("lag_")]
    df["lag_mean"] = df[lags].mean(axis=1)
    df["net_price"] = df.price * (1 - df.discount.fillna(0))
    return df.drop(columns=["date", *lags[1:]])


def forecast_with_a_store_table():
    X, y, fresh = split(data.sales(), "units")
    cats = ["family", "store_type"]
    ohe = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(sales_features(X)[cats])

    def encode(df):
        df = sales_features(df)
        encoded = pd.DataFrame(
            ohe.transform(df[cats]), columns=ohe.get_feature_names_out(cats), index=df.index
        )
        return pd.concat([df.drop(cats, axis=1), encoded], axis=1).fillna(0)

    reg = GradientBoostingRegressor(n_estimators=25, random_state=0).fit(encode(X), np.log1p(y))

    def forecast(df):
        preds = np.expm1(reg.predict(encode(df)))
        preds[preds < 0] = 0
        return np.ceil(preds).astype(int)

    days = ["2024-02-29", "2023-12-25", "2021-01-03", "2024-12-30", "2020-12-31", "1969-12-31"]
    no_lags = dict.fromkeys(["lag_7", "lag_14", "lag_28"], np.nan)
    return case(forecast, X, fresh, no_lags, date=days, store_id=[6, 7])


def one_record_at_a_time():
    X, y, fresh = split(data.passengers().drop(columns=["Name", "Cabin"]), "Survived")

    def to_vector(record):
        age = record.get("Age")
        if age is None or pd.isna(age):
            age = 28.0
        sex = 1 if str(record["Sex"]).strip().lower() in ("female", "f") else 0
        port = {"S": 0, "C": 1, "Q": 2}.get(record["Embarked"], 0)
        return [int(record["Pclass"]), sex, float(age), min(record["Fare"], 250), port]

    tree = DecisionTreeClassifier(max_depth=5, min_samples_leaf=5, random_state=0)
    tree.fit([to_vector(record) for record in X.to_dict("records")], y)

    def handler(df):
        results = []
        for _, row in df.iterrows():
            features = np.array(to_vector(row)).reshape(1, -1)
            label = tree.predict(features)[0]
            proba = tree.predict_proba(features)[0][1]
            results.append(
                {
                    "outcome": "Survived" if label == 1 else "Did not survive",
                    "probability": round(float(proba), 3),
                }
            )
        return results

    return case(handler, X, fresh, Fare=[250, 250.01], Sex=[" F ", "FEMALE"])


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(np.radians, [lat1, lon1, lat2, lon2])
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 6371 * 2 * np.arcsin(np.sqrt(np.sin((lat2 - lat1) / 2) ** 2 + across))


def quote_with_distances():
    X, y, fresh = split(data.houses()[["Area", "Bedrooms", "Lat", "Lon", "Price"]], "Price")
    zones = KMeans(4, n_init=2, random_state=0).fit(X[["Lat", "Lon"]])
    landmarks = {"centre": (47.606, -122.332), "airport": (47.45, -122.309)}

    def build(df):
        out = df[["Bedrooms"]].assign(log_area=lambda _: np.log(df["Area"]))
        for name, (lat, lon) in landmarks.items():
            out["km_" + name] = haversine(df["Lat"], df["Lon"], lat, lon)
        zone = zones.predict(df[["Lat", "Lon"]])
        for k in range(zones.n_clusters):
            out[f"zone_{k}"] = np.where(zone == k, 1, 0)
        return out

    glm = PoissonRegressor(alpha=0.01, solver="newton-cholesky").fit(build(X), y / 1000)

    def quote(df):
        price = pd.Series(glm.predict(build(df)) * 1000, index=df.index).clip(50_000, 2_000_000)
        margin = np.select([price < 200_000, price < 300_000], [0.05, 0.08], default=0.12)
        result = price.round(-2).to_frame("estimate")
        result["low"] = price * (1 - margin)
        result["high"] = price * (1 + margin)
        return result

    return case(quote, X, fresh, {"Lat": 47.606, "Lon": -122.332}, Lat=[90, -90], Lon=[180])


MAKERS = [
    dummies_and_risk_bands,
    label_encoders_in_a_dict,
    validation_that_raises,
    rules_after_the_model,
    forecast_with_a_store_table,
    one_record_at_a_time,
    quote_with_distances,
]
