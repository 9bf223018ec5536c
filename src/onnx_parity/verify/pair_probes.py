"""Chooses and runs the probes of `compare`."""

from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.axes import free_axes
from onnx_parity.inputs.graph_structure import FeedTable, has_structure
from onnx_parity.inputs.readers.onnx_files import OnnxFile
from onnx_parity.inputs.tensor_probes import (
    Variant,
    channels_of,
    with_channels,
    with_empty_masks,
    with_far_values,
    with_left_padding,
    with_negatives,
    with_padding,
    with_zeros,
)
from onnx_parity.inputs.tested_values import (
    defines_nan,
    infinities_of,
    markers_of,
    only_computes_with,
    tests_values,
)
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.matching import Matching
from onnx_parity.verify.merging import merged
from onnx_parity.verify.nan_probe import NanProbe
from onnx_parity.verify.signatures import Signatures
from onnx_parity.verify.size_probe import SizeProbe
from onnx_parity.verify.trials import Trials, batch_of

_FAR_ROWS = 8
# Each channel takes a run. The last limit is on the elements of all those runs together.
_FEW_CHANNELS, _MOST_CHANNELS, _MOST_ELEMENTS = 16, 4096, 1 << 25
_TABLE_ROWS, _OTHER_ROWS = 256, 2  # of the sample that the probes of tensors start from


