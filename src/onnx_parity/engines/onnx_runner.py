"""The `Runner` for an ONNX file on a target."""

import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, output_of
from onnx_parity.core.errors import asking_a_model
from onnx_parity.core.files import Source
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.processes.child import guarded
from onnx_parity.engines.runner import Function, Result, Runner, timed
from onnx_parity.engines.session import Feeds, Session, proto_of
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs

# An engine that shares no code with onnxruntime. Validating it would slow every worker's start.
REFERENCE_ENGINE = TargetSpec.model_construct(engine="reference_with_zipmap")
_LARGE_BYTES = 16 << 20


@dataclass(eq=False)
class OnnxRunner(Runner):
    """Runs an ONNX file, mapping between the comparison's names and the file's own."""

    source: Source
    spec: TargetSpec
    folder: str | None = None  # where a user's engine is looked for
    adapt: Callable[[Feeds], Feeds] = dict  # to the file's own input names and types
    constants: Feeds = field(default_factory=dict)  # further inputs, the same in every call
    renamed: Mapping[str, str] = field(default_factory=dict)  # from the file's own output names
    target: str | None = None  # the name of `spec` in the suite

    @classmethod
    def on_target(cls, suite: Suite, target: str, source: Source, **more: Any) -> "OnnxRunner":
        label = more.pop("label", target)
        return cls(label, source, suite.known_targets[target], suite.folder, target=target, **more)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._load_failure: Failure | None = None
        self._variants: dict[Hashable, Function | None] = {}

    @functools.cached_property
    def model(self) -> onnx.ModelProto:
        return proto_of(self.source)

    @functools.cached_property
    def file(self) -> bytes:
        """The model as one file, with any external data inside."""
        return self.source if isinstance(self.source, bytes) else self.model.SerializeToString()

    @functools.cached_property
    def session(self) -> Session:
        session, self.load_seconds = timed(
            lambda: open_session(self.spec, self.source, self.folder)
        )
        self.device = session.device
        return session

    def load(self, step: str) -> Failure | None:
        if self._load_failure is None:
            try:
                with guarded(step):
                    _ = self.session
            except Exception as error:
                self._load_failure = Failure.of(error)
        return self._load_failure

    def __call__(self, feeds: Feeds, like: Leaves | None = None) -> Leaves:
        return self.as_shared(self.session(self.own_feeds(feeds), like and self.as_own(like)))

    def _compute(self, batch: Batch, like: Leaves | None) -> Result:
        return Result(self(batch.feeds, like), device_nodes=self.session.exchange.device_work)

    def near(self, batch: Batch) -> Function:
        return self

    def own_feeds(self, feeds: Feeds) -> dict[str, Any]:
        return {**self.adapt(feeds), **self.constants}

    def as_shared(self, leaves: Leaves) -> Leaves:
        return _renamed(leaves, self.renamed)

    def as_own(self, leaves: Leaves) -> Leaves:
        return _renamed(leaves, {shared: own for own, shared in self.renamed.items()})

    def on(self, label: str, spec: TargetSpec) -> "OnnxRunner":
        """Return the same file on another target."""
        return replace(self, label=label, spec=spec)

    def with_settings(self, **settings: Any) -> "OnnxRunner":
        return replace(self, spec=self.spec.model_copy(update=settings))

    def variant(
        self, key: Hashable, change: Callable[[onnx.ModelProto], onnx.ModelProto], spec: TargetSpec
    ) -> Function | None:
        """Return a runner for the model after `change`, cached by `key`, or None if that fails.

        Its feeds are not adapted, since the change may alter the input types.
        """
        if key not in self._variants:
            try:
                file = change(self.model).SerializeToString()
                self._variants[key] = runner = replace(self, source=file, spec=spec, adapt=dict)
                _ = runner.session
            except Exception:
                self._variants[key] = None
        return self._variants[key]

    def free_large_variants(self) -> None:
        if len(self.file) > _LARGE_BYTES:
            self._variants.clear()

    def value_at(self, tensor: str, spec: TargetSpec) -> Callable[[Feeds], Array]:
        """Return a function that computes one value inside the graph, on the target `spec`."""
        inputs = real_inputs(self.model)
        if any(value.name == tensor for value in inputs):
            return lambda feeds: self.own_feeds(feeds)[tensor]
        front = subgraphs.exposing(self.model, inputs, [tensor])
        session = functools.cache(
            lambda: open_session(spec, front.SerializeToString(), self.folder)
        )
        names = {value.name for value in front.graph.input}

        def value(feeds: Feeds) -> Array:
            own = {name: fed for name, fed in self.own_feeds(feeds).items() if name in names}
            with asking_a_model():
                return session()(own)[tensor]

        return value


def _renamed(leaves: Leaves, names: Mapping[str, str]) -> Leaves:
    if not names:
        return leaves
    return {
        names.get(output := output_of(leaf), output) + leaf.removeprefix(output): value
        for leaf, value in leaves.items()
    }
