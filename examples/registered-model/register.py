"""Trains a mixed-type pipeline, and registers it in MLflow with the rows that will guard it.

The data is scikit-learn's diabetes set, with two columns turned into categories.
"""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import mlflow
import mlflow.sklearn
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NAME = "progression"


def main() -> None:
    raw = load_diabetes(as_frame=True, scaled=False)
    rows = raw.data[["age", "bmi", "bp"]].rename(columns={"bp": "blood pressure"})
    rows.loc[::17, "bmi"] = None
    rows["group"] = raw.data["sex"].map({1: "01", 2: "02"})
    rows["glucose"] = pd.qcut(raw.data["s6"], 3, labels=["low", "medium", "high"]).astype(str)
    train, held_out, worsened, _ = train_test_split(rows, raw.target > 140, random_state=0)

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["age", "bmi", "blood pressure"]),
        (OneHotEncoder(handle_unknown="ignore"), ["group", "glucose"]),
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(train, worsened)

    mlflow.set_experiment(NAME)
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(
            pipeline,
            name=NAME,
            registered_model_name=NAME,
            serialization_format="cloudpickle",
            pip_requirements=["scikit-learn", "pandas"],
        )
    version = str(logged.registered_model_version)
    mlflow.MlflowClient().set_registered_model_alias(NAME, "champion", version)
    held_out.to_csv("held-out.csv", index=False)
    print(f"Registered models:/{NAME}@champion, and wrote held-out.csv")


if __name__ == "__main__":
    main()