class PairProbes:
    def __init__(
        self,
        comparison: Comparison,
        a: OnnxRunner,
        files: tuple[OnnxFile, OnnxFile],
        matching: Matching,
        signatures: Signatures,
        real: Batch,
    ) -> None:
        """A has answered the batch `real`."""
        self._comparison, self._a, self._real = comparison, a, real
        self._files, self._matching, self._signatures = files, matching, signatures
        self._names, self._has_rows = comparison.suite.probes, signatures.has_free_rows
        self._is_table = FeedTable.fits(real.feeds) and (
            self._has_rows or all(len(value) == 1 for value in real.feeds.values())
        )
        self._defines_nan = any(defines_nan(file.proto) for file in files)
        self.notes: list[str] = []
        self.coverage: Coverage | None = None

    def checks(self, *, is_generated: bool) -> list[Check]:
        comparison, real = self._comparison, self._real
        of_tables = self._for_tables()
        found = list(self._far_values(with_floats=is_generated or "far-values" not in of_tables))
        if self._has_rows and "single-row" in self._names and real.rows > 1:
            row = {name: value[:1] for name, value in real.feeds.items()}
            found.append(comparison.check(batch_of("single-row", row)))
        if of_tables:
            # A pair of neural networks does not pay for this import.
            from onnx_parity.verify.file_probes import probing_of

            probing = probing_of(comparison, self._a, real)
            found += probing.checks(of_tables)
            self.coverage = probing.coverage()
        # An output that moves only with a size, or on zeros, has not been seen to work.
        variation, comparison.variation = comparison.variation, None
        found += self._of_tensors([name for name in self._names if name not in of_tables])
        if "missing-values" in self._names and not any(check.fails for check in found):
            found += self._of_channels()
        comparison.variation = variation
        by_id: dict[str, list[Check]] = {}
        for check in found:
            by_id.setdefault(check.id, []).append(check)
        return [merged(parts) for parts in by_id.values()]

    def _far_values(self, *, with_floats: bool) -> Iterator[Check]:
        """Try floats many times larger, and integers below zero."""
        feeds, comparison = self._real.feeds, self._comparison
        if "far-values" not in self._names or comparison.is_large:
            return
        if self._has_rows:
            rows = _TABLE_ROWS if self._is_table else _FAR_ROWS
            feeds = {name: value[:rows] for name, value in feeds.items()}
        for part, far in enumerate(with_far_values(feeds) if with_floats else (), start=-2):
            yield comparison.check(batch_of("far-values", far, part))
        a, b = (file.proto for file in self._files)
        numbers = [
            ours
            for ours, theirs in self._matching.inputs.items()
            if only_computes_with(a, ours) and only_computes_with(b, theirs)
        ]
        for negative in with_negatives(feeds, numbers):
            if self._are_finite(batch := batch_of("far-values", negative, -3))[0]:
                yield comparison.check(batch)

    def _for_tables(self) -> list[str]:
        """Return the probes of `check` that apply: they need a table, and parts to aim at."""
        has_columns = self._signatures.has_columns
        has_parts = any(has_structure(file.proto, has_columns) for file in self._files)
        if has_parts and not self._is_table:
            self.notes.append(
                "No probe was aimed at the model's parts, since its inputs "
                "are not a table with a free number of rows."
            )
        return [
            name
            for name in self._names
            if self._is_table
            and name not in ("sizes", "padding")
            and (self._defines_nan if name == "missing-values" else has_parts)
        ]

    def _of_tensors(self, names: list[str]) -> Iterator[Check]:
        comparison, inputs = self._comparison, self._signatures.shared
        if not {"sizes", "zeros", "padding", "missing-values"}.intersection(names):
            return
        is_table = self._is_table and self._has_rows and self._signatures.has_columns
        sample = self._sample(is_table)
        if "sizes" in names:
            probe = SizeProbe(comparison, inputs, self._files[0].size, has_rows=self._has_rows)
            yield from probe.checks(self._real.feeds, sample)
            self.notes += probe.notes
        if "zeros" in names:
            rng = np.random.default_rng([comparison.suite.seed, 1 << 19])
            trials = self._tried("zeros", with_zeros(sample, rng))
            for what, feeds in with_empty_masks(sample):
                if (batch := trials.taken(feeds)) and self._are_finite(batch) == (True, False):
                    trials.compare(batch, what)
            yield from trials.checks()
        if "padding" in names:
            a, b = (file.proto for file in self._files)
            markers = {
                ours: [*markers_of(a, ours, sample[ours]), *markers_of(b, theirs, sample[ours])]
                for ours, theirs in self._matching.inputs.items()
            }
            axes = free_axes(inputs, sample)
            trials = self._tried("padding", with_padding(sample, axes, markers))
            for what, feeds, is_padding in with_left_padding(sample, axes, markers):
                if (batch := trials.taken(feeds)) and not self._differs_only_at(is_padding, batch):
                    trials.compare(batch, what)
            yield from trials.checks()
        if "missing-values" in names:
            tests = tests_values(self._files[0].proto)
            nan = NanProbe(comparison, self._a, has_rows=self._has_rows, tests_values=tests)
            yield from nan.checks(sample, is_table=is_table, is_defined=self._defines_nan)

    def _of_channels(self) -> list[Check]:
        """Put NaN and infinity into each channel or column, where a graph tests for them."""
        fillers = [np.nan] if self._defines_nan else []
        fillers += sorted({value for file in self._files for value in infinities_of(file.proto)})
        if not fillers:
            return []
        sample = self._sample(is_table=False)
        channels = channels_of(sample, has_rows=self._has_rows)
        elements = max(1, sum(np.size(value) for value in sample.values()))
        most = max(_FEW_CHANNELS, min(_MOST_CHANNELS, _MOST_ELEMENTS // elements))
        if len(channels) > most:
            self.notes.append(
                f"NaN or infinity was put into only {most} of {len(channels)} channels in turn."
            )
        trials = Trials(self._comparison, "missing-values")
        for filler in fillers:
            for what, feeds in with_channels(sample, channels[:most], filler):
                batch = trials.taken(feeds)
                # An infinity that gets past the guards of both is left to the engine.
                if batch and (np.isnan(filler) or any(self._are_finite(batch))):
                    trials.compare(batch, what)
                if trials.is_over:
                    break
        return trials.checks()

    def _sample(self, is_table: bool) -> Feeds:
        """Return the first few rows, or one for a large model, if A takes them alone."""
        feeds = self._real.feeds
        if not self._comparison.is_large:
            rows = _TABLE_ROWS if is_table else _OTHER_ROWS
        else:  # there a row of integers is a sentence, and costs as much as a table
            is_cheap = is_table and all(value.dtype.kind == "f" for value in feeds.values())
            rows = _TABLE_ROWS if is_cheap else 1
        if not self._has_rows or self._real.rows <= rows:
            return feeds
        first = {name: value[:rows] for name, value in feeds.items()}
        return first if Trials(self._comparison, "sample").taken(first) else feeds

    def _tried(self, name: str, variants: Iterator[Variant]) -> Trials:
        trials = Trials(self._comparison, name)
        for what, feeds in variants:
            if batch := trials.taken(feeds):
                trials.compare(batch, what)
        return trials

    def _differs_only_at(self, is_padding: Array | None, batch: Batch) -> bool:
        """Padding on the left has nothing to attend to, so its own outputs are a convention."""
        expected, actual = self._comparison.outputs(batch)
        if is_padding is None or isinstance(expected, Failure) or isinstance(actual, Failure):
            return False
        tolerance = self._comparison.tolerance
        return (
            not compare(expected, actual, tolerance).agrees
            and compare(_blank(expected, is_padding), _blank(actual, is_padding), tolerance).agrees
        )

    def _are_finite(self, batch: Batch) -> tuple[bool, bool]:
        """Tell for A and for B whether it answers, and with finite numbers only."""
        expected, actual = (
            not isinstance(side, Failure)
            and all(np.isfinite(widened(v)).all() for v in side.values() if kind_of(v) == "float")
            for side in self._comparison.outputs(batch)
        )
        return expected, actual


def _blank(leaves: Leaves, is_padding: Array) -> Leaves:
    """Zero the padded places of outputs such as [N, L, C] and [N, heads, L, C]."""
    rows, length = is_padding.shape
    found = dict(leaves)
    for name, leaf in leaves.items():
        if leaf.shape[:1] == (rows,) and length in leaf.shape[1:3]:
            found[name] = leaf.copy()
            for axis in (1, 2):
                if leaf.shape[axis : axis + 1] == (length,):
                    np.moveaxis(found[name], axis, 1)[is_padding] = 0
    return found
