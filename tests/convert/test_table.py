"""The table of converters, and what happens around a converter."""

import subprocess
import sys

import numpy as np
import pytest
from plain_files import assert_exports_rightly, refusal
from sklearn.ensemble import BaggingRegressor
from sklearn.kernel_approximation import SkewedChi2Sampler
from sklearn.tree import DecisionTreeRegressor
from support import ROOT
from test_docs import blocks

import onnx_parity
from onnx_parity.convert import table
from onnx_parity.convert.steps import trees

X = np.random.default_rng(0).random((60, 3))
TREE = DecisionTreeRegressor(max_depth=2)
WITHOUT_SKL2ONNX = """
import sys
import numpy as np, onnx_parity
from sklearn import ensemble, naive_bayes, pipeline, preprocessing
X = np.random.default_rng(0).random((60, 3))
own = pipeline.make_pipeline(preprocessing.StandardScaler(), ensemble.RandomForestRegressor(2))
assert onnx_parity.export(own.fit(X, X[:, 0]), X, "model.onnx").verdict == "pass"
other = onnx_parity.export(naive_bayes.GaussianNB().fit(X, X[:, 0] > 0.5), X, "other.onnx")
assert "needs skl2onnx, which does not import" in repr(other), other
"""


def test_the_converter_in_the_manual_works(monkeypatch):
    model = SkewedChi2Sampler(n_components=5, random_state=0).fit(X)
    assert "no converter" in refusal(model, X)
    [(_, code)] = blocks(ROOT / "docs" / "architecture.md", "python")
    exec(code, names := {})
    monkeypatch.setitem(table.CONVERTERS, "SkewedChi2Sampler", names["skewed_chi2_sampler"])
    assert_exports_rightly(model, X)


@pytest.mark.parametrize("model", [TREE, BaggingRegressor(TREE, 2)], ids=["alone", "in-skl2onnx"])
def test_a_bug_in_a_converter_is_not_blamed_on_the_model(model, monkeypatch):
    monkeypatch.setattr(trees, "regressed", lambda *_, **__: None + 1)
    report = onnx_parity.export(model.fit(X, X[:, 0]), X, "model.onnx")
    [check] = report.checks
    assert (report.verdict, check.error_type) == ("incomplete", "TypeError")
    assert check.message.startswith("A bug of onnx-parity")
    assert "Choose another" not in repr(report)
    assert "trees.py:" in check.message


def test_our_own_steps_do_not_need_skl2onnx(tmp_path, monkeypatch):
    (tmp_path / "skl2onnx.py").write_text("raise ImportError('planted')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    subprocess.run([sys.executable, "-c", WITHOUT_SKL2ONNX], check=True)
