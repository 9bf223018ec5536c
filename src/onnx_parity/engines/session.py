"""Loads a model on a target, whatever its engine. A new engine is one `load` function."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Leaves, flatten
from onnx_parity.core.errors import ParityError
from onnx_parity.core.files import Source
from onnx_parity.core.plugins import is_reference, resolve
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.placement import Placement

Feeds = Mapping[str, Any]
Run = Callable[[Feeds], Mapping[str, object]]


class UnsupportedError(ParityError):
    """The engine says that it lacks an operator or a type. Nothing else may become a skip."""

    failure_type = "unsupported"


class UnavailableError(ParityError):
    """The target cannot start on this machine, whatever the model."""

    failure_type = "unavailable"


@dataclass
class Exchange:
    """Extra data passed to and from one call of an engine that is an external program."""

    like: Leaves | None = None  # in: the outputs that are expected, for their types and shapes
    device_work: int | None = None  # out: how much of that call is shown to have run on the device


@dataclass(frozen=True)
class Session:
    """What an engine's `load(source, spec)` returns."""

    run: Run
    device: str = "cpu"
    placement: Placement | None = None  # with an execution provider, if the session can tell
    takes_one_row: bool = False  # the first axis of its inputs is fixed at one
    exchange: Exchange = field(default_factory=Exchange)

    def __call__(self, feeds: Feeds, like: Leaves | None = None) -> Leaves:
        """Run the model and flatten its outputs. `like` is kept until another is given."""
        self.exchange.like = self.exchange.like if like is None else like
        self.exchange.device_work = None
        rows: Iterable[Sequence[Any]]
        if any(map(_is_maps, feeds.values())):  # maps come one at a time
            rows = zip(*feeds.values(), strict=True)
        elif self.takes_one_row and all(len(value) > 1 for value in feeds.values()):
            rows = zip(*(np.copy(value)[:, None] for value in feeds.values()), strict=True)
        else:
            # Copies, so that an engine which writes to its inputs cannot affect the next one.
            return flatten(self.run({name: _copied(value) for name, value in feeds.items()}))
        answers = [flatten(self.run(dict(zip(feeds, row, strict=True)))) for row in rows]
        return {
            name: first
            if name.endswith("{keys}")
            else np.concatenate([np.atleast_1d(answer[name]) for answer in answers])
            for name, first in answers[0].items()
        }


def _is_maps(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value[:1])


def _copied(value: Any) -> Any:
    return copy.deepcopy(value) if value is None or isinstance(value, list) else np.copy(value)


def proto_of(source: Source, *, with_data: bool = True) -> onnx.ModelProto:
    if isinstance(source, bytes):
        return onnx.load_from_string(source)
    return onnx.load(source, "protobuf", load_external_data=with_data)


def load_here(spec: TargetSpec, source: Source, folder: str | None) -> Session:
    """Load a model in this process, whatever releases the target asks for."""
    if spec.backend:
        resolve(spec.backend, folder)  # the module may lie beside the suite file
    builtin = f"onnx_parity.engines.targets.{spec.engine}:load"
    load = resolve(spec.engine if is_reference(spec.engine) else builtin, folder)
    session: Session = load(source, spec)
    return session
