"""A function or an object of the user's own is checked against a file, output by output."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from written_files import total, written

import onnx_parity
from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.storage.bundle import unpack
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.jobs.own_model import examine_objects

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"a": RNG.normal(size=20), "b": RNG.normal(size=20), "town": ["Ayr", None] * 10}
)
NUMBERS = "(double[N,1] a, double[N,1] b)"
DAYS = pd.Series(pd.to_datetime(["2024-02-29 13:00:01", "1969-12-31 23:59:59", None] * 3))


def examined(code, file, rows=ROWS, outputs=None):
    changes = {"outputs": outputs or {}, "keeps_bundles": True, "explain_seconds": 0}
    changes["probes"] = ["missing-values"]
    suite = adhoc_suite("check").model_copy(update=changes)
    given = file.SerializeToString()
    return examine_objects(suite, "code", code, rows, given, "stock")


def problems(*arguments, **keywords):
    checks = examined(*arguments, **keywords).checks
    assert any(check.inputs == "data" for check in checks)
    return {
        c.id.rpartition(":")[2]: c.message for c in checks if c.status not in ("pass", "skipped")
    }


def added(rows, factor=1):
    return (rows["a"] + rows["b"]) * factor


class Predicts:
    def predict(self, rows):
        self.last = rows
        return added(rows).to_numpy()


class Called:
    def __call__(self, rows):
        return added(rows).tolist()


class Stateless(BaseEstimator):
    def fit(self, X, y=None):
        return self

    def predict(self, X):
        return added(X)


class Plain:
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return added(X).to_frame()


class Mixed(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(a=added(X))[["a", "town"]]


@pytest.mark.parametrize(
    "code",
    [
        added,
        functools.partial(added, factor=1),
        Predicts(),
        Predicts().predict,
        Called(),
        Stateless(),
        Plain(),
        make_pipeline(FunctionTransformer(Plain().transform)),
    ],
    ids=lambda code: type(code).__name__,
)
def test_each_kind_of_code_passes_its_file_and_fails_another(code):
    assert problems(code, total()) == {}
    assert "data" in problems(code, total("Sub"))


def test_a_function_of_an_array_gets_an_array():
    file = written("(double[N,2] X) => (double[N,2] variable)", "variable = Abs(X)")
    rows = ROWS[["a", "b"]].to_numpy()
    assert problems(lambda x: np.abs(x[:, :2]), file, rows) == {}
    assert "data" in problems(lambda x: np.abs(x[:, ::-1]), file, rows)


def two_outputs(first, second, **marks):
    signature = f"{NUMBERS} => (double[N,1] {first}, double[N,1] {second})"
    return written(signature, f"{first} = Add(a, b)", f"{second} = Neg(b)", **marks)


@pytest.mark.parametrize(
    ("result", "names"),
    [
        (pd.DataFrame, ("total", "b_out")),
        (dict, ("total", "b_out")),
        (lambda parts: pd.DataFrame(parts).to_dict("records"), ("total", "b_out")),
        (lambda parts: tuple(parts.values()), ("variable_0", "variable_1")),
    ],
    ids=["frame", "dict", "records", "tuple"],
)
@pytest.mark.parametrize("exported", [False, True])
def test_each_part_of_a_result_is_an_output(result, names, exported):
    file = two_outputs(*names, exported=exported)
    assert problems(lambda x: result({"total": added(x), "b": -x["b"]}), file) == {}
    assert "data" in problems(lambda x: result({"total": added(x), "b": x["b"]}), file)


def test_a_part_without_an_output_fails_and_so_does_an_output_without_a_part():
    assert (
        "extra" in problems(lambda x: {"variable": added(x), "extra": x["a"]}, total())["outputs"]
    )
    file = two_outputs("variable", "extra")
    assert "--output NAME=none" in problems(added, file)["unmatched-outputs"]
    assert problems(added, file, outputs={"extra": "none"}) == {}


def test_outputs_of_other_names_go_by_position_unless_they_are_stated():
    def code(x):
        return {"minus": -x["b"], "total": added(x)}

    file = two_outputs("one", "two")
    assert "data" in problems(code, file)
    assert problems(code, file, outputs={"one": "total"}) == {}
    with pytest.raises(UsageError, match="Choose from: minus, total, none"):
        problems(code, file, outputs={"one": "sum"})


def test_a_transformer_of_text_and_numbers_has_an_output_for_each_column():
    signature = (
        "(double[N,1] a, double[N,1] b, string[N,1] town) "
        "=> (double[N,1] a_out, string[N,1] town_out)"
    )
    nodes = ("a_out = Add(a, b)", "town_out = Identity(town)")
    for exported in (False, True):
        file = written(signature, *nodes, exported=exported)
        assert problems(Mixed(), file) == {}
    assert problems(lambda x: Mixed().transform(x).to_numpy(), written(signature, *nodes)) == {}
    assert "data" in problems(lambda x: Mixed().transform(x.fillna({"town": "nan"})), file)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_dates_of_any_unit_and_zone_are_fed_and_returned_as_nanoseconds(unit, zone):
    rows = pd.DataFrame({"day": DAYS.dt.tz_localize(zone).dt.as_unit(unit)})
    file = written("(int64[N,1] day) => (int64[N,1] day_out)", "day_out = Identity(day)")
    found = examined(lambda x: x[["day"]], file, rows)
    assert {check.status for check in found.checks} <= {"pass", "skipped"}
    bundle, shift = unpack(found.bundle), 19_800 if zone else 0
    right = [(1_709_211_601 - shift) * 10**9, (-1 - shift) * 10**9, -(2**63)]
    assert bundle.batches[0].feeds["day"][:3, 0].tolist() == right
    assert bundle.times == {"day": str(rows["day"].dtype)}


def test_a_date_that_is_off_by_a_nanosecond_fails():
    file = written("(int64[N,1] day) => (int64[N,1] variable)", "variable = Identity(day)")
    rows = pd.DataFrame({"day": DAYS.dt.as_unit("ns")})
    assert "data" in problems(lambda x: x["day"] + pd.Timedelta(1, "ns"), file, rows)


def test_a_date_that_int64_cannot_hold_is_refused():
    file = written("(int64[N,1] day) => (int64[N,1] variable)", "variable = Identity(day)")
    rows = pd.DataFrame({"day": np.array(["2024-01-01", "9999-12-31"], "M8[s]")})
    with pytest.raises(UsageError, match=r"day as nanoseconds.*1677 to 2262"):
        problems(lambda x: x["day"], file, rows)


def test_each_call_gets_a_fresh_copy_with_a_default_index():
    def destructive(x):
        assert x.index.equals(pd.RangeIndex(len(x)))
        x["a"] += x.pop("b")
        return x["a"]

    rows = ROWS.set_axis([f"id{n // 2}" for n in range(len(ROWS))])
    before = rows.copy()
    assert problems(destructive, total(), rows) == {}
    pd.testing.assert_frame_equal(rows, before)


def test_the_python_interface_leaves_the_users_object_as_it_was():
    model = Predicts()
    assert onnx_parity.check(model, ROWS, total()).verdict == "pass"
    assert vars(model) == {}
    assert onnx_parity.check(lambda x: x["a"] - x["b"], ROWS, total()).verdict == "fail"


def test_code_finds_its_files_in_the_callers_folder():
    Path("factor.txt").write_text("1")
    caller = os.getpid()
    with pytest.raises(UsageError, match=r"\(test_kinds_of_code.py, line"):  # from the worker
        onnx_parity.check(lambda x: x[f"a{os.getpid() - caller or ''}"], ROWS, total())
    report = onnx_parity.check(
        lambda x: added(x, int(Path("factor.txt").read_text())), ROWS, total()
    )
    assert report.verdict == "pass"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (lambda rows, model: rows, "cannot be called with the rows alone"),
        (Predicts, "is the class Predicts, not a fitted"),
        (lambda rows: rows["c"], r"refuses the rows \(test_kinds_of_code.py, line \d+\): KeyError"),
        (make_pipeline(StandardScaler(), Stateless()), "is not fitted"),
    ],
)
def test_code_that_cannot_be_asked_is_a_usage_error(code, message):
    with pytest.raises(UsageError, match=message):
        problems(code, total())


def test_what_code_raises_about_a_cell_is_not_shareable():
    with pytest.raises(UsageError, match="Ayr") as raised:
        problems(lambda x: x["town"].astype(float), total())
    assert "Ayr" not in raised.value.shareable


def test_columns_that_are_named_after_cells_are_not_shareable():
    found = examined(lambda x: pd.get_dummies(x["town"].fillna("Ayr 2")), total())
    assert any("Ayr 2" in check.message for check in found.checks)
    shared = [*found.notes, *(f"{shareable_finding(c)} {c.basis}" for c in found.checks)]
    assert "Ayr" not in " ".join(shared)


def test_without_a_file_check_takes_that_of_export():
    report = onnx_parity.check(added, ROWS.head(3))
    assert (report.verdict, "`export` writes" in report.notes[0]) == ("pass", True)
    assert onnx_parity.check(lambda x: x["a"].rank(), ROWS.head(3)).verdict == "fail"
