"""The model is asked on the user's own container and types, for probes too."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from lightgbm import LGBMRegressor
from plain_files import FILE, assert_exports_rightly, refusal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.frame import Frame
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.records import Records
from onnx_parity.inputs.table import Table, holds_dicts

RNG = np.random.default_rng(0)
SPARSE = scipy.sparse.random(300, 6, density=0.3, random_state=0, format="csr")
AMOUNT = (SPARSE[:, :3].toarray() > 0) @ [1.0, 2, 4]
DOCUMENTS = [" ".join(RNG.choice(["good", "bad", "film", "dull"], 4)) for _ in range(300)]
MIXED = pd.DataFrame(
    {
        "small": RNG.integers(0, 90, 300, "i2"),
        "amount": RNG.normal(size=300).astype("f").round(1),
        "flag": RNG.random(300) < 0.5,
    }
)


def booster():
    return XGBRegressor(n_estimators=8, max_depth=3, n_jobs=1)


CONTAINERS = {
    "frame": MIXED.assign(
        nullable=pd.array([1, None, 3] * 100, "Int32"),
        text=pd.array(["a", None, "b"] * 100, "string"),
        kind=pd.Categorical(["u", "v", None] * 100),
        objects=pd.Series(["a", None, np.nan] * 100, dtype=object),
    ),
    "series": pd.Series(DOCUMENTS, name="text"),
    "integers": np.arange(12, dtype="i4").reshape(4, 3),
    "unicode": np.array(DOCUMENTS),
    "csc": SPARSE.tocsc(),
    "coo array": scipy.sparse.coo_array(SPARSE.astype("f")),
    "documents": DOCUMENTS,
    "lists": [["a", 1.5], ["b", 2.5]],
    "dicts": [{"a": 1.0, "b": 0.0}, {"b": 2.0, "c": "x"}],
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_table_builds_its_own_rows_again(name):
    rows = CONTAINERS[name]
    table = Table(rows)
    built = table.build(table.columns)
    assert type(built) is (Records if holds_dicts(rows) else type(rows))
    if isinstance(rows, list):
        assert built == rows
    elif isinstance(rows, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(built), pd.DataFrame(rows))
    else:
        assert built.dtype == rows.dtype
        assert (built != rows).sum() == 0


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("front", [[], [MaxAbsScaler()]], ids=["bare", "scaled"])
def test_sparse_rows_stay_sparse(front, form):
    model = make_pipeline(*front, booster()).fit(SPARSE, AMOUNT)
    assert_exports_rightly(model if front else model[-1], SPARSE.asformat(form))


def test_a_file_for_dense_rows_fails_on_sparse_ones():
    model = make_pipeline(MaxAbsScaler(), booster()).fit(SPARSE, AMOUNT)
    assert onnx_parity.export(model, SPARSE.toarray(), FILE).verdict == "pass"
    assert onnx_parity.check(model, SPARSE, FILE).verdict == "fail"


def test_stored_zeros_that_xgboost_tells_from_absent_ones_are_refused():
    rows = SPARSE.copy()
    rows.data[::2] = 0
    model = booster().fit(rows, AMOUNT)
    assert "rows differ" in refusal(model, rows)
    assert "eliminate_zeros" in " ".join(onnx_parity.export(model, rows, FILE).notes)


def test_a_planted_bug_in_reading_sparse_rows_is_refused(monkeypatch):
    monkeypatch.setattr(Frame, "is_sparse", False)
    model = make_pipeline(MaxAbsScaler(), booster()).fit(SPARSE, AMOUNT)
    assert "rows differ" in refusal(model, SPARSE)


@pytest.mark.parametrize("container", [list, tuple, pd.Series, np.array])
def test_documents_in_any_container(container):
    model = make_pipeline(TfidfVectorizer(), Ridge()).fit(DOCUMENTS, AMOUNT)
    assert_exports_rightly(model, container(DOCUMENTS), DOCUMENTS)


def stripped(texts):
    return texts.str.strip()


def test_a_model_that_needs_a_series_gets_one():
    rows = pd.Series(DOCUMENTS)
    model = make_pipeline(FunctionTransformer(stripped), TfidfVectorizer(), Ridge()).fit(
        rows, AMOUNT
    )
    rest = exact_file(source_of(model[1:]), rows).model()
    report = onnx_parity.check(model, rows, rest)
    assert report.verdict == "pass", report
    assert "text-case" in {check.inputs for check in report.checks if check.has_compared}


def test_a_list_of_rows_behind_a_column_transformer_is_covered():
    rows = [[text[:3], float(n)] for n, text in enumerate(DOCUMENTS)]
    columns = make_column_transformer((OneHotEncoder(), [0]), (StandardScaler(), [1]))
    model = make_pipeline(columns, Ridge()).fit(rows, AMOUNT)
    report = onnx_parity.export(model, rows, FILE)
    assert (report.verdict, report.coverage["categories"]["verified"]) == ("pass", 4)


def test_an_absent_key_is_no_zero():
    rows = [{f"k{n}": v for n, v in enumerate(row) if v} | {"z": 1.0} for row in SPARSE.toarray()]
    model = make_pipeline(DictVectorizer(), booster()).fit(rows, AMOUNT)
    [data] = (check for check in onnx_parity.check(model, rows).checks if check.inputs == "data")
    assert data.status == "fail"  # the stock file gives its trees zeros


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_lightgbm_rounds_an_array_of_integers_and_no_frame(container):
    rows = 1_700_000_000 + np.random.default_rng(0).integers(0, 20_000, (1000, 2))
    model = LGBMRegressor(n_estimators=5, verbose=-1).fit(container(rows), np.sin(rows[:, 0] / 500))
    every = 1_700_000_000 + np.repeat(np.arange(20_000), 2).reshape(-1, 2)
    assert_exports_rightly(model, container(rows[:100]), container(every))


def test_small_integers_beside_float32_keep_their_arithmetic():
    model = make_pipeline(StandardScaler(), booster()).fit(MIXED, MIXED.sum(axis=1))
    report = assert_exports_rightly(model, MIXED[:100], MIXED)
    assert {check.status for check in report.checks} == {"pass"}


def test_integers_are_probed_with_gaps():
    rows = MIXED[["small"]].astype("i8")
    model = booster().fit(rows.mask(rows < 9), AMOUNT)
    report = assert_exports_rightly(model, rows, rows.mask(rows > 50))
    assert "missing-values" in {check.inputs for check in report.checks if check.has_compared}


def test_large_categories_that_the_rows_lack_stay_integers():
    known = np.r_[np.arange(3), 2**60 + np.arange(3)]
    rows = pd.DataFrame({"id": np.repeat(known, 50)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    assert_exports_rightly(model.fit(rows, rows["id"] % 5), rows[:150], rows)
