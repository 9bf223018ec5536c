"""Code that calls fitted models gives what it gives with the real models."""

import os
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool
from sklearn import preprocessing as pre
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
)
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import SkewedChi2Sampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor
from support import TESTS
from traced_code import File, assert_agrees, assert_same, converted, refusal, source

AB, COLOURS = ["a", "b"], ["red", "green", "blue"]
WORDS = ["Good", "bad", "<b>fine</b>", "the", "DULL!", "film,", "Ünï", "42"]
XGB = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1}
LGB = {"n_estimators": 3, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 3, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
RTOL = 2e-5  # onnxruntime adds up the leaves of trees in float32


def table(seed, count):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.normal(size=count).round(2),
            "b": rng.lognormal(size=count).round(1),
            "w": rng.choice(COLOURS, count),
            "t": [" ".join(rng.choice(WORDS, 4)) for _ in range(count)],
        }
    )


TRAIN = table(0, 120)
X, Y = TRAIN[AB], 10 + TRAIN.a * 2 + np.log1p(TRAIN.b) + (TRAIN.w == "red")
FLAGS, TIERS = (Y.median() < Y) * 1, np.array(["low", "mid", "high"])[np.digitize(Y, [10, 12])]
ROWS = table(1, 24)
ROWS.loc[14:18, "a"] = [np.nan, 0, -999, 1e6, np.nan]
ROWS.loc[17:20, "b"] = [np.nan, 0, 0, 1e6]
ROWS.loc[[13, 18, 21, 22], "w"] = ["mauve", "blue", np.nan, "Red"]
ROWS.loc[[12, 22, 23], "t"] = [np.nan, "<>", "  GOOD\tgood-film "]

RIDGE, TREE = Ridge().fit(X, Y), DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, Y)
LOGISTIC = LogisticRegression().fit(X, TIERS)
FOREST = RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, TIERS)
FOLDS = [clone(TREE).fit(X.iloc[part], Y.iloc[part]) for part, _ in KFold(3).split(X)]
BY_COLOUR = {key: Ridge().fit(part[AB], Y[part.index]) for key, part in TRAIN.groupby("w")}
STACKED = Ridge().fit(np.c_[RIDGE.predict(X), TREE.predict(X)], Y)
SCALER, ROTATION = pre.StandardScaler().fit(X), PCA(1).fit(X)
TARGET = pre.MinMaxScaler().fit(Y.to_frame().values)
POWER = pre.PowerTransformer().fit(Y.to_frame().values)
ONE_HOT = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(TRAIN[["w"]])
COLOUR_CODES, TIER_CODES = pre.LabelEncoder().fit(TRAIN.w), pre.LabelEncoder().fit(TIERS)
OF_CODES = LogisticRegression().fit(X, TIER_CODES.transform(TIERS))
CLUSTERS = KMeans(3, n_init=1, random_state=0).fit(X)
WHOLE = make_pipeline(
    make_column_transformer((SimpleImputer(), AB), (clone(ONE_HOT), ["w"])), LogisticRegression()
).fit(TRAIN, FLAGS)


def assert_model_agrees(model, rows=ROWS):
    """Compare each output of an estimator's file with its method, on the rows that it takes."""
    methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]

    def answers(given):
        with np.errstate(all="ignore"):
            return tuple(np.asarray(getattr(model, name)(given.copy())) for name in methods)

    def is_taken(number):
        try:
            answers(rows.iloc[[number]])
        except (ValueError, AttributeError):
            return False
        return True

    taken = rows.iloc[list(filter(is_taken, range(len(rows))))].reset_index(drop=True)
    assert len(taken) > len(rows) / 2
    assert_same(File(converted(model, rows))(taken), answers(taken), str(model), RTOL)


def summed_folds(x):
    total = np.zeros(len(x))
    for model in FOLDS:
        total += model.predict(x[AB]) / len(FOLDS)
    return total


def by_mask(x):
    out = np.full(len(x), -1.0)
    for key, model in BY_COLOUR.items():
        mask = (x.w == key).to_numpy()
        if mask.any():
            out[mask] = model.predict(x.loc[mask, AB])
    return out


def by_group(x):
    out = pd.Series(np.nan, index=x.index)
    for key, part in x.groupby("w"):
        out.loc[part.index] = BY_COLOUR.get(key, TREE).predict(part[AB])
    return out


def by_row(x):
    def one(row):
        return BY_COLOUR.get(row["w"], TREE).predict(pd.DataFrame([row[AB]]))[0]

    return x.apply(one, axis=1)


