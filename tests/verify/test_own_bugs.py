"""A bug in making probes or counting coverage is no pass, and is not blamed on the file."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from onnx_parity.core.results.check import BY_SEVERITY, Link
from onnx_parity.core.results.report import verdict_of
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.frameworks.sources import source_of
from onnx_parity.inputs.coverage.terms import TermCoverage
from onnx_parity.inputs.coverage.tree_rows import TreeCoverage
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.jobs.conversion import convert
from onnx_parity.jobs.own_model import examine_objects
from onnx_parity.verify.merging import merged

X = np.random.default_rng(0).normal(size=(40, 2))
TREE = DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("owner", "method", "unchecked"),
    [
        (ProbeContext, "with_values", "zeros"),
        (TreeCoverage, "unshown", "the differences between the trees"),
        (TermCoverage, "tallies", "the coverage"),
    ],
)
def test_an_unexpected_exception_makes_the_verdict_incomplete(
    monkeypatch, owner, method, unchecked
):
    monkeypatch.setattr(owner, method, lambda *_, **__: {}["planted"])
    file = convert("models/m", source_of(TREE), X, "repaired")
    checks = examine_objects(adhoc_suite("test"), "models/m", TREE, X, file, "repaired").checks
    assert verdict_of(checks) == "incomplete"
    [message] = [check.message for check in checks if check.status == "missing"]
    assert "A bug of onnx-parity (KeyError: 'planted')" in message
    assert unchecked in message


@pytest.mark.parametrize("status", [own for own in BY_SEVERITY if own != "skipped"])
def test_a_part_of_any_status_is_not_hidden_by_one_that_passes(status):
    parts = [Link("models/m", "export").check("leaves", own, "") for own in ("pass", status)]
    assert merged(parts).status == status
