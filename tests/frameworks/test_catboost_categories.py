"""CatBoost with `cat_features`: the file hashes each name itself, and so answers any as it does."""

import catboost as cb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from editing import attribute, with_items
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_files import FILE, answers, assert_exports_function, assert_exports_rightly, refusal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cli

import onnx_parity
from onnx_parity.convert.text.characters import every_character
from onnx_parity.convert.text.city_hash import city_hashes
from onnx_parity.convert.text.utf8 import bytes_of
from onnx_parity.frameworks.boosting.catboost_names import dump_of, hashes_of, names_for
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.values import TEXT, Value

TOWNS = ["", "NA", "None", "007", "Köln", "東京", "x" * 20, "y" * 40, "long é" * 30, "a b", "ab\0c"]
CATEGORIES = ["town", "plan", "tier", "member"]
SETTINGS = {"iterations": 60, "depth": 4, "thread_count": 1, "allow_writing_files": False}
SETTINGS |= {"max_ctr_complexity": 4}


def table(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "town": rng.choice(
                np.array([*TOWNS, *(f"town {n}" for n in range(20))], object), count
            ),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.uniform(18, 80, count)),
            "plan": rng.choice(["free", "pro"], count),
            "tier": rng.integers(-2, 6, count),
            "member": rng.random(count) < 0.4,
            "visits": rng.poisson(4, count),
        }
    )


ROWS, FRESH = table(1500, 0), table(500, 1)
FRESH.loc[::5, "town"], FRESH.loc[::7, "plan"], FRESH.loc[::9, "tier"] = "new", "gold", 77
AMOUNT = (
    ROWS["town"].str.len() % 3 * (ROWS["age"].fillna(90) > 50)
    + (ROWS["tier"] % 2) * (ROWS["plan"] == "pro")
    + ROWS["member"] * (ROWS["town"].str.len() % 2)
    + (ROWS["tier"] + ROWS["town"].str.len()) % 3
).to_numpy(float)
TWO, THREE = AMOUNT > 2, np.array(["a", "b", "c"])[np.digitize(AMOUNT, [1.5, 2.5])]
EACH_KIND = ["Borders:TargetBorderCount=3", "Buckets", "BinarizedTargetMeanValue", "Counter"]


def fitted(kind, target, rows=ROWS, categories=CATEGORIES, **settings):
    model = getattr(cb, f"CatBoost{kind}")(verbose=0, **SETTINGS | settings)
    return model.fit(rows, target, cat_features=categories)


def as_function(compute):
    graph = Graph(["texts"])
    found = compute(Value(graph, "texts", TEXT, 1))
    declared = onnx.helper.make_tensor_value_info
    model = graph.as_model(
        "test", [declared("texts", 8, ["N"])], [(found.name, declared("found", 7, ["M"]))]
    )
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda texts: session.run(None, {"texts": np.array(texts, object)})[0]


@pytest.fixture(scope="module")
def hashed():
    return as_function(lambda texts: city_hashes(bytes_of(texts)))


def test_the_file_reads_the_bytes_of_every_character():
    characters = "".join(c for c in every_character() if not "\ud800" <= c <= "\udfff")
    texts = [characters[start : start + 50] for start in range(0, len(characters), 50)]
    words = as_function(lambda texts: bytes_of(texts).words)(texts)
    assert words[:-1].astype(np.uint8).tobytes() == characters.encode()


def test_the_file_hashes_each_length_as_catboost_does(hashed):
    texts = ["".join(chr(33 + (7 * n + size) % 90) for n in range(size)) for size in range(400)]
    assert hashed(texts).astype(np.int32).tolist() == hashes_of(texts).tolist()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=90), min_size=1, max_size=8))
def test_the_file_hashes_any_text_as_catboost_does(hashed, texts):
    assert hashed(texts).astype(np.int32).tolist() == hashes_of(texts).tolist()


def test_made_up_names_have_the_wanted_hashes():
    wanted = np.random.default_rng(0).integers(-(2**31), 2**31, 300)
    assert hashes_of(names_for(wanted)).tolist() == wanted.tolist()


