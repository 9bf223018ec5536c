"""Real faults of the stack get the right status and cause, from ordinary rows alone."""

import pytest
from real_faults import FAULTS, World, scaled_integers_on_splits
from support import export_checks, worst


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(("fault", "status", "cause", "seen_on"), FAULTS)
def test_a_real_fault(fault, status, cause, seen_on, seed):
    estimator, rows, options = fault(World(seed))
    checks = export_checks(estimator, rows, **options)
    if fault is scaled_integers_on_splits:  # its tree has the fault with NaN as well
        assert checks.pop("missing-values").cause == "wrong"
    assert worst(checks) == (status, {cause})
    assert checks[seen_on].status == status
    if seen_on != "data":
        assert checks["data"].status == "pass"
        assert "real rows agree" in checks[seen_on].message
