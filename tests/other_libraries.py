"""The steps of feature-engine and category_encoders, each with rows that it accepts."""

import copy

import category_encoders as ce
import numpy as np
import onnxruntime
import pandas as pd
from category_encoders import wrapper
from feature_engine import (
    creation,
    datetime,
    discretisation,
    encoding,
    imputation,
    outliers,
    preprocessing,
    scaling,
    selection,
    transformation,
    wrappers,
)
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

NUMBERS, TEXTS = ["age", "income"], ["town", "plan"]


def table(seed, traits=""):
    """`traits` are gaps, late (gaps in fresh rows only), new (categories), dates or category."""
    rng, count = np.random.default_rng(seed), 300
    towns = [f"town {n}" for n in range(1, 15)] if "new" in traits and seed else []
    towns += [f"town {n}" for n in range(1, 8) for _ in range(2 ** (7 - n) + 2)]
    rows = pd.DataFrame(
        {
            "age": rng.uniform(18, 80 + 20 * seed, count),
            "town": rng.choice(towns, count),
            "income": rng.lognormal(10, 0.8 + seed, count),
            "plan": rng.choice(["free", "plus", "pro"], count),
            "visits": rng.integers(1, 6 + seed * ("new" in traits), count),
        }
    )
    if "dates" in traits:
        rows["seen"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=count), "s")
        rows["joined"] = pd.Timestamp("2019") + pd.to_timedelta(rng.integers(300, size=count), "D")
    if "gaps" in traits or ("late" in traits and seed):
        rows[NUMBERS + TEXTS] = rows[NUMBERS + TEXTS].mask(rng.random((count, 4)) < 0.1)
    return rows.astype({"town": "category"}) if "category" in traits else rows


_ROWS = table(0)
Y = (
    _ROWS["age"] / 60 + (_ROWS["town"] == "town 2") + np.random.default_rng(5).random(300) > 1.4
) * 1
IGNORE = {"missing_values": "ignore"}
CASES = {}


def add(traits, *steps):
    for step in steps:
        name = f"{type(step).__module__.partition('.')[0]}.{type(step).__name__}"
        CASES[f"{name}-{sum(own.startswith(f'{name}-') for own in CASES) + 1}"] = step, traits


