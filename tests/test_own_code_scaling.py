"""What benchmarks/own_code_scaling.py times is a right file, and a missed target shows."""

import own_code_scaling
import pytest
from traced_code import assert_agrees


@pytest.mark.parametrize("has_model", [False, True])
def test_the_timed_function_has_a_right_file(has_model):
    code, rows = own_code_scaling.case_of(10, 20, has_model=has_model)
    assert len(assert_agrees(code, rows[:8], rtol=2e-5)) == 8


@pytest.mark.parametrize(("seconds", "is_met"), [(12, True), (13, False)])
def test_the_target_is_twelve_times(seconds, is_met, monkeypatch):
    monkeypatch.setattr(own_code_scaling, "_median_seconds", lambda *_: [1, seconds])
    assert own_code_scaling.scales("columns", [], "20 to 200", 1) == is_met