def unless_missing(x):
    """The linear model would raise on the rows that it does not get."""
    complete = x[AB].notna().all(axis=1)
    x["score"] = TREE.predict(x[AB])
    if complete.any():
        x.loc[complete, "score"] = RIDGE.predict(x.loc[complete, AB])
    return x["score"]


def blended_label(x):
    chances = 0.7 * LOGISTIC.predict_proba(x[AB]) + 0.3 * FOREST.predict_proba(x[AB])
    return {"tier": LOGISTIC.classes_[chances.argmax(axis=1)], "chance": chances.max(axis=1)}


def encoded_by_hand(x):
    colours = pd.DataFrame(
        ONE_HOT.transform(x[["w"]]), columns=ONE_HOT.get_feature_names_out(), index=x.index
    )
    x[AB] = SCALER.transform(x[AB])
    return pd.concat([x[AB], colours], axis=1)


def known_or_first(x):
    return COLOUR_CODES.transform(x.w.where(x.w.isin(COLOUR_CODES.classes_), "blue"))


FUNCTIONS = [
    summed_folds,
    by_mask,
    by_group,
    by_row,
    unless_missing,
    blended_label,
    encoded_by_hand,
    known_or_first,
    lambda x: 0.6 * RIDGE.predict(x[AB]) + 0.4 * TREE.predict(x[AB].fillna(0)),
    lambda x: np.mean([model.predict(x[AB]) for model in FOLDS], axis=0),
    lambda x: STACKED.predict(np.column_stack([m.predict(x[AB]) for m in (RIDGE, TREE)])),
    lambda x: np.where(x.b > 1, RIDGE.predict(x[AB]), TREE.predict(x[AB])),
    lambda x: x.apply(lambda row: BY_COLOUR[row.w].predict([[row.a, row.b]])[0], axis=1),
    lambda x: pd.DataFrame(FOREST.predict_proba(x[AB]), columns=FOREST.classes_),
    lambda x: (LOGISTIC.predict(x[AB]) == "high", LOGISTIC.decision_function(x[AB])),
    lambda x: np.where(WHOLE.predict_proba(x)[:, 1] >= 0.3, "review", "accept"),
    lambda x: pd.Series(CLUSTERS.predict(x[AB])).map({0: "few", 1: "some", 2: "many"}),
    lambda x: COLOUR_CODES.transform(x.w),
    lambda x: x.w.map(lambda w: COLOUR_CODES.transform([w])[0] if w in COLOURS else -1),
    lambda x: TIER_CODES.inverse_transform(OF_CODES.predict(x[AB])),
    lambda x: SCALER.inverse_transform(SCALER.transform(x[AB]).clip(-1, 1)),
    lambda x: TARGET.inverse_transform(RIDGE.predict(x[AB]).reshape(-1, 1)).ravel(),
    lambda x: POWER.inverse_transform(x[["a"]].clip(-2, 2).values),
    lambda x: ((x[AB].values - ROTATION.inverse_transform(ROTATION.transform(x[AB]))) ** 2).sum(1),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=source)
def test_code_that_calls_models_agrees(function):
    assert len(assert_agrees(function, ROWS, rtol=RTOL)) >= 18


def test_an_unseen_label_stops_the_file():
    file = File(converted(lambda x: COLOUR_CODES.transform(x.w), ROWS))
    with pytest.raises(Exception, match="not seen in training"):
        file(ROWS.assign(w="mauve"))


def test_a_model_without_a_converter_is_refused_by_the_line_that_calls_it():
    sampler = SkewedChi2Sampler(n_components=2).fit(X.abs())
    message = refusal(lambda x: sampler.transform(x[AB].abs()), ROWS)
    assert message.startswith("At test_models.py:") and "SkewedChi2Sampler" in message


def test_a_model_that_is_fitted_on_the_batch_is_refused():
    message = refusal(lambda x: pre.StandardScaler().fit_transform(x[AB]), ROWS)
    assert "answers one request otherwise than a batch" in message


def features(x):
    return x[AB].assign(ratio=x.a / (x.b + 1), red=(x.w == "red").astype(int))


@pytest.mark.parametrize(
    "model",
    [xgb.XGBRegressor(**XGB), lgb.LGBMRegressor(**LGB), CatBoostRegressor(**CAT)],
    ids=lambda model: type(model).__name__,
)
def test_a_boosted_regressor_behind_features(model):
    model.fit(features(TRAIN), np.log1p(Y))
    assert_agrees(lambda x: np.expm1(model.predict(features(x))), ROWS, rtol=RTOL)


