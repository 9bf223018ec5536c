"""A generated table with what real ones have: mixed types, gaps, rare categories, large offsets."""

from typing import Any

import numpy as np
import pandas as pd

NUMBERS = ["age", "income", "visits", "signed up"]
CATEGORIES = ["town", "plan", "member", "tier"]
PROBLEMS = ("binary", "multiclass", "regression")
_PLANS = ["free", "plus", "pro"]
_WORDS = "late fast refund thanks broken again never great café größe I a the of x2".split()  # noqa: SIM905


def customers(count: int, seed: int) -> pd.DataFrame:
    """Towns have a long tail, so that another seed brings some that were never seen."""
    rng = np.random.default_rng(seed)

    def with_gaps(values: Any, dtype: str) -> Any:
        return pd.Series(values, dtype=dtype).mask(rng.random(count) < 0.1)

    return pd.DataFrame(
        {
            "age": with_gaps(rng.uniform(18, 80, count), "float64"),
            "income": rng.lognormal(10, 0.8, count),
            "visits": with_gaps(rng.poisson(4, count), "Int64"),
            "signed up": 1_700_000_000 + rng.integers(0, 50_000, count),
            "town": with_gaps([f"town {n}" for n in rng.geometric(0.25, count)], "str"),
            "plan": with_gaps(rng.choice(_PLANS, count), "category"),
            "member": rng.random(count) < 0.4,
            "tier": rng.integers(1, 4, count),
            "note": [" ".join(rng.choice(_WORDS, rng.integers(0, 8))) for _ in range(count)],
        }
    )


def in_form(table: pd.DataFrame, form: str) -> Any:
    """Return the table as it is, or its plain columns in the form that some library takes."""
    if not form:
        return table
    plain = table[["age", "income", *CATEGORIES]].astype({"town": object, "plan": object})
    if form == "filled":  # CatBoost takes no gap in a category, and hashes each length otherwise
        towns = [
            f"{name} é" * len(name) ** (name[-1] in "357") for name in plain["town"].fillna("?")
        ]
        return plain.assign(town=towns, plan=plain["plan"].fillna("not known"))
    if form == "ordered":
        return plain.astype({"town": "category", "plan": pd.CategoricalDtype(_PLANS, ordered=True)})
    if form == "records":
        return [{k: v for k, v in row.items() if v == v} for row in plain.to_dict("records")]
    return plain


def target_of(table: pd.DataFrame, problem: str) -> Any:
    score = (
        table["age"].fillna(90) / 30
        + np.log(table["income"]) / 2
        + (table["signed up"] - 1_700_000_000) / 40_000
        + table["town"].isin(["town 1", "town 4"])
        + table["plan"].isna()
        + table["member"]
        + table["note"].str.contains("refund")
    ).to_numpy(float) + np.random.default_rng(0).normal(size=len(table))
    if problem == "regression":
        return np.exp(score / 3)
    if problem == "binary":
        return score > np.median(score)
    return np.array(["gone", "quiet", "loyal"])[np.digitize(score, np.quantile(score, [0.3, 0.6]))]
