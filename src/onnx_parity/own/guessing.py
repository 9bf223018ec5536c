"""Works out what the outputs stand for in a file whose converter options are unknown."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves, flatten, output_of
from onnx_parity.comparison.measures import scaled_error
from onnx_parity.comparison.tolerance import Yardstick
from onnx_parity.isolation.child import guarded
from onnx_parity.oracles.binding import Binding, Role, bind
from onnx_parity.oracles.feeding import Feeder
from onnx_parity.oracles.oracle import Oracle
from onnx_parity.oracles.table import Table
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import open_session

_EXTRAS = ("score_samples", "apply", "decision_path", "classes_")
_CLOSE = 1e-2  # an unusual reading has to fit the outputs; otherwise the usual one fails them


def guess_binding(estimator: Any, rows: Any, model: onnx.ModelProto, suite: Suite) -> Binding:
    """Return the reading that fits the outputs on `rows`, or else the most usual one."""
    feeder = Feeder(model, Table(rows))
    types = {output.name: output.type for output in model.graph.output}
    actual: Leaves = {}
    with contextlib.suppress(Exception), guarded("guess"):  # the export stage will report it
        session = open_session(suite.baseline, model.SerializeToString(), suite.folder)
        actual = session(feeder.feeds(feeder.table.columns))

    def fit(name: str, role: Role) -> int:
        """Return 2 if the values fit, 1 if only the type and shape do, else 0."""
        oracle = Oracle(estimator, feeder.table, {name: role}, types)
        try:
            expected = flatten(oracle.laid_out(oracle.ask(feeder.table.columns), actual))
        except Exception:
            return 0
        own = {leaf: value for leaf, value in actual.items() if output_of(leaf) == name}
        diff = compare(expected, own, Yardstick())
        off = [
            scaled_error(leaf) > _CLOSE if leaf.is_float else leaf.bad
            for leaf in diff.leaves.values()
        ]
        return 0 if diff.mismatches else 1 + all(np.mean(m) < 0.1 for m in off if m.size)

    readings = list(_readings(estimator, model))
    binding = max(
        readings,
        key=lambda b: (sum(fit(*item) == 2 for item in b.roles.items()), -len(b.unmatched)),
    )
    roles = dict(binding.roles)
    for name in binding.unmatched:  # `final_types` can rename the outputs that go by name
        fits = {method: fit(name, Role(method)) for method in _EXTRAS}
        if any(fits.values()):  # even with the wrong values, or such an output could never fail
            roles[name] = Role(max(fits, key=fits.__getitem__))
    unmatched = [name for name in binding.unmatched if name not in roles]
    used = {role.method for role in roles.values()}
    gives_margins = "decision_function" in used and hasattr(estimator, "predict_proba")
    return Binding(roles, unmatched, binding.lacking + ["predict_proba"] * gives_margins, True)


def _readings(estimator: Any, model: onnx.ModelProto) -> Iterator[Binding]:
    usual = bind(estimator, model, {})
    spare = len(usual.unmatched)
    has_columns = spare and spare == len(getattr(estimator, "classes_", ())) - 1
    layouts: list[dict[str, Any]] = [{}, *([{"zipmap": "columns"}] if has_columns else [])]
    switches = ["raw_scores", "nan"]
    if spare and hasattr(estimator, "predict") and not hasattr(estimator, "classes_"):
        is_matrix = len(model.graph.output[-1].type.tensor_type.shape.dim) == 2
        switches += ["return_std", *(["return_cov"] if is_matrix else [])]
    # Only a change of type tells `nocl` from a converter that mistakes indices for labels.
    if np.asarray(getattr(estimator, "classes_", [0])[:1]).dtype.kind in "OU":
        switches.append("nocl")
    seen = []
    for layout, switch in itertools.product(layouts, [None, *switches]):
        binding = bind(estimator, model, layout | ({switch: True} if switch else {}))
        if binding not in seen:
            seen.append(binding)
            yield binding