@pytest.mark.parametrize(
    "model",
    [xgb.XGBClassifier(**XGB), lgb.LGBMClassifier(**LGB), CatBoostClassifier(**CAT)],
    ids=lambda model: type(model).__name__,
)
def test_a_boosted_classifier_behind_features(model):
    def code(x):
        return model.predict(features(x)), model.predict_proba(features(x))[:, 1]

    model.fit(features(TRAIN), FLAGS)
    assert_agrees(code, ROWS, rtol=RTOL)


@pytest.mark.parametrize(
    "objective", ["reg:squarederror", "binary:logistic", "multi:softprob", "multi:softmax"]
)
def test_a_native_booster_of_xgboost(objective):
    def code(x):
        return booster.predict(xgb.DMatrix(features(x))), booster.inplace_predict(features(x))

    settings = {"objective": objective, "nthread": 1, "num_class": 2 * ("multi" in objective)}
    booster = xgb.train(settings, xgb.DMatrix(features(TRAIN), FLAGS), 3)
    assert_agrees(code, ROWS[12:], rtol=RTOL)


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass"])
def test_a_native_booster_of_lightgbm(objective):
    settings = {**LGB, "objective": objective, "num_class": 1 + ("multi" in objective)}
    booster = lgb.train(settings, lgb.Dataset(features(TRAIN), FLAGS))
    assert_agrees(lambda x: booster.predict(features(x)), ROWS[12:], rtol=RTOL)


@pytest.mark.parametrize("loss", ["RMSE", "Logloss"])
def test_a_native_booster_of_catboost(loss):
    booster = CatBoost({**CAT, "loss_function": loss}).fit(features(TRAIN), FLAGS)
    assert_agrees(lambda x: booster.predict(features(x)), ROWS[12:], rtol=RTOL)


def test_boosters_that_take_categories():
    def with_categories(x):
        return x[AB].assign(w=x.w.where(x.w.isin(COLOURS)).astype(pd.CategoricalDtype(COLOURS)))

    def code(x):
        return light.predict(with_categories(x)), extreme.predict(with_categories(x))

    rows, target = with_categories(TRAIN), Y + 9 * (TRAIN.w == "blue")
    light = lgb.LGBMRegressor(min_data_per_group=3, **LGB).fit(rows, target)
    extreme = xgb.XGBRegressor(enable_categorical=True, **XGB).fit(rows, target)
    assert_agrees(code, ROWS, rtol=RTOL)


MEANS = {"red": 1.5, "green": 2.25, "blue": -4.0}


def beside_a_logarithm(x):
    return pd.DataFrame({"log": np.log1p(x.b), "a": x.a})


def from_the_groups_mean(x):
    return pd.DataFrame({"log": np.log1p(x.b), "a": x.a - x.w.map(MEANS)})


def logarithm_with_its_sign(x):
    return pd.DataFrame({"a": np.sign(x.a) * np.log1p(x.a.abs())})


@pytest.mark.parametrize(
    "prepared", [beside_a_logarithm, from_the_groups_mean, logarithm_with_its_sign]
)
def test_a_feature_that_is_zero_keeps_its_branch_in_lightgbm(prepared):
    """LightGBM parts zero from its neighbours with thresholds at -1e-35 and 1e-35."""
    steps = np.resize([0, -1, 1, 0, 2, -2], len(TRAIN))
    rows = TRAIN.assign(a=steps + TRAIN.w.map(MEANS) * (prepared is from_the_groups_mean))
    model = lgb.LGBMRegressor(**LGB).fit(prepared(rows), 10 + 5 * (steps == 0) + np.sign(steps))
    thresholds = model.booster_.trees_to_dataframe().threshold.dropna()
    assert set(np.sign(thresholds[thresholds.abs() < 1e-30])) == {-1, 1}
    assert_agrees(lambda x: model.predict(prepared(x)), rows[:12], rtol=RTOL)


def cleaned(texts):
    return texts.fillna("").str.lower().str.replace(r"<[^>]*>|[^\w\s]", " ", regex=True)


def without_stop_words(text):
    return " ".join(word for word in str(text).lower().split() if word not in {"the", "42"})


def test_a_vectorizer_after_cleaning():
    words = TfidfVectorizer(ngram_range=(1, 2)).fit(cleaned(TRAIN.t))
    model = LogisticRegression().fit(words.transform(cleaned(TRAIN.t)), FLAGS)
    assert_agrees(lambda x: model.predict_proba(words.transform(cleaned(x.t))), ROWS, rtol=RTOL)


