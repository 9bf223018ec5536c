"""The worker's side of `compare`: one pair of models, each on its target."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves, output_of
from onnx_parity.comparison.tolerance import BITWISE, Yardstick
from onnx_parity.errors import UsageError, describe
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.graphs import all_nodes, attributes_of, real_inputs, spelled
from onnx_parity.isolation.child import guarded
from onnx_parity.isolation.commands import output_of_tool
from onnx_parity.pairs.evidence import Evidence
from onnx_parity.pairs.generating import generate
from onnx_parity.pairs.given import Feeds, as_input, given_feeds
from onnx_parity.pairs.graph_probes import graph_probes
from onnx_parity.pairs.matching import match
from onnx_parity.pairs.request import Pair
from onnx_parity.readers.onnx_files import open_onnx
from onnx_parity.results.check import Check
from onnx_parity.stages.attempts import on_device, unplaced
from onnx_parity.stages.conclusion import conclude, pooled, yardstick_for
from onnx_parity.stages.merging import merged
from onnx_parity.stages.validity import objection_to
from onnx_parity.storage.bundle import Batch
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Session, UnsupportedError, open_session

_LARGEST_FOR_EVIDENCE = 32 << 20  # bytes: evidence loads dozens of variants of the model
_ENOUGH_VALUES, _MOST_DRAWS = 32, 16
_FAR = 30  # times the generated floats: past the bounds of the usual activations


def compare_pair(suite: Suite, pair: Pair) -> tuple[list[Check], list[str]]:
    """Return the checks, and notes on how the models were matched and fed."""
    comparison = _Comparison(suite, pair)
    checks = list(comparison.checks())
    if failing := [c for c in checks if c.fails_if(suite.strict)]:
        from onnx_parity.pairs.disputes import explain_pair  # a pair that agrees does not load it

        explained = {check.id: check for check in explain_pair(comparison.evidence, failing)}
        checks = [explained.get(check.id, check) for check in checks]
    return checks, comparison.notes


class _Comparison:
    def __init__(self, suite: Suite, pair: Pair) -> None:
        self._suite, self._pair, self._link = suite, pair, pair.link
        self._files = open_onnx(pair.sources[0]), open_onnx(pair.sources[1])
        self._matching = match(*self._files)
        self._values = [{v.name: v for v in real_inputs(file.proto)} for file in self._files]
        self._sessions: list[Session] = []
        self._real: Batch | None = None
        self._yardstick: Yardstick | None = None
        self._methods, self._classes = _classifier_outputs(self._files[0].proto)
        self._sides = ("A", "B") if pair.link.stage == "reserialize" else pair.targets
        self._is_small = self._files[0].size <= _LARGEST_FOR_EVIDENCE
        self._differing: dict[str, Feeds] = {}
        self.notes = self._matching.notes

    @property
    def evidence(self) -> Evidence:
        adapt = functools.partial(self._adapted, 0), functools.partial(self._adapted, 1)
        feeds = {"data": self._real.feeds if self._real else next(self._data()), **self._differing}
        real = self._real.feeds if self._real else feeds["data"]
        sides = (self._files, self._sides, adapt, self._matching.outputs)
        return Evidence(
            self._suite, self._pair, *sides, feeds, real, self._yardstick or Yardstick()
        )

    def checks(self) -> Iterator[Check]:
        link, batches = self._link, self._data()
        first = next(batches)
        for side, file, target in zip("AB", self._files, self._pair.targets, strict=True):
            spec = self._suite.known_targets[target]
            try:
                if objection := objection_to(file.source, f"file {side}"):
                    yield link.whole(
                        "fail", f"{side} is invalid: {objection}", f"file-{side}", cause="wrong"
                    )
                with guarded(f"load {side}"):
                    self._sessions.append(open_session(spec, file.source, self._suite.folder))
            except UnsupportedError as reason:
                yield link.whole(
                    "skipped" if link.stage == "runtime" else "error",
                    f"{target} cannot run {side}: {reason}.",
                )
                return
            except Exception as error:
                yield link.whole("error", f"Could not load {side} on {target}: {describe(error)}")
                return
            if skipped := unplaced(link, target, spec, self._sessions[-1]):
                yield skipped
                return
        parts = itertools.chain([first], batches)
        yield merged([self._check("data", feeds, number) for number, feeds in enumerate(parts)])
        yield from self._check_signature()
        floats = {
            n: v for n, v in first.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"
        }
        if (
            floats
            and self._pair.inputs is None
            and "far-values" in self._suite.probes
            and self._is_small
        ):
            signs = (_FAR, -_FAR)
            far = (first | {n: v * v.dtype.type(by) for n, v in floats.items()} for by in signs)
            yield merged([self._check("far-values", feeds, n) for n, feeds in enumerate(far)])
        if self._has_free_rows() and self._yardstick is not None:
            if "single-row" in self._suite.probes and self._rows(first) > 1:
                yield self._check("single-row", {name: value[:1] for name, value in first.items()})
            sides = [
                (file.proto, functools.partial(self._adapted, n))
                for n, file in enumerate(self._files)
            ]
            with guarded("probes"):
                probes = list(graph_probes(list(sides), first, self._suite))
            yield from (self._check(name, feeds) for name, feeds in probes)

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
                    f"The input {ours} is {spelled(types[0])} in A, and {spelled(types[1])} in B."
                )
                if self._yardstick is BITWISE:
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

    def _adapted(self, side: int, feeds: Any) -> Feeds:
        names = self._matching.inputs if side else {name: name for name in feeds}
        own = {
            names[name]: as_input(value, self._values[side][names[name]])
            for name, value in feeds.items()
        }
        return own | self._matching.constants[side]

    def _run(self, side: int, feeds: Any, like: Leaves | None = None) -> Leaves:
        """Return one side's outputs, under A's names."""
        like = like and {self._matching.outputs.get(n, n): value for n, value in like.items()}
        leaves = self._sessions[side](self._adapted(side, feeds), like)
        names = {theirs: ours for ours, theirs in self._matching.outputs.items()} if side else {}
        return {
            names.get(output := output_of(leaf), output) + leaf.removeprefix(output): value
            for leaf, value in leaves.items()
        }

    @staticmethod
    def _rows(feeds: Feeds) -> int:
        return next((len(value) for value in feeds.values() if np.ndim(value)), 1)

    def _check(self, name: str, feeds: Feeds, part: int = 0) -> Check:
        link = self._link
        outputs: list[Leaves] = []
        for side, label in enumerate("AB"):
            try:
                with guarded(f"{name} {part} {label}"):
                    outputs.append(self._run(side, feeds, *outputs))
            except UsageError:
                raise
            except Exception as error:
                if isinstance(error, UnsupportedError) and link.stage == "runtime":
                    return link.check(name, "skipped", f"{self._sides[side]} declines: {error}.")
                if side == 0 and name != "data":
                    return link.check(name, "skipped", f"A refuses this probe: {describe(error)}")
                hint = " If the generated inputs do not suit it, give --data or --shape." * (
                    self._pair.inputs is None
                )
                self._differing.setdefault(name, feeds)
                message = f"Could not run {label}: {describe(error)}{hint}"
                return link.check(name, "error", message, log=output_of_tool(error))
        batch = Batch(name, self._rows(feeds), feeds, {})
        self._real = self._real or batch
        self._yardstick = self._yardstick or self._measure(batch, outputs[0])
        diff = compare(outputs[0], outputs[1], self._yardstick)
        may_explain = self._yardstick is not BITWISE and self._is_small
        device = min((self._sessions[1], self._sessions[0]), key=lambda side: side.placed != 0)
        placed = device.placed
        check = conclude(
            link, batch, diff, self._sides, self._witnesses if may_explain else None, part=part
        )
        if check.status != "pass":
            self._differing.setdefault(name, feeds)
        return on_device(check, device.device, placed)

    def _measure(self, batch: Batch, expected: Leaves) -> Yardstick:
        yardstick = yardstick_for(self._suite, self._link, batch, expected, self._methods)
        if all(yardstick.tolerance_for(output_of(name)).exact for name in expected):
            return BITWISE
        coarsest = self._suite.known_targets[self._pair.targets[0]].scaled_tolerance
        least = max(yardstick.least_relative_bound, coarsest)
        return replace(pooled(yardstick, expected, self._methods), least_relative_bound=least)

    @functools.cached_property
    def _rounding(self) -> Rounding:
        plain = functools.partial(self._run, 0)
        return Rounding(
            self._files[0].whole(), self._suite.baseline, plain, self._matching.constants[0]
        )

    def _witnesses(self) -> Witnesses:
        assert self._real is not None
        sides = functools.partial(self._run, 0), functools.partial(self._run, 1)
        return Witnesses(*sides, self._rounding, self._real.feeds, self._methods, self._classes)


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