add(
    "gaps new",
    imputation.MeanMedianImputer(),
    imputation.ArbitraryNumberImputer(imputer_dict={"age": -1, "income": 0}),
    imputation.EndTailImputer(imputation_method="iqr"),
    imputation.CategoricalImputer(),
    imputation.CategoricalImputer(imputation_method="frequent", return_object=True),
    imputation.CategoricalImputer(variables=["age"], ignore_format=True, fill_value=0),
    imputation.AddMissingIndicator(),
    encoding.RareLabelEncoder(n_categories=2, tol=0.1, **IGNORE),
    encoding.OrdinalEncoder(**IGNORE),
    encoding.CountFrequencyEncoder(unseen="encode", **IGNORE),
    encoding.MeanEncoder(smoothing="auto", unseen="encode", **IGNORE),
    outliers.Winsorizer(tail="both", add_indicators=True, **IGNORE),
    outliers.ArbitraryOutlierCapper({"age": 60}, {"income": 9000}, **IGNORE),
    creation.MathFeatures(
        NUMBERS, ["sum", "prod", "mean", "std", "max", "min", "median"], **IGNORE
    ),
    creation.RelativeFeatures(
        NUMBERS,
        ["visits"],
        ["sub", "div", "add", "mul", "mod", "pow", "floordiv", "truediv"],
        **IGNORE,
    ),
    selection.DropFeatures(["plan"]),
    selection.DropConstantFeatures(tol=0.4, **IGNORE),
    selection.DropCorrelatedFeatures(threshold=0.01),
    preprocessing.MatchVariables(verbose=False, **IGNORE),
    preprocessing.MatchCategories(**IGNORE),
    wrappers.SklearnTransformerWrapper(StandardScaler(), NUMBERS),
)
add(
    "gaps new category",
    imputation.CategoricalImputer(),
    encoding.RareLabelEncoder(n_categories=2, tol=0.1, **IGNORE),
    encoding.OrdinalEncoder(**IGNORE),
    ce.OrdinalEncoder(),
    ce.TargetEncoder(),
    ce.OneHotEncoder(),
    ce.CountEncoder(),
)
add(
    "new",
    encoding.OneHotEncoder(),
    encoding.OneHotEncoder(top_categories=3, drop_last_binary=True),
    encoding.OneHotEncoder(variables=["visits"], ignore_format=True, drop_last=True),
    encoding.RareLabelEncoder(n_categories=2, max_n_categories=3),
    encoding.RareLabelEncoder(0.2, 2, replace_with=0, variables="visits", ignore_format=True),
    encoding.OrdinalEncoder(encoding_method="arbitrary", unseen="encode"),
    encoding.OrdinalEncoder(variables="visits", ignore_format=True),
    encoding.CountFrequencyEncoder(encoding_method="frequency"),
    encoding.MeanEncoder(),
    encoding.WoEEncoder(fill_value=0.01),
    encoding.DecisionTreeEncoder(regression=False, unseen="encode", fill_value=-1),
    encoding.DecisionTreeEncoder(regression=False, precision=2),
    discretisation.EqualFrequencyDiscretiser(NUMBERS),
    discretisation.EqualFrequencyDiscretiser(NUMBERS, return_object=True),
    discretisation.EqualWidthDiscretiser(return_boundaries=True),
    discretisation.GeometricWidthDiscretiser(NUMBERS, bins=5),
    discretisation.ArbitraryDiscretiser({"age": [0, 30, 50, 90]}),
    discretisation.DecisionTreeDiscretiser(NUMBERS, regression=False),
    discretisation.DecisionTreeDiscretiser(NUMBERS, regression=False, precision=2),
    discretisation.DecisionTreeDiscretiser(NUMBERS, regression=False, bin_output="bin_number"),
    discretisation.DecisionTreeDiscretiser(
        NUMBERS, regression=False, bin_output="boundaries", precision=1
    ),
    outliers.Winsorizer("iqr", "both"),
    outliers.Winsorizer("quantiles", "left", add_indicators=True),
    outliers.ArbitraryOutlierCapper({"visits": 3}),
    transformation.LogTransformer(),
    transformation.LogTransformer(base="10"),
    transformation.LogCpTransformer(),
    transformation.ReciprocalTransformer(),
    transformation.PowerTransformer(),
    transformation.BoxCoxTransformer(),
    transformation.YeoJohnsonTransformer(),
    transformation.ArcSinhTransformer(scale=10),
    scaling.MeanNormalizationScaler(),
    creation.MathFeatures(NUMBERS, [np.sum, np.mean], ["a", "b"], drop_original=True),
    creation.MathFeatures(NUMBERS, "var"),
    creation.RelativeFeatures(["age"], ["visits"], ["div"], fill_value=0),
    creation.CyclicalFeatures(["visits"], drop_original=True),
    creation.DecisionTreeFeatures(NUMBERS, regression=False, param_grid={"max_depth": [2]}),
    selection.DropDuplicateFeatures(),
    selection.SmartCorrelatedSelection(threshold=0.01),
    selection.SelectByShuffling(RandomForestClassifier(3, random_state=0), random_state=0),
    selection.RecursiveFeatureElimination(RandomForestClassifier(3, random_state=0)),
    preprocessing.MatchVariables(match_dtypes=True, verbose=False),
    wrappers.SklearnTransformerWrapper(
        OneHotEncoder(sparse_output=False, handle_unknown="ignore"), TEXTS
    ),
    wrappers.SklearnTransformerWrapper(PolynomialFeatures(), NUMBERS),
    ce.OrdinalEncoder(cols=["visits"]),
    ce.TargetEncoder(cols=["visits", "town"]),
    ce.CatBoostEncoder(cols=["visits"]),
    ce.CountEncoder(cols=["visits"]),
    ce.BinaryEncoder(return_df=False),
)
add(
    "",
    encoding.OrdinalEncoder(unseen="raise"),
    ce.OrdinalEncoder(handle_unknown="error", handle_missing="error"),
    encoding.StringSimilarityEncoder(top_categories=2),
)
add(
    "dates",
    datetime.DatetimeFeatures(["seen"]),
    datetime.DatetimeFeatures(features_to_extract="all", drop_original=False),
    datetime.DatetimeSubtraction("seen", "joined", output_unit="D", drop_original=True),
    datetime.DatetimeOrdinal(["seen", "joined"], start_date="2019-06-01"),
)
ENCODERS = """BackwardDifference BaseN Binary CatBoost Count CountTarget Gray Hashing Helmert
    JamesStein LeaveOneOut MEstimate MultiHot OneHot Ordinal Polynomial Quantile RankHot Sum
    Summary Target WOE"""