def test_counts_of_words_beside_numbers():
    def matrix(x):
        counts = words.transform(x.t.apply(without_stop_words))
        return scipy.sparse.hstack([counts, x[AB].fillna(0).values]).tocsr()

    words = CountVectorizer().fit(TRAIN.t)
    model = Ridge().fit(matrix(TRAIN), Y)
    assert_agrees(lambda x: model.predict(matrix(x)), ROWS, rtol=RTOL)


class Floored(Ridge):
    def predict(self, X):
        return np.maximum(super().predict(X), 10)


class Cautious(LogisticRegression):
    def predict(self, X):
        return (super().predict_proba(X)[:, 1] >= 0.8).astype(int)


class CappedBooster(lgb.LGBMRegressor):
    def predict(self, X):
        return super().predict(X.fillna(0)).clip(10.5, 11)


class Rounding(Pipeline):
    def predict(self, X):
        return super().predict(X).round()


class Clipping(pre.StandardScaler):
    def transform(self, X):
        return np.clip(super().transform(X), -1, 1)


class Blend(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.models_ = [clone(model).fit(X, y) for model in (RIDGE, TREE)]
        return self

    def predict(self, X):
        return np.column_stack([model.predict(X) for model in self.models_]).mean(axis=1)


class NearestMean(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([np.asarray(X)[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        distances = np.linalg.norm(np.asarray(X)[:, None] - self.means_, axis=2)
        nearness = 1 / (1 + distances)
        return nearness / nearness.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (Floored(), Y),
        (Cautious(), FLAGS),
        (CappedBooster(**LGB), Y),
        (Rounding([("fill", SimpleImputer()), ("last", Ridge())]), Y),
        (make_pipeline(Clipping(), Floored()), Y),
        (Blend(), Y),
        (NearestMean(), TIERS),
        (make_pipeline(SimpleImputer(), NearestMean()), FLAGS * 5 + 2),
        (VotingClassifier([("own", NearestMean()), ("other", LOGISTIC)], voting="soft"), TIERS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_estimator_with_methods_of_its_own_agrees(model, target):
    assert_model_agrees(model.fit(X, target), ROWS[AB])


class Capping(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.feature_names_in_, self.n_features_in_ = np.array(X.columns, object), X.shape[1]
        self.middle_, self.top_ = X.median(), X.quantile(0.9)
        return self

    def transform(self, X):
        return X.fillna(self.middle_).clip(upper=self.top_, axis=1)


class Frequency(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.shares_ = X["w"].value_counts(normalize=True).to_dict()
        return self

    def transform(self, X):
        return X["w"].map(self.shares_).fillna(0).to_numpy().reshape(-1, 1)

    def get_feature_names_out(self, input_features=None):
        return np.array(["share"], object)


class Deriving(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        X = X.copy()
        X["ratio"], X["w"] = X["a"] / (X["b"] + 1), X["w"].fillna("none").str.lower()
        return X.drop(columns="t")

    def get_feature_names_out(self, input_features=None):
        return np.array(["a", "b", "w", "ratio"], object)


FRONTS = {
    "pipeline": [
        Deriving(),
        make_column_transformer((SimpleImputer(), ["ratio", "b"]), (ONE_HOT, ["w"])),
    ],
    "columns": [
        make_column_transformer(
            (make_pipeline(Capping(), pre.StandardScaler()), AB), (Frequency(), ["w"])
        )
    ],
    "union": [
        make_union(Frequency(), make_column_transformer((Capping(), AB))),
        pre.MinMaxScaler(),
    ],
}


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("name", FRONTS)
def test_own_transformers_inside_scikit_learns_containers(name, output):
    model = clone(make_pipeline(*FRONTS[name], LogisticRegression()))
    assert_model_agrees(model.set_output(transform=output).fit(TRAIN, TIERS))


def test_an_own_transformer_gets_the_frame_of_the_step_before_it():
    scaling = make_column_transformer((pre.StandardScaler(), AB)).set_output(transform="pandas")
    assert_model_agrees(make_pipeline(scaling, Capping(), clone(TREE)).fit(TRAIN, Y))


def test_cleaning_in_front_of_a_vectorizer_in_a_pipeline():
    words = make_pipeline(pre.FunctionTransformer(cleaned), TfidfVectorizer())
    columns = make_column_transformer((words, "t"), (Capping(), AB))
    assert_model_agrees(make_pipeline(columns, LogisticRegression()).fit(TRAIN, FLAGS))


WITH_SETS = """
import hashlib
import pandas as pd
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from traced_code import converted, hostile

WARM = {"red", "orange", "pink", "yellow", "brown", "gold"}
STOP = frozenset("the a an and now see of to in".split())
SIZES = {word: len(word) for word in WARM}
KNOWN = ["w_red", "w_blue", "w_pink", "w_gold", "w_teal"]
WORDS = CountVectorizer(stop_words=list(STOP)).fit(["the quick brown fox", "see two spaces"])

def tier(row):
    if row.w in WARM and row.a > 1:
        return "warm"
    if row.v in {"blue", "green", "teal", "cyan"}:
        return "cold"
    return "long" if SIZES.get(row.v, 0) > 3 else "other"

def code(x):
    texts = x.t.fillna("").str.lower()
    kept = texts.apply(lambda t: " ".join(w for w in t.split() if w not in STOP))
    dummies = pd.get_dummies(x[["w"]], dtype=int)
    for name in set(KNOWN) - set(dummies.columns):
        dummies[name] = 0
    return {
        "warm": x.w.isin(WARM),
        "size": x.v.map(SIZES),
        "tier": x.apply(tier, axis=1),
        "stops": texts.apply(lambda t: len(set(t.split()) & STOP)),
        "named": texts.apply(lambda t: any(word in t for word in WARM)),
        "counts": WORDS.transform(kept).toarray(),
        "dummies": dummies[KNOWN].to_numpy(),
    }

print(hashlib.sha256(converted(code, hostile()).SerializeToString()).hexdigest(), *WARM)
"""


def test_the_bytes_of_a_file_do_not_depend_on_the_order_of_sets(tmp_path):
    (script := tmp_path / "with_sets.py").write_text(WITH_SETS)
    processes = [
        subprocess.Popen(
            [sys.executable, script],
            env={**os.environ, "PYTHONPATH": str(TESTS), "PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    printed = [process.communicate()[0].split() for process in processes]
    (first, *first_order), (second, *second_order) = printed
    assert first_order != second_order
    assert first == second


def test_catboost_takes_columns_by_name():
    model = CatBoostRegressor(**CAT).fit(X, Y)
    assert_agrees(lambda x: model.predict(x[["b", "a"]]), ROWS, rtol=RTOL)


def test_boosters_predict_with_some_rounds_or_raw_scores():
    light = lgb.LGBMClassifier(**LGB).fit(X, FLAGS).booster_
    extreme = xgb.XGBClassifier(**XGB).fit(X, FLAGS)
    cat = CatBoostClassifier(**CAT).fit(X, FLAGS)

    def answers(x):
        return (
            light.predict(x[AB], num_iteration=light.best_iteration),
            light.predict(x[AB], num_iteration=2, raw_score=True),
            extreme.get_booster().predict(xgb.DMatrix(x[AB]), iteration_range=(0, 2)),
            extreme.predict(x[AB], output_margin=True),
            cat.predict_proba(Pool(x[AB])),
        )

    assert_agrees(answers, ROWS, rtol=RTOL)


def test_code_that_catches_the_error_of_a_model_gives_its_fallback():
    model = Ridge().fit(X.values, Y)

    def guarded(row):
        try:
            return model.predict([[row.a, row.b]])[0]
        except ValueError:
            return -1.0

    assert len(assert_agrees(lambda x: x.apply(guarded, axis=1), ROWS, rtol=RTOL)) == len(ROWS)


@pytest.mark.parametrize("sparse", [True, False])
def test_records_go_through_a_dict_vectorizer(sparse):
    records = TRAIN[["a", "w"]].assign(other=1).to_dict("records")
    model = make_pipeline(DictVectorizer(sparse=sparse), Ridge()).fit(records, Y)

    def answers(x):
        rows = x[["a", "w"]].to_dict(orient="records")
        each = [model.predict({"a": row["a"], "w": row["w"]})[0] for row in rows]
        return model.predict(rows), model[0].transform(rows), each

    assert_agrees(answers, ROWS, rtol=RTOL)


def test_lists_of_labels_go_through_a_binarizer():
    binarizer = pre.MultiLabelBinarizer().fit(TRAIN.t.str.split())
    assert_agrees(lambda x: binarizer.transform(x.t.str.split()), ROWS)


def test_a_column_transformer_reads_a_table_by_its_names():
    columns = make_column_transformer((SimpleImputer(), ["b"]), (SimpleImputer(), [0]))
    model = make_pipeline(columns, Ridge()).fit(X, Y)
    assert_agrees(lambda x: model.predict(x[["w", "b", "t", "a"]]), ROWS, rtol=RTOL)


def test_the_odds_of_a_tiny_probability_are_kept():
    model = LogisticRegression().fit(X, FLAGS)
    rows = pd.DataFrame({"a": [-30.0, -10, -3, 0], "b": 1.0})
    assert_agrees(lambda x: np.log(model.predict_proba(x)[:, 1]), rows, rtol=1e-9)
