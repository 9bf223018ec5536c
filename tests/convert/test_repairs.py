"""Each repair cures a model on which the stock converter fails."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from skl2onnx._supported_operators import sklearn_operator_name_map
from skl2onnx.common._registration import _converter_pool
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import NMF, FastICA
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.impute._iterative import IterativeImputer
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from support import ROOT

import onnx_parity
from onnx_parity.catalogue import repaired
from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.catalogue.build import built
from onnx_parity.catalogue.customers import CATEGORIES, customers, target_of
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.repairs import repair_names
from onnx_parity.core.suites.files import read_toml
from onnx_parity.core.suites.loading import CONFIGS, load_suite
from onnx_parity.core.suites.schema import ExpectationFile
from onnx_parity.frameworks.sources import source_of

CAN_GO = "skl2onnx now gets this right. Remove the repair, if no other model needs it."
TABLE = customers(300, 0)
Y = target_of(TABLE, "regression")
NUMBERS = TABLE[["income", "signed up", "tier"]].astype(float)
GAPS = TABLE[["age", "income", "visits"]].astype(float)
ONE_HOT = pre.OneHotEncoder(handle_unknown="ignore")
TREE = DecisionTreeRegressor(max_depth=6, random_state=0)
FAULTS = sorted(repaired.repaired_faults() & repair_names())


def on(columns, *steps):
    return make_pipeline(make_column_transformer((make_pipeline(*steps), columns)), Ridge()), TABLE


class Capping(pre.StandardScaler):
    def transform(self, rows):
        return np.minimum(super().transform(rows), 1)


OTHERS = {
    "exact-scaling": (make_pipeline(pre.StandardScaler(), TREE), NUMBERS),
    "exact-thresholds": (ensemble.HistGradientBoostingRegressor(max_iter=3), NUMBERS),
    "float64-arithmetic": (Ridge(), NUMBERS),
    "mixed-columns": on(["town", "tier"], SimpleImputer(strategy="constant"), ONE_HOT),
    "set-output": (
        make_pipeline(
            make_column_transformer((SimpleImputer(), ["age"])).set_output(transform="pandas"),
            make_column_transformer((pre.StandardScaler(), ["simpleimputer__age"])),
        ),
        TABLE,
    ),
    "text-imputer": on(["town"], SimpleImputer(strategy="most_frequent"), ONE_HOT),
    "missing-marker": (SimpleImputer(missing_values=-999), GAPS.fillna(-999).astype("f")),
    "empty-columns": (SimpleImputer(), GAPS.assign(age=np.nan).astype("f")),
    "iterative-imputer": (IterativeImputer(max_iter=2, add_indicator=True), GAPS),
    "raw-categories": (ONE_HOT, TABLE[["tier"]] / 4),
    "missing-category": (pre.OrdinalEncoder(), TABLE[["visits"]]),
    "infrequent-categories": on(
        ["town"], pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3)
    ),
    "target-encoder": on(CATEGORIES, pre.TargetEncoder()),
    "numpy-functions": on(["income"], pre.FunctionTransformer(np.log1p)),
    "traced-code": on(["income"], Capping()),
    "transformed-target": (
        TransformedTargetRegressor(Ridge(), transformer=pre.PowerTransformer()),
        GAPS[["income"]],
    ),
    "quantiles": (pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"), GAPS),
    "splines": (pre.SplineTransformer(extrapolation="periodic"), NUMBERS),
    "strip-accents": (TfidfVectorizer(strip_accents="unicode"), TABLE["note"]),
    "boosted-trees": (LGBMRegressor(n_estimators=3, zero_as_missing=True, verbose=-1), GAPS),
    "dictionaries": (
        make_pipeline(DictVectorizer(), LGBMRegressor(n_estimators=3, verbose=-1)),
        TABLE[["income", "signed up", *CATEGORIES]].dropna(axis=1).to_dict("records"),
    ),
    "hashing": (HashingVectorizer(n_features=64), TABLE["note"]),
    "topics": (NMF(2, random_state=0), NUMBERS / NUMBERS.max()),
    "gaussian-processes": (GaussianProcessRegressor(Matern(nu=0.5) ** 2, optimizer=None), NUMBERS),
    "projections": (FastICA(2, random_state=0), NUMBERS),
    "kernel-methods": (
        make_pipeline(
            pre.StandardScaler(),
            Nystroem(n_components=9),
            RBFSampler(n_components=9),
            KernelRidge(kernel="rbf"),
        ),
        NUMBERS,
    ),
}


def answers(estimator, rows):
    file = exact_file(source_of(estimator), rows).model().SerializeToString()
    session = onnxruntime.InferenceSession(file)
    return lambda given: session.run(None, {"X": given})[-1]


def test_every_repair_has_a_test_and_is_described():
    assert repair_names() == {*FAULTS, *OTHERS, "tree-categories"}  # see tests/releases
    page = (ROOT / "docs" / "exported-files.md").read_text()
    assert [name for name in OTHERS if f"`{name}`" not in page] == []
    wrong = read_toml(CONFIGS / "expectations" / "wrong-answers.toml", ExpectationFile).expectation
    assert len({entry.name for entry in wrong} & repair_names()) >= 26


@pytest.mark.parametrize("fault", FAULTS)
def test_a_known_fault_is_repaired(fault):
    def applies(case):
        estimator, rows = case.train(0)
        return fault in exact_file(source_of(estimator), rows).repairs

    case = next(filter(applies, repaired.cases_of(fault, catalogue().values())))
    suite = load_suite("smoke").model_copy(update={"reserializers": []})
    _, checks = built(suite, f"repaired/{case.id.partition('/')[2]}")
    assert [check.message for check in checks if check.fails or check.status == "missing"] == []
    assert any(check.has_compared for check in checks)
    assert any(check.fails for check in built(suite, case.id)[1]), CAN_GO


@pytest.mark.parametrize("name", OTHERS)
def test_an_everyday_step_is_repaired(name):
    estimator, rows = OTHERS[name]
    estimator = clone(estimator).fit(rows, Y)
    report = onnx_parity.export(estimator, rows, "model.onnx", strict=True)
    assert (report.verdict, name in report.repairs) == ("pass", True), report
    if name != "traced-code":  # for users' code, `check` takes the file of `export`
        assert onnx_parity.check(estimator, rows, strict=True).verdict == "fail", CAN_GO


def test_repairs_reach_into_an_ensemble_and_leave_the_registry_alone():
    before = dict(_converter_pool), dict(sklearn_operator_name_map)
    bagged = ensemble.BaggingRegressor(TREE, 3, random_state=0).fit(GAPS, Y)
    report = onnx_parity.export(bagged, GAPS, "model.onnx", strict=True)
    assert (report.verdict, "tree-nan-routing" in report.repairs) == ("pass", True)
    assert (_converter_pool, sklearn_operator_name_map) == before
    assert onnx_parity.check(bagged, GAPS).verdict == "fail"


def test_a_repair_does_not_depend_on_what_upstream_makes_of_the_step(monkeypatch):
    """So it cannot correct a second time what upstream has corrected."""
    fitted = ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=2).fit(GAPS, Y)
    before = exact_file(source_of(fitted), GAPS).model()
    monkeypatch.delitem(_converter_pool, sklearn_operator_name_map[type(fitted)])
    assert exact_file(source_of(fitted), GAPS).model() == before


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "step",
    [
        pre.StandardScaler(),
        pre.MinMaxScaler(),
        pre.RobustScaler(),
        pre.MaxAbsScaler(),
        pre.PolynomialFeatures(3),
    ],
    ids=repr,
)
def test_scaling_is_exact_to_the_last_bit(step, dtype):
    rows = NUMBERS.to_numpy(dtype) / 7
    fitted = clone(step).fit(rows.astype("f8"))
    assert np.array_equal(answers(fitted, rows)(rows), fitted.transform(rows))


@pytest.mark.parametrize(
    ("function", "settings"), [(np.clip, {"a_min": -1, "a_max": 2}), (np.round, {"decimals": 1})]
)
def test_a_numpy_function_gets_its_settings(function, settings):
    rows = np.array([[0, 0.33, -0.77, 2.55, -3.5, 40, np.nan]]).T
    step = pre.FunctionTransformer(function, kw_args=settings).fit(rows)
    np.testing.assert_array_equal(answers(step, rows)(rows), step.transform(rows))


@pytest.mark.parametrize(
    "transformer",
    [
        pre.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
        pre.PowerTransformer("box-cox"),
        make_pipeline(pre.FunctionTransformer(np.log10, scipy.special.exp10), pre.MinMaxScaler()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_transformed_targets(transformer):
    rows = GAPS[["income"]].to_numpy()
    fitted = TransformedTargetRegressor(Ridge(), transformer=transformer).fit(rows, Y)
    np.testing.assert_allclose(answers(fitted, rows)(rows).ravel(), fitted.predict(rows), 1e-10)


@pytest.mark.parametrize("beyond", ["constant", "linear", "continue", "periodic"])
def test_splines_beyond_their_knots(beyond):
    rows = np.linspace(-3, 9, 49)[:, None]
    fitted = pre.SplineTransformer(extrapolation=beyond, include_bias=False).fit(rows[12:-12])
    np.testing.assert_allclose(answers(fitted, rows)(rows), fitted.transform(rows), atol=1e-10)


def test_a_threshold_that_is_a_training_value_holds_behind_a_logarithm():
    rows = np.random.default_rng(0).lognormal(3, 1, (4000, 1)).round(1)
    for last in (
        pre.KBinsDiscretizer(50),
        pre.QuantileTransformer(),
        ensemble.HistGradientBoostingRegressor(max_iter=9),
    ):
        fitted = make_pipeline(pre.FunctionTransformer(np.log1p), last).fit(
            rows, np.sin(rows[:, 0])
        )
        assert (
            onnx_parity.export(fitted, rows, "model.onnx", skip_probes="*", strict=True).verdict
            == "pass"
        )


def test_a_large_offset_in_the_target_keeps_its_digits():
    fitted = ensemble.RandomForestRegressor(3, random_state=0).fit(rows := GAPS.to_numpy(), 2e9 + Y)
    np.testing.assert_allclose(answers(fitted, rows)(rows).ravel(), fitted.predict(rows), 0, 1e-3)


def test_many_equally_near_donors_are_a_tie():
    rows = TABLE[["visits", "tier", "member"]].astype(float).assign(age=GAPS["age"])[:120] / 10
    fitted = make_pipeline(KNNImputer(), LogisticRegression()).fit(rows, Y[:120] > 20)
    assert onnx_parity.export(fitted, rows, "model.onnx", max_flips=0.5).verdict == "pass"


PIECES = [
    "a",
    "I",
    "ab",
    "Ab",
    "the",
    "AND",
    "é",
    "e\u0301",
    "ß",
    "чай",
    "茶",
    "ΟΔΟΣ ",
    "4",
    "²",
    "_",
    "'",
    "-",
]
PIECES += [" ", " ", "  ", "\t", "\n", "\u00a0", "\u2028", "!", "☕", "ﬁ", "< >"]
DOCUMENTS = st.lists(
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=1, max_size=5
)
CORPUS = np.array(
    ["".join(row) for row in np.random.default_rng(0).choice(PIECES, (600, 9))], object
)


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True, lowercase=False),
        CountVectorizer(ngram_range=(1, 2), stop_words="english", binary=True),
        CountVectorizer(ngram_range=(2, 2), token_pattern=r"\b[a-z]{2,}\b"),
        CountVectorizer(token_pattern=r"(?u)\b[^\W\d_]+\b", lowercase=False),
        CountVectorizer(token_pattern=r"[\w']+|[!-]", strip_accents="ascii"),
        CountVectorizer(token_pattern=r"\S+", strip_accents="unicode", lowercase=False),
        CountVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False),
        CountVectorizer(analyzer="char_wb", ngram_range=(4, 5), lowercase=False),
    ],
    ids=range(8),
)
def test_text_is_read_as_scikit_learn_reads_it(vectorizer):
    run = answers(vectorizer.fit(CORPUS), CORPUS)

    @given(DOCUMENTS)
    def same(documents):
        expected = vectorizer.transform(documents).toarray()
        np.testing.assert_allclose(run(np.array(documents, object)), expected, atol=1e-6)

    same()
    np.testing.assert_allclose(run(CORPUS), vectorizer.transform(CORPUS).toarray(), atol=1e-6)


def ratio(table):
    return table.assign(share=np.sqrt(table["income"]) / (1 + table["tier"] ** 2))[
        ["share", "town"]
    ]


def centred(rows):
    return rows - rows.mean(axis=0)


def ranked(table):
    return table.rank()


def test_a_function_of_arithmetic_is_recorded_without_a_warning():
    encode = make_column_transformer((ONE_HOT, ["town"]), remainder="passthrough")
    rows = TABLE[["income", "tier", "town"]]
    fitted = make_pipeline(pre.FunctionTransformer(ratio), encode, TREE).fit(rows, Y)
    report = onnx_parity.export(fitted, rows, "model.onnx")
    assert report.verdict == "pass", report
    assert not any("ratio" in note for note in report.notes)


@pytest.mark.parametrize("function", [centred, ranked])
def test_a_function_of_the_whole_batch_is_refused_by_its_step_and_line(function):
    fitted = make_pipeline(pre.FunctionTransformer(function), Ridge()).fit(NUMBERS, Y)
    [check] = onnx_parity.export(fitted, NUMBERS, "model.onnx").checks
    assert (check.status, check.step) == ("error", "functiontransformer")
    assert f"test_repairs.py:{function.__code__.co_firstlineno + 1} " in check.message


def test_categories_that_are_intervals_are_refused_with_the_fix():
    rows = pd.DataFrame({"band": pd.cut(TABLE["income"], 3)})
    assert "astype(str)" in repr(onnx_parity.export(clone(ONE_HOT).fit(rows), rows, "model.onnx"))