for name in ENCODERS.split():
    kind = getattr(ce, f"{name}Encoder")
    add("gaps new", kind())
    add("late new", kind())
    if name != "Hashing":
        add("gaps new", kind(handle_unknown="return_nan", handle_missing="return_nan"))
add(
    "gaps new",
    ce.GLMMEncoder(cols=["plan"]),
    ce.OneHotEncoder(use_cat_names=True, handle_unknown="indicator", handle_missing="indicator"),
    ce.OneHotEncoder(handle_missing="ignore", drop_invariant=True),
    ce.BaseNEncoder(base=3, handle_unknown="indicator"),
    ce.CountEncoder(min_group_size=20, normalize=True),
    ce.CountEncoder(min_group_size=0.1, combine_min_nan_groups="force", handle_unknown=7),
    ce.TargetEncoder(hierarchy={"plan": {"paid": ("plus", "pro"), "not": "free"}}, cols=["plan"]),
    ce.OrdinalEncoder(
        mapping=[{"col": "plan", "mapping": {None: 0, "free": 1, "pro": 5}}], cols=["plan"]
    ),
    ce.TargetEncoder(min_group_size=15),
    wrapper.PolynomialWrapper(ce.TargetEncoder()),
    ce.LeaveOneOutEncoder(sigma=0.1),
    ce.HashingEncoder(n_components=5, cols=["town", "visits"]),
)


def fitted(name):
    """Return a fitted step, its rows, and fresh ones."""
    step, traits = CASES[name]
    return copy.deepcopy(step).fit(table(0, traits), Y), table(0, traits), table(1, traits)


def differences(file, rows, expected):
    """Run a file with plain onnxruntime, and name the columns in which it differs."""
    session, feeds = onnxruntime.InferenceSession(file), {}
    for value in session.get_inputs():
        own = rows[[value.name]] if value.name in rows else rows
        if value.type == "tensor(string)":
            feeds[value.name] = own.astype(object).fillna("").to_numpy(object)
        elif value.type == "tensor(int64)":
            feeds[value.name] = own.to_numpy("M8[ns]").astype(np.int64)
        else:
            feeds[value.name] = own.to_numpy(float)
    columns = [column for output in session.run(None, feeds) for column in output.T]
    found = []
    for actual, (name, wanted) in zip(columns, pd.DataFrame(expected).items(), strict=True):
        if actual.dtype == object:
            is_same = actual == wanted.astype(object).fillna("").to_numpy()
        else:
            numbers = (
                wanted.to_numpy("M8[ns]").astype(np.int64) if wanted.dtype.kind == "M" else wanted
            )
            is_same = np.isclose(actual, np.asarray(numbers, float), 1e-9, 1e-12, equal_nan=True)
        found += (
            []
            if is_same.all()
            else [f"{name}: {actual[~is_same][0]}, not {wanted[~is_same].iloc[0]}"]
        )
    return found
