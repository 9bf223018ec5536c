"""Two sides that disagree, in the one form that every stage and command can give."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from onnx_parity.comparison.diff import Diff, compare
from onnx_parity.comparison.leaves import Leaves, output_of
from onnx_parity.comparison.tolerance import Yardstick
from onnx_parity.explanation.findings import Witness
from onnx_parity.results.check import Check
from onnx_parity.suites.schema import Suite
from onnx_parity.suites.tools import TargetSpec
from onnx_parity.targets.session import Feeds, Session, open_session

WITNESS = "reference"
_WITH_ZIPMAP = TargetSpec(engine="onnx_parity.targets.reference:load_with_zipmap")


@dataclass(frozen=True)
class Side:
    """A file on a target. Feeds and outputs have the names that the dispute uses."""

    label: str
    file: bytes
    spec: TargetSpec
    folder: str
    adapt: Callable[[Feeds], Feeds] = dict  # to the file's own inputs
    renamed: Mapping[str, str] = field(default_factory=dict)  # from its own outputs

    @functools.cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.file)

    @functools.cached_property
    def _session(self) -> Session:
        return open_session(self.spec, self.file, self.folder)

    def run(self, feeds: Feeds, like: Leaves | None = None) -> Leaves:
        leaves = self._session(self.adapt(feeds), like and self.as_own(like))
        return self.as_shared(leaves)

    def as_shared(self, leaves: Leaves) -> Leaves:
        return _renamed(leaves, self.renamed)

    def as_own(self, leaves: Leaves) -> Leaves:
        return _renamed(leaves, {theirs: own for own, theirs in self.renamed.items()})

    def on(self, label: str, spec: TargetSpec) -> "Side":
        return replace(self, label=label, spec=spec)

    def with_settings(self, **settings: Any) -> "Side":
        return replace(self, spec=self.spec.model_copy(update=settings))

    def on_witness(self) -> "Side":
        """The same file on an engine that shares no code with onnxruntime."""
        return self.on(WITNESS, _WITH_ZIPMAP)


def _renamed(leaves: Leaves, names: Mapping[str, str]) -> Leaves:
    return {
        names.get(output := output_of(leaf), output) + leaf.removeprefix(output): value
        for leaf, value in leaves.items()
    }


@dataclass(frozen=True)
class Dispute:
    check: Check
    suite: Suite
    accused: Side
    other: Side | None  # what gave the expected outputs, unless an oracle did
    source: str  # its name, for people
    feeds: Feeds
    expected: Leaves
    yardstick: Yardstick
    expect: Witness | None = None  # the expected outputs for other inputs, where they can be had
    real: Feeds = field(default_factory=dict)
    columns: Mapping[str, list[str]] = field(default_factory=dict)
    oracle: Leaves | None = None  # its answers to `feeds`, where there is one beside `other`
    same_cause: Callable[[Feeds], bool] = lambda feeds: True
    find_step: Callable[[Feeds], str | None] | None = None

    def diff(self, side: Side | None = None) -> Diff:
        return self.between(self.expected, (side or self.accused).run(self.feeds, self.expected))

    def between(self, expected: Leaves, actual: Leaves) -> Diff:
        """An output that nothing is expected of was reported by a check of its own."""
        outputs = set(map(output_of, expected))
        asked = {name: leaf for name, leaf in actual.items() if output_of(name) in outputs}
        return compare(expected, asked, self.yardstick)

    def with_feeds(self, feeds: Feeds) -> "Dispute":
        assert self.expect is not None
        return replace(self, feeds=feeds, expected=self.expect(feeds), oracle=None)
