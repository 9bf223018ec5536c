"""An operator case on one target, against the case's oracle.

Every target meets the oracle itself. The baseline lacks hundreds of operators that others have,
and is wrong on some, so it cannot stand in between.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import onnx

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves, flatten
from onnx_parity.comparison.tolerance import Tolerance, Yardstick
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.results.check import Check, Link
from onnx_parity.stages.attempts import load_on, on_device, run_on, with_timings
from onnx_parity.stages.conclusion import conclude, pooled, yardstick_for
from onnx_parity.storage.bundle import STORED, Batch, Bundle
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Session, open_session

_ROUNDING = "That is beyond the case's own tolerance, and within rounding at the output's scale."


def check_conformance(link: Link, suite: Suite, bundle: Bundle) -> Iterator[Check]:
    """At the `export` stage this also puts the baseline's answers in the bundle."""
    if link.target == bundle.oracle:
        yield link.whole("skipped", f"{link.target} is the oracle of this case.")
        return
    session = load_on(link, suite, bundle.model)
    if isinstance(session, Check):
        yield session
        return
    for batch in bundle.batches:
        actual = run_on(link, session, batch, flatten(batch.expected))
        placed = session.placed
        if not isinstance(actual, Check):
            batch.answers.update(actual if link.stage == "export" else {})
            actual = _judge(link, suite, bundle, batch, session, actual)
        yield with_timings(on_device(actual, session.device, placed), session)


def _judge(
    link: Link, suite: Suite, bundle: Bundle, batch: Batch, session: Session, actual: Leaves
) -> Check:
    def witnesses() -> Witnesses:
        oracle = open_session(suite.known_targets[bundle.oracle], bundle.model, suite.folder)
        rounding = Rounding(onnx.load_from_string(bundle.model), suite.baseline, oracle)
        return Witnesses(oracle, session, rounding, batch.feeds, {}, None)

    expected = flatten(batch.expected)
    usual, *own = yardsticks_of(link, suite, bundle, batch)
    sides = ("expected" if bundle.oracle == STORED else bundle.oracle, link.target)
    verdict = functools.partial(conclude, link, batch, sides=sides, is_specified=True)
    diff = compare(expected, actual, usual)
    if not own:
        return verdict(diff, witnesses=None if bundle.oracle == STORED else witnesses)
    check = verdict(compare(expected, actual, own[0]))
    if check.status == "fail" and diff.agrees:
        message = f"{check.message} {_ROUNDING}"
        return replace(check, status="warn", cause="precision", message=message)
    return check


def yardsticks_of(link: Link, suite: Suite, bundle: Bundle, batch: Batch) -> list[Yardstick]:
    """Return the usual one and then, if the case has a tolerance of its own, that one."""
    expected, keys = flatten(batch.expected), bundle.own_tolerance
    usual = pooled(yardstick_for(suite, link, batch, expected, {}), expected, {})
    usual = replace(usual, same_types=True)
    if keys is None:
        return [usual]

    def own(output: str) -> Tolerance:
        users = usual.tolerance_for(output)
        return users if users.is_explicit else replace(users, atol=keys["atol"], rtol=keys["rtol"])

    return [usual, replace(usual, tolerance_for=own)]