MODELS = {
    "two classes": lambda: fitted("Classifier", TWO),
    "three classes": lambda: fitted("Classifier", THREE),
    "one-hot alone": lambda: fitted("Classifier", TWO, one_hot_max_size=50),
    "each kind": lambda: fitted(
        "Regressor", AMOUNT, simple_ctr=EACH_KIND, combinations_ctr=EACH_KIND, nan_mode="Max"
    ),
    "priors": lambda: fitted("Regressor", AMOUNT, simple_ctr="Borders:Prior=-0.3:Prior=2.5"),
    "depthwise": lambda: fitted("Regressor", AMOUNT, grow_policy="Depthwise"),
    "lossguide": lambda: fitted("Classifier", THREE, grow_policy="Lossguide", max_leaves=7),
    "two targets": lambda: fitted("Regressor", np.c_[AMOUNT, TWO], loss_function="MultiRMSE"),
    "uncertainty": lambda: fitted("Regressor", AMOUNT, loss_function="RMSEWithUncertainty"),
    "few entries": lambda: fitted("Regressor", AMOUNT, ctr_leaf_count_limit=5),
}


@pytest.mark.parametrize("name", MODELS)
def test_ten_rows_give_a_file_that_answers_known_and_unknown_categories(name):
    assert_exports_rightly(MODELS[name](), ROWS[:10], FRESH)


def test_the_model_of_each_kind_has_them_all():
    info = dump_of(MODELS["each kind"]())["features_info"]
    assert {own["ctr_type"] for own in info["ctrs"]} == {own.split(":")[0] for own in EACH_KIND}
    assert (
        len({part["combination_element"] for own in info["ctrs"] for part in own["elements"]}) == 3
    )


def test_the_bytes_do_not_depend_on_the_rows_and_hold_no_name():
    model = MODELS["two classes"]()
    for name, rows in (("few.onnx", ROWS[:10]), ("all.onnx", ROWS)):
        report = onnx_parity.export(model, rows, name)
        for kind in ("categories", "combinations", "leaves", "splits"):
            assert report.coverage[kind]["verified"] == report.coverage[kind]["total"] > 0, kind
    assert onnx.load("few.onnx") == onnx.load("all.onnx")
    assert "Köln".encode() not in onnx.load("all.onnx").SerializeToString()


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[["town", "tier"]],
        lambda rows: rows[["tier", "visits"]].to_numpy(),
        lambda rows: rows[["town", "tier", "age"]].astype({"town": "category", "tier": "category"}),
        lambda rows: rows[["town", "tier", "age"]].to_numpy(object),
        lambda rows: rows[["town", "tier", "age"]].replace({"town": {"NA": -999}}),
    ],
    ids=["no numbers", "integer array", "categories", "object array", "text and integers"],
)
def test_each_container(change):
    model = fitted("Regressor", AMOUNT, change(ROWS), [0, 1], iterations=20)
    assert_exports_rightly(model, change(ROWS[:100]), change(FRESH))


def test_behind_other_steps():
    def with_gaps(rows):
        return rows.assign(town=rows["town"].mask(rows["town"].isin(["", "NA"])))

    steps = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="unknown"), ["town", "plan"]),
        (StandardScaler(), ["age"]),
    )
    model = make_pipeline(steps, cb.CatBoostRegressor(cat_features=[0, 1], verbose=0, **SETTINGS))
    assert_exports_rightly(model.fit(with_gaps(ROWS), AMOUNT), with_gaps(ROWS), with_gaps(FRESH))


def test_inside_a_function():
    model = MODELS["two classes"]()

    def score(rows):
        return model.predict_proba(rows.assign(plan=rows["plan"].str.lower()))[:, 1]

    assert onnx_parity.export(score, ROWS[:50], FILE).verdict == "pass"
    np.testing.assert_allclose(answers(FRESH).ravel(), score(FRESH), atol=1e-12)


