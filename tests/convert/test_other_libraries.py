"""feature-engine and category_encoders."""

import hashlib
import subprocess
import sys

import category_encoders as ce
import numpy as np
import onnx
import pytest
from editing import attribute, with_swapped
from feature_engine import discretisation, encoding, outliers
from other_libraries import CASES, TEXTS, Y, differences, fitted, table
from plain_files import FILE, answers, assert_exports_function, assert_exports_rightly
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of

REFUSED = [name for name in CASES if "StringSimilarity" in name or "MultiHot" in name]
ROWS, FRESH = table(0, "new"), table(1, "new")


def file_of(step, rows):
    return exact_file(source_of(step), rows).model().SerializeToString()


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSED])
def test_each_step_on_fresh_rows(name):
    step, rows, fresh = fitted(name)
    assert differences(file_of(step, rows), fresh, step.transform(fresh)) == []


@pytest.mark.parametrize("name", REFUSED)
def test_the_rest_is_refused(name):
    with pytest.raises(RefusedError):
        file_of(*fitted(name)[:2])


@pytest.mark.parametrize(
    "encoder", [ce.TargetEncoder(handle_unknown="error"), encoding.MeanEncoder(unseen="raise")]
)
def test_the_file_stops_where_the_encoder_raises(encoder):
    assert_exports_rightly(make_pipeline(encoder, Ridge()).fit(ROWS, Y), ROWS)
    with pytest.raises(Exception, match=r"unknown category in town|ValueError at"):
        answers(FRESH)


@pytest.mark.parametrize(
    "encoder", [ce.CatBoostEncoder(), ce.BinaryEncoder(), encoding.MeanEncoder(unseen="encode")]
)
def test_each_category_is_verified_and_a_swap_is_caught(encoder):
    model, few = make_pipeline(encoder, Ridge()).fit(ROWS, Y), ROWS[ROWS["town"] == "town 1"][:9]
    report = assert_exports_rightly(model, few, FRESH)
    assert report.coverage["categories"] == {"verified": 10, "total": 10, "unverified": []}
    names = list(attribute(file := onnx.load(FILE), "keys_strings").strings)
    faulty = with_swapped(file, "keys_strings", len(names) // 2, len(names) // 2 - 1)
    assert onnx_parity.check(model, few, faulty).verdict == "fail"


@pytest.mark.parametrize(
    ("step", "edges"),
    [
        (discretisation.EqualFrequencyDiscretiser(["age"], q=8), lambda s: s.binner_dict_["age"]),
        (outliers.Winsorizer(fold=1, variables=["age"]), lambda s: s.right_tail_caps_.values()),
    ],
)
def test_a_moved_edge_is_caught(step, edges):
    rows = ROWS.drop(columns=TEXTS)
    model = make_pipeline(step, Ridge()).fit(rows, Y)
    report = assert_exports_rightly(model, rows[:3], rows)
    assert report.coverage["knots"]["verified"] == report.coverage["knots"]["total"] > 0
    file, edge = onnx.load(FILE), max(filter(np.isfinite, edges(step)))
    for tensor in (own for own in file.graph.initializer if own.data_type == own.DOUBLE):
        values = onnx.numpy_helper.to_array(tensor)
        moved = np.where(abs(values) == edge, np.copysign(edge + 0.01, values), values)
        tensor.CopyFrom(onnx.numpy_helper.from_array(moved, tensor.name))
    report = onnx_parity.check(model, rows[:3], file)
    assert any(check.fails and check.differing_rows for check in report.checks)


def test_an_encoder_on_an_array_and_inside_a_function():
    columns = make_column_transformer((OrdinalEncoder(), ["plan"]), ("passthrough", ["visits"]))
    model = make_pipeline(columns, ce.TargetEncoder(cols=[0, 1]), Ridge()).fit(ROWS, Y)
    assert_exports_rightly(model, ROWS, FRESH)
    encoder = ce.WOEEncoder().fit(ROWS, Y)
    assert_exports_function(lambda rows: encoder.transform(rows)["town"] * 2, ROWS, FRESH)


def test_the_file_has_md5_for_each_length():
    rows = table(0)[["town"]].assign(
        town=["é" * (n % 2) + "abcdefg"[n % 7] * n for n in range(300)]
    )
    encoder = ce.HashingEncoder(n_components=251).fit(rows)
    onnx.save(onnx.load_from_string(file_of(encoder, rows)), FILE)
    expected = [int(hashlib.md5(name.encode()).hexdigest(), 16) % 251 for name in rows["town"]]
    assert answers(rows).argmax(axis=1).tolist() == expected


def test_neither_is_imported_for_a_model_without_it():
    code = (
        "import sys, onnx_parity.convert.exact, onnx_parity.verify.export\n"
        "assert not {'feature_engine', 'category_encoders'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
