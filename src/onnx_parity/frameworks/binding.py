"""Works out what the outputs stand for in a file whose converter options are unknown."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Leaves, flatten, output_of
from onnx_parity.core.comparator.measures import scaled_error
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import guarded
from onnx_parity.frameworks.base import Binding, Framework, Role
from onnx_parity.frameworks.runner import SourceRunner

_EXTRAS = ("score_samples", "apply", "decision_path", "classes_")
_CLOSE = 1e-2  # an unusual binding has to fit the outputs; otherwise the usual one fails them


def guess_binding(source: Framework, rows: Any, file: OnnxRunner) -> Binding:
    """Return the binding that fits the outputs on `rows`, or else the most usual one."""
    runner = SourceRunner.of(source, rows, file.model, {})
    columns = runner.feeder.table.columns
    actual: Leaves = {}
    with contextlib.suppress(Exception), guarded("guess"):  # the export stage will report it
        actual = file(runner.feeder.feeds(columns))

    def fit(name: str, role: Role) -> int:
        """Return 2 if the values fit, 1 if only the type and shape do, else 0."""
        one = replace(runner, roles={name: role})
        one.like = actual
        try:
            expected = flatten(one.outputs(one.ask(columns)))
        except Exception:
            return 0
        own = {leaf: value for leaf, value in actual.items() if output_of(leaf) == name}
        diff = compare(expected, own, ScaledTolerance())
        off = [
            scaled_error(leaf) > _CLOSE if leaf.is_float else leaf.bad
            for leaf in diff.leaves.values()
        ]
        return 0 if diff.mismatches else 1 + all(np.mean(m) < 0.1 for m in off if m.size)

    binding = max(
        source.possible_bindings(file.model),
        key=lambda b: (sum(fit(*item) == 2 for item in b.roles.items()), -len(b.unmatched)),
    )
    roles = dict(binding.roles)
    for name in binding.unmatched:  # `final_types` can rename the outputs that go by name
        fits = {method: fit(name, Role(method)) for method in _EXTRAS}
        if any(fits.values()):  # even with the wrong values, or such an output could never fail
            roles[name] = Role(max(fits, key=fits.__getitem__))
    unmatched = [name for name in binding.unmatched if name not in roles]
    used = {role.method for role in roles.values()}
    gives_margins = "decision_function" in used and hasattr(source.model, "predict_proba")
    return Binding(roles, unmatched, binding.lacking + ["predict_proba"] * gives_margins, True)
