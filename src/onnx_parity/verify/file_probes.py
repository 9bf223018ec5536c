"""The probes for two ONNX files, which are read from their graphs."""

import functools

from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.graph_structure import FeedTable, KnownTrees, structure_of
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.tested_values import defines_nan
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.probing import PROBE_SAMPLE, Probing


def probing_of(comparison: Comparison, reference: OnnxRunner, real: Batch) -> Probing:
    """`real` must be a table: see `FeedTable.fits`."""
    table, suite = FeedTable(real.feeds), comparison.suite

    def context() -> ProbeContext:
        sample = take(table.columns, slice(PROBE_SAMPLE))
        known: KnownTrees = {}
        ours, theirs = (
            structure_of(
                side.model,
                functools.partial(side.value_at, spec=suite.primary),
                table.build(take(sample, [0])),
                known_trees=known,
            )
            for side in (reference, comparison.candidate)
        )
        ours.splits += [splits for splits in theirs.splits if splits.tree is None]
        return ProbeContext(ours, table.build, sample, suite.seed, theirs)

    def to_batch(name: str, columns: Columns, part: int) -> Batch:
        return Batch(name, len(columns[0]), table.build(columns), part=part)

    return Probing(comparison, context, to_batch)


def probe_names(comparison: Comparison, reference: OnnxRunner) -> list[str]:
    """Without an operator that defines it, engines may rightly differ on NaN."""
    with_nan = defines_nan(reference.model) or defines_nan(comparison.candidate.model)
    return [name for name in comparison.suite.probes if with_nan or name != "missing-values"]
