"""Chooses and runs the probes of `compare`."""

from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import kind_of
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
from onnx_parity.inputs.tensor_probes import Variant, with_empty_masks, with_padding, with_zeros
from onnx_parity.inputs.tested_values import defines_nan, markers_of, tests_values
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.matching import Matching
from onnx_parity.verify.merging import merged
from onnx_parity.verify.nan_probe import NanProbe
from onnx_parity.verify.signatures import Signatures
from onnx_parity.verify.size_probe import SizeProbe
from onnx_parity.verify.trials import Trials, batch_of

_FAR = 30  # times the generated floats: past the bounds of the usual activations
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
        found = list(self._scaled_up()) if is_generated else []
        if self._has_rows and "single-row" in self._names and real.rows > 1:
            row = {name: value[:1] for name, value in real.feeds.items()}
            found.append(comparison.check(batch_of("single-row", row)))
        of_tables = self._for_tables()
        if of_tables:
            # A pair of neural networks does not pay for this import.
            from onnx_parity.verify.file_probes import probing_of

            probing = probing_of(comparison, self._a, real)
            found += probing.checks(of_tables)
            self.coverage = probing.coverage()
        # An output that moves only with a size, or on zeros, has not been seen to work.
        variation, comparison.variation = comparison.variation, None
        found += self._of_tensors([name for name in self._names if name not in of_tables])
        comparison.variation = variation
        by_id: dict[str, list[Check]] = {}
        for check in found:
            by_id.setdefault(check.id, []).append(check)
        return [merged(parts) for parts in by_id.values()]

    def _scaled_up(self) -> Iterator[Check]:
        """Generated floats are small, so they are also tried many times larger."""
        feeds, comparison = self._real.feeds, self._comparison
        floats = {
            n: v for n, v in feeds.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"
        }
        if floats and "far-values" in self._names and comparison.seeks_causes:
            for part, factor in enumerate((_FAR, -_FAR), start=-2):
                scaled = {n: np.asarray(v * v.dtype.type(factor)) for n, v in floats.items()}
                yield comparison.check(batch_of("far-values", feeds | scaled, part))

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
                if (batch := trials.taken(feeds)) and self._breaks_only_b(batch):
                    trials.compare(batch, what)
            yield from trials.checks()
        if "padding" in names:
            a, b = (file.proto for file in self._files)
            markers = {
                ours: [*markers_of(a, ours, sample[ours]), *markers_of(b, theirs, sample[ours])]
                for ours, theirs in self._matching.inputs.items()
            }
            variants = with_padding(sample, free_axes(inputs, sample), markers)
            yield from self._tried("padding", variants).checks()
        if "missing-values" in names:
            tests = tests_values(self._files[0].proto)
            nan = NanProbe(comparison, self._a, has_rows=self._has_rows, tests_values=tests)
            yield from nan.checks(sample, is_table=is_table, is_defined=self._defines_nan)

    def _sample(self, is_table: bool) -> Feeds:
        """Return the first few rows, or one for a large model, if A takes them alone."""
        feeds = self._real.feeds
        if self._comparison.seeks_causes:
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

    def _breaks_only_b(self, batch: Batch) -> bool:
        """Tell whether A gives finite numbers, and B stops or does not."""
        expected, actual = (
            not isinstance(side, Failure)
            and all(np.isfinite(widened(v)).all() for v in side.values() if kind_of(v) == "float")
            for side in self._comparison.outputs(batch)
        )
        return expected and not actual
