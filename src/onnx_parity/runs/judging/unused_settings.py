"""Finds suite settings that had no effect. Each is reported as a problem, which blocks a pass."""

from collections.abc import Iterator, Sequence

from onnx_parity.core.errors import unknown_name
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check
from onnx_parity.core.suites.names import RESERIALIZERS, REWRITES
from onnx_parity.core.suites.schema import Suite


def unused_tools(suite: Suite, checks: Sequence[Check]) -> tuple[str, ...]:
    """Report each user's tool that compared nothing, so other checks cannot pass in its place."""
    builtin = (RESERIALIZERS | REWRITES).keys() - suite.known_reserializers.keys()
    tools = [("runtime", name) for name, spec in suite.targets.items() if spec.is_outside]
    if suite.name in ("check", "export"):  # one model, so a target that skips it shows nothing
        named = (n for n in suite.required if n in suite.targets and not suite.targets[n].provider)
        tools += [("runtime", name) for name in named if ("runtime", name) not in tools]
    tools += [("reserialize", name) for name in suite.reserializers if name not in builtin]
    effective = (c for c in checks if c.has_compared or c.fails or c.status == "missing")
    used = {(check.stage, check.reserializer or check.target) for check in effective}
    return tuple(
        f"{name} compared nothing. Choose cases that it takes, or see why it did not take these."
        for stage, name in tools
        if (stage, name) not in used
    ) + tuple(_idle_devices(suite, checks))


def _idle_devices(suite: Suite, checks: Sequence[Check]) -> Iterator[str]:
    """A required GPU must compute something. One that did not start has a `missing` check."""
    busy = {check.target for check in checks if check.ran_on_device or check.status == "missing"}
    for pattern in suite.required:
        names = [name for name in suite.targets if globs.matches(pattern, name)]
        if names and all(suite.targets[name].provider and name not in busy for name in names):
            yield (
                f"{' or '.join(names)} is required, but no model did its main computation there. "
                "Check a file from `onnx-parity export --portable`, or the lowered/* cases."
            )


def unmatched_tolerances(suite: Suite, checks: Sequence[Check]) -> tuple[str, ...]:
    """Report each tolerance whose `output` matches nothing: a typo would leave the default."""
    problems = []
    for rule in (rule for rule in suite.tolerance if rule.output != "*"):
        matching = (c for c in checks if c.outputs and globs.matches(rule.case, c.case))
        outputs = {output for check in matching for output in check.outputs or ()}
        if outputs and not any(globs.matches(rule.output, output) for output in outputs):
            problems.append(
                f"In tolerance: {unknown_name('output', rule.output, outputs)} "
                "If the table is for another model, set its `case`."
            )
    return tuple(problems)


class Samples:
    """One check of each kind, which is all that the functions above need of a large run."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._globs = [rule.case for rule in suite.tolerance if rule.output != "*"]
        self._found: dict[object, Check] = {}

    def add(self, checks: Sequence[Check]) -> None:
        for c in checks:
            rules = tuple(g for g in self._globs if c.outputs and globs.matches(g, c.case))
            kind = c.stage, c.target, c.reserializer, c.status, c.has_compared, c.ran_on_device
            self._found.setdefault((kind, rules and (rules, c.outputs)), c)

    def problems(self, *, with_tolerances: bool) -> tuple[str, ...]:
        checks = list(self._found.values())
        unmatched = unmatched_tolerances(self._suite, checks) if with_tolerances else ()
        return unused_tools(self._suite, checks) + unmatched
