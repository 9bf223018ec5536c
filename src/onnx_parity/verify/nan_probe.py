"""The probe `missing-values` for two ONNX files, where their graphs do not settle what NaN gives.

Most operators leave NaN to the engine. So a difference counts only on rows where A turns NaN into
an answer, and a second engine confirms that the graph does that, and not the first engine.
"""

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import REFERENCE_ENGINE, OnnxRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.tensor_probes import with_nan
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.trials import Trials

_UNDEFINED = "A and B differ on NaN, but the graph of A leaves its answer for NaN to the engine."


class NanProbe:
    def __init__(
        self, comparison: Comparison, a: OnnxRunner, *, has_rows: bool, tests_values: bool
    ) -> None:
        """`tests_values` says that A has an operator whose answer for NaN is defined."""
        self._comparison, self._a, self._trials = (
            comparison,
            a,
            Trials(comparison, "missing-values"),
        )
        self._has_rows, self._tests_values = has_rows, tests_values
        self._witness = a.on("reference", REFERENCE_ENGINE)

    def checks(self, sample: Feeds, *, is_table: bool, is_defined: bool) -> list[Check]:
        """With `is_defined`, a graph tests its input for NaN, and every row counts."""
        rng = np.random.default_rng([self._comparison.suite.seed, 1 << 18])
        for what, feeds in with_nan(sample, rng, is_table=is_table):
            batch = self._trials.taken(feeds)
            if batch and not is_defined:
                batch = self._handled(batch)
            if batch:
                self._trials.compare(batch, what)
        return self._trials.checks()

    def _handled(self, batch: Batch) -> Batch | None:
        """Return the rows for which A handles NaN."""
        result = self._a.result_for(batch)
        assert result is not None
        has_floats = any(kind_of(leaf) == "float" for leaf in result.leaves.values())
        if not (has_floats or self._tests_values):  # a label looks like an answer, come what may
            return None
        if (answered := self._without_nan(batch, result.leaves)) is None:
            return None
        expected, actual = self._comparison.outputs(answered)
        if (
            not isinstance(expected, Failure)
            and not isinstance(actual, Failure)
            and compare(expected, actual, self._comparison.tolerance).agrees
        ):
            return answered
        step = f"{self._comparison.link.name(batch.name)} {answered.part} witness"
        second = None if self._comparison.is_large else self._witness.run(answered, step)
        if second is None or isinstance(second, Failure):
            confirmed = answered if self._tests_values else None
        else:
            confirmed = self._without_nan(answered, second.leaves)
        if confirmed is None:
            self._trials.skip(_UNDEFINED)
        return confirmed

    def _without_nan(self, batch: Batch, leaves: Leaves) -> Batch | None:
        is_clean: Array = np.ones(batch.rows, bool)
        for leaf in (leaf for leaf in leaves.values() if kind_of(leaf) == "float" and leaf.size):
            by_row = self._has_rows and leaf.shape[:1] == (batch.rows,)
            is_clean &= ~np.isnan(widened(leaf)).reshape(batch.rows if by_row else 1, -1).any(
                axis=1
            )
        if is_clean.all():
            return batch
        if not is_clean.any():
            return None
        rows = {name: value[is_clean] for name, value in batch.feeds.items()}
        has_nan = any((value != value).any() for value in rows.values())
        return self._trials.taken(rows) if has_nan else None