def test_an_integer_category_with_a_gap_stops_the_file_as_it_stops_catboost():
    assert_exports_rightly(MODELS["two classes"](), ROWS[:10])
    with pytest.raises(Exception, match="a category in tier is missing"):
        answers(FRESH.assign(tier=np.nan))


@pytest.mark.parametrize("share", [0.0, 0.3, 0.6, 0.999])
def test_one_lost_entry_is_caught_though_the_rows_lack_it(share):
    model = fitted("Regressor", AMOUNT)
    assert_exports_rightly(model, ROWS[:3])
    file = onnx.load(FILE)
    keys = attribute(file, "keys_int64s").ints
    expected = answers(ROWS)
    for place in range(int(share * len(keys)), -len(keys), -1):
        onnx.save(faulty := with_items(file, "keys_int64s", {place: 1}), "faulty.onnx")
        if np.abs(answers(ROWS, "faulty.onnx") - expected).max() > 0.02:
            break
    assert onnx_parity.check(model, ROWS[:3], faulty).verdict == "fail"


def test_a_file_and_a_csv_keep_names_that_look_like_gaps_or_numbers():
    model = MODELS["two classes"]()
    model.save_model("model.cbm")
    ROWS[~ROWS["town"].str.contains("\0")].to_csv("rows.csv", index=False)
    done = cli("export", "model.cbm", "--data", "rows.csv", "-o", FILE)
    assert done.code == 0, done.out
    np.testing.assert_allclose(
        answers(FRESH.astype({"tier": str})), model.predict_proba(FRESH), atol=1e-5
    )


def test_text_features_are_refused_by_name():
    rows = pd.DataFrame({"note": np.where(TWO, "good and fast", "late and bad")})
    model = cb.CatBoostClassifier(text_features=["note"], verbose=0, **SETTINGS).fit(rows, TWO)
    assert "It takes note as text_features" in refusal(model, rows)


@pytest.mark.parametrize(
    ("values", "prepare"),
    [
        (["Ayr", np.nan, "Bath"], lambda rows: rows.fillna(-999)),
        ([True, np.nan, False], lambda rows: rows.fillna(-999)),
        ([True, np.nan, False], lambda rows: rows.fillna(-999).astype({"kind": str})),
        ([np.nan, True, False], lambda rows: rows.fillna({"kind": "missing"})),
        ([np.nan, True, False], lambda rows: rows.fillna("missing").astype({"kind": str})),
        ([None, True, False], lambda rows: rows.fillna("missing").astype({"kind": str})),
        ([np.nan, True, False], lambda rows: rows.fillna({"kind": False})),
        ([np.nan, 7, 12], lambda rows: rows.fillna({"kind": "missing"})),
    ],
)
def test_a_serving_function_that_fills_gaps_as_the_tutorial_does(values, prepare):
    rows = pd.DataFrame({"kind": pd.Series(values * 30, dtype=object), "age": np.arange(90) / 7})
    settings = {"iterations": 8, "depth": 2, "verbose": 0, "allow_writing_files": False}
    model = cb.CatBoostClassifier(cat_features=["kind"], **settings)
    model.fit(prepare(rows), np.arange(90) % 3)

    def serve(rows):
        pool = cb.Pool(prepare(rows), label=None, cat_features=["kind"])
        return model.predict(pool, prediction_type="Probability", thread_count=1)

    assert_exports_function(serve, rows, rows[::-1])


@pytest.mark.parametrize("values", [[np.nan, True, False], [True, np.nan, False], [np.nan, 7, 12]])
def test_an_imputer_that_puts_a_word_among_booleans_or_integers(values):
    rows = pd.DataFrame({"age": np.arange(90) / 7, "kind": pd.Series(values * 30, dtype=object)})
    imputer = SimpleImputer(strategy="constant", fill_value="missing")
    model = make_pipeline(
        make_column_transformer((imputer, ["kind"]), remainder="passthrough"),
        cb.CatBoostClassifier(cat_features=[0], verbose=0, **SETTINGS),
    )
    assert_exports_rightly(model.fit(rows, np.arange(90) % 3), rows, rows[::-1])
