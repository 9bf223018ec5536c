"""The worker's side of `compare`: one pair of models, each on its target."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.graphs import all_nodes, attributes_of, real_inputs, to_text
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.names import PROBES
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.runner import Result
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.generated import generate
from onnx_parity.inputs.given import as_input, given_feeds
from onnx_parity.inputs.graph_structure import FeedTable, has_structure
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.inputs.typical import with_typical_values
from onnx_parity.verify.comparison import Comparison, check_file
from onnx_parity.verify.matching import match
from onnx_parity.verify.merging import merged
from onnx_parity.verify.messages import Pair
from onnx_parity.verify.tolerances import Strictness
from onnx_parity.verify.variation import Variation

# In bytes. Evidence loads dozens of variants of a model, and a diagnosis holds several copies.
_LARGEST_FOR_EVIDENCE, _LARGEST_FOR_DIAGNOSIS = 32 << 20, 256 << 20
_ENOUGH_VALUES, _MOST_DRAWS = 32, 16
_FAR = 30  # times the generated floats: past the bounds of the usual activations


def compare_pair(suite: Suite, pair: Pair) -> tuple[list[Check], list[str]]:
    """Return the checks, and notes on how the models were matched and fed."""
    files = _TwoFiles(suite, pair)
    return files.explained(list(files.checks())), files.notes


def _batch(name: str, feeds: Feeds, part: int = 0) -> Batch:
    rows = next((len(value) for value in feeds.values() if np.ndim(value)), 1)
    return Batch(name, rows, dict(feeds), part=part)


class _TwoFiles:
    def __init__(self, suite: Suite, pair: Pair) -> None:
        self._suite, self._pair, self._link = suite, pair, pair.link
        self._files = open_onnx(pair.sources[0]), open_onnx(pair.sources[1])
        self._matching = match(*self._files)
        self._values = [{v.name: v for v in real_inputs(file.proto)} for file in self._files]
        self._runners = a, b = self._runner(0), self._runner(1)
        self.notes, self._variation = self._matching.notes, Variation()
        methods, classes = _classifier_outputs(self._files[0].proto)
        hint = "If the generated inputs do not suit it, give --data or --shape."
        self._comparison = Comparison(
            suite,
            self._link,
            a,
            b,
            Strictness(
                bitwise_if_exact=True, pooled=True, least_relative_bound=a.spec.scaled_tolerance
            ),
            methods=methods,
            classes=classes,
            seeks_causes=self._files[0].size <= _LARGEST_FOR_EVIDENCE,
            variation=self._variation,
            hint=hint if pair.inputs is None else "",
        )
        self._batches = (_batch("data", feeds, part) for part, feeds in enumerate(self._data()))
        self._real = next(self._batches)

    def _runner(self, side: int) -> OnnxRunner:
        """Both runners take and give values under A's names."""
        letter, target, matching = "AB"[side], self._pair.targets[side], self._matching
        names = matching.inputs if side else {name: name for name in matching.inputs}
        values, is_runtime = self._values[side], self._link.stage == "runtime"
        return OnnxRunner.on_target(
            self._suite,
            target,
            self._files[side].source,
            label=target if is_runtime else letter,
            adapt=lambda feeds: {
                names[n]: as_input(v, values[names[n]], by_row=True) for n, v in feeds.items()
            },
            constants=matching.constants[side],
            renamed={own: shared for shared, own in matching.outputs.items()} if side else {},
            loading=f"load {letter} on {target}",
            running=f"run {letter}",
            may_decline=is_runtime,
            may_reject=not side and not self._suite.known_targets[target].command,
        )

    def checks(self) -> Iterator[Check]:
        comparison = self._comparison
        for side, file in zip("AB", self._files, strict=True):
            if invalid := check_file(self._link, file.source, side, f"-{side}"):
                yield invalid
                if invalid.kind == "model":
                    return
        if not_loaded := comparison.load():
            yield not_loaded
            return
        self._prefer_typical_values()
        data = comparison.check_all(itertools.chain([self._real], self._batches))
        others = list(self._check_signature())
        probes, coverage = self._check_probes()
        if not any(check.fails for check in (data, *probes)) and (
            stuck := self._variation.stuck(self._files[0].proto)
        ):
            fix = "Give --data with inputs on which it varies."
            probes.append(self._variation.verdict(self._link, stuck, fix))
        left_out = [name for name in PROBES if name not in self._suite.probes]
        yield replace(data, coverage=coverage or None, basis={"probes_left_out": left_out})
        yield from (*others, *probes)

    def _prefer_typical_values(self) -> None:
        """Move generated inputs to the graph's ranges, for a classical model or a stuck output."""
        model, rng = self._files[0].proto, np.random.default_rng([self._suite.seed, 1 << 16])
        if self._pair.inputs is not None:
            return
        if not has_structure(model, has_columns=False):
            trial, result = Variation(), self._runners[0].run(self._real, "generated inputs")
            if not isinstance(result, Result):
                return
            trial.observe(self._real, result.leaves)
            if not trial.stuck(model):
                return
        if feeds := with_typical_values(model, self._real.feeds, rng):
            self._real = _batch("data", feeds)
            self._batches = (
                _batch(
                    "data", with_typical_values(model, batch.feeds, rng) or batch.feeds, batch.part
                )
                for batch in self._batches
            )
            self.notes.append("Their values come from the ranges that the graph of A shows.")

    def _check_scaled_up(self) -> Iterator[Check]:
        """Generated floats are small, so they are also tried many times larger."""
        feeds, comparison = self._real.feeds, self._comparison
        floats = {
            n: v for n, v in feeds.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"
        }
        if (
            floats
            and self._pair.inputs is None
            and "far-values" in self._suite.probes
            and comparison.seeks_causes
        ):
            for part, factor in enumerate((_FAR, -_FAR), start=-2):
                scaled = {name: value * value.dtype.type(factor) for name, value in floats.items()}
                yield comparison.check(_batch("far-values", feeds | scaled, part))

    def _check_probes(self) -> tuple[list[Check], Coverage | None]:
        """Run the probes of `check`, on models that take a table and have parts to aim at."""
        comparison, real, a = self._comparison, self._real, self._runners[0]
        found, coverage = list(self._check_scaled_up()), None
        has_rows = self._has_free_rows()
        if a.result_for(real) and has_rows and "single-row" in self._suite.probes and real.rows > 1:
            row = {name: value[:1] for name, value in real.feeds.items()}
            found.append(comparison.check(_batch("single-row", row)))
        inputs = self._shared_inputs()
        has_columns = all(d.dim_value > 0 for v in inputs for d in v.type.tensor_type.shape.dim[1:])
        if a.result_for(real) and any(
            has_structure(file.proto, has_columns) for file in self._files
        ):
            if FeedTable.fits(real.feeds) and (
                has_rows or all(len(v) == 1 for v in real.feeds.values())
            ):
                # A pair of neural networks does not pay for this import.
                from onnx_parity.verify.file_probes import probe_names, probing_of

                probing = probing_of(comparison, a, real)
                found += probing.checks(probe_names(comparison, a))
                coverage = probing.coverage()
            else:
                self.notes.append(
                    "No probe was aimed at the model's parts, since its inputs "
                    "are not a table with a free number of rows."
                )
        by_id: dict[str, list[Check]] = {}
        for check in found:
            by_id.setdefault(check.id, []).append(check)
        return [
            parts[0] if len(parts) == 1 else merged(parts) for parts in by_id.values()
        ], coverage

    def explained(self, checks: list[Check]) -> list[Check]:
        failing = [check for check in checks if check.fails_if(self._suite.strict)]
        if not failing or max(file.size for file in self._files) > _LARGEST_FOR_DIAGNOSIS:
            return checks
        # A pair that agrees does not pay for these imports.
        from onnx_parity.verify.diagnosis.explaining import explain_all
        from onnx_parity.verify.diagnosis.failed_check import FailedCheck

        def failed_check(check: Check) -> FailedCheck | None:
            if check.kind not in ("inputs", "model"):
                return None
            batch = self._comparison.first_differing.get(check.inputs or "", self._real)
            return FailedCheck.of(check, self._comparison, self._real, batch)

        found = {c.id: c for c in explain_all(failing, failed_check, self._suite.explain_seconds)}
        return [found.get(check.id, check) for check in checks]

    def _check_signature(self) -> Iterator[Check]:
        """The shared inputs fit both models, and so cannot show that one takes less."""
        for ours, theirs in self._matching.inputs.items():
            types = self._values[0][ours].type, self._values[1][theirs].type
            sizes = [[max(dim.dim_value, 0) for dim in t.tensor_type.shape.dim] for t in types]
            if (
                sizes[0] != sizes[1]
                or types[0].tensor_type.elem_type != types[1].tensor_type.elem_type
            ):
                message = (
                    f"The input {ours} is {to_text(types[0])} in A, and {to_text(types[1])} in B."
                )
                if self._comparison.tolerance.bitwise:
                    yield self._link.whole("fail", message, "signature", cause="wrong")
                    return
                self.notes.append(message)

    def _shared_inputs(self) -> list[onnx.ValueInfoProto]:
        """Return A's inputs, with any size that only B fixes."""
        shared = []
        for ours, theirs in self._matching.inputs.items():
            value = onnx.ValueInfoProto.FromString(self._values[0][ours].SerializeToString())
            dims = (v.type.tensor_type.shape.dim for v in (value, self._values[1][theirs]))
            for dim, other in zip(*dims, strict=False):
                if dim.dim_value <= 0 < other.dim_value:
                    dim.dim_value = other.dim_value
            shared.append(value)
        return shared

    def _has_free_rows(self) -> bool:
        """Tell whether the first axis of every input is one and the same batch."""
        firsts = [value.type.tensor_type.shape.dim[:1] for value in self._shared_inputs()]
        is_free = all(first and first[0].dim_value <= 0 for first in firsts)
        return bool(firsts) and is_free and len({first[0].dim_param for first in firsts}) == 1

    def _data(self) -> Iterator[Feeds]:
        pair, inputs = self._pair, self._shared_inputs()
        if pair.inputs is not None:
            return given_feeds(pair.inputs, inputs, pair.reading, self.notes)
        feeds = generate(self._files[0].proto, inputs, pair.shapes, self._suite.seed)
        shapes = ", ".join(f"{name} {list(np.shape(value))}" for name, value in feeds.items())
        self.notes.append(
            f"The inputs were generated with seed {self._suite.seed}: {shapes or 'none'}."
        )
        # A few numbers, or one switch, say little in a single draw.
        smallest = min((np.size(value) for value in feeds.values()), default=_ENOUGH_VALUES)
        draws = range(1, min(_MOST_DRAWS, -(-_ENOUGH_VALUES // max(smallest, 1))))
        model, seed = self._files[0].proto, self._suite.seed
        return itertools.chain(
            [feeds], (generate(model, inputs, pair.shapes, seed, n) for n in draws)
        )


def _classifier_outputs(model: onnx.ModelProto) -> tuple[dict[str, str], list[Any] | None]:
    """Recognise labels and their scores, so that a tie between two classes can be told."""
    keys = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    found = (attributes_of(node) for node in all_nodes(model) if "Classifier" in node.op_type)
    classes = next(
        (attributes[key] for attributes in found for key in keys if key in attributes), None
    )
    methods = {
        output.name: method
        for output in model.graph.output
        for word, method in (("label", "predict"), ("probabilit", "predict_proba"))
        if output.name.removeprefix("output_").startswith(word)
    }
    return methods, classes
