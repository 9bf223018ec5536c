"""What a case was allowed beyond the default settings."""

from collections.abc import Sequence

from onnx_parity.core.listing import listed
from onnx_parity.core.results.check import OPERATOR_CASES, OWN_CASES, Check

_OF_COMPARE = ("sizes", "padding", "input-types")  # probes that `check` never runs


def probes_left_out(checks: Sequence[Check]) -> list[str]:
    """Return the probes that the settings kept from one case."""
    return [
        name
        for check in checks
        for name in (check.basis or {}).get("probes_left_out", ())
        if check.stage != "export" or name not in _OF_COMPARE
    ]


def has_wider_tolerance(checks: Sequence[Check]) -> bool:
    """Tell whether rows that count as agreeing may differ by more than the default allows."""
    settings = (setting for check in checks for setting in check.relaxed or ())
    return any(setting.startswith(("atol=", "rtol=", "quantile=")) for setting in settings)


def is_loosened(checks: Sequence[Check]) -> bool:
    """Tell whether a case passes only on terms under which its parts are not verified."""
    has_flips = any(check.flipped_rows and check.relaxed for check in checks)
    return has_flips or has_wider_tolerance(checks)


def relaxations_of(checks: Sequence[Check]) -> list[str]:
    """Name the skipped probes, wider tolerances and expectations of one case.

    A reference case brings its own known faults, and its own tolerance or budget if it has one.
    """
    if checks[0].case.startswith(OPERATOR_CASES):
        return []
    is_own = checks[0].case.startswith(OWN_CASES)
    left_out = list(dict.fromkeys(probes_left_out(checks)))
    found = [f"skipped {listed(left_out, 3)}"] if left_out else []
    found += [setting for check in checks for setting in check.relaxed or ()]
    if is_own:
        found += [f"expectation {c.expectation}" for c in checks if c.status == "known"]
    return [own for own in dict.fromkeys(found) if is_own or not own.startswith("min_agreement")]
