"""Loads a model on a target, whatever its engine. A new engine is one `load` function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onnx_parity.comparison.leaves import Leaves, flatten
from onnx_parity.errors import ParityError
from onnx_parity.plugins import resolve
from onnx_parity.suites.names import ENGINES
from onnx_parity.suites.schema import TargetSpec

Feeds = Mapping[str, Any]
Source = bytes | Path  # a path, when tensors are in files beside the model
Run = Callable[[Feeds], Mapping[str, object]]


class UnsupportedError(ParityError):
    """The engine says that it lacks an operator. Nothing else may become a skip."""


class UnavailableError(ParityError):
    """The target cannot start on this machine, whatever the model."""


@dataclass(frozen=True)
class Session:
    """What an engine's `load(source, spec)` returns."""

    run: Run
    device: str = "cpu"
    device_nodes: int | None = None  # on a device: how many nodes are shown to be placed on it
    takes_one_row: bool = False  # the first axis of its inputs is fixed at one

    def __call__(self, feeds: Feeds) -> Leaves:
        rows: Iterable[Sequence[Any]]
        if any(isinstance(value, list) for value in feeds.values()):  # maps come one at a time
            rows = zip(*feeds.values(), strict=True)
        elif self.takes_one_row and all(len(value) > 1 for value in feeds.values()):
            rows = zip(*(np.copy(value)[:, None] for value in feeds.values()), strict=True)
        else:
            # Copies, so that an engine which writes to its inputs cannot affect the next one.
            return flatten(self.run({name: np.copy(value) for name, value in feeds.items()}))
        answers = [flatten(self.run(dict(zip(feeds, row, strict=True)))) for row in rows]
        return {
            name: first
            if name.endswith("{keys}")
            else np.concatenate([np.atleast_1d(answer[name]) for answer in answers])
            for name, first in answers[0].items()
        }


def open_session(spec: TargetSpec, source: Source, folder: str | None = None) -> Session:
    session: Session = resolve(ENGINES.get(spec.engine, spec.engine), folder)(source, spec)
    return session
