"""Opens a model on a target: here or, if that has `requirements`, in a worker with those."""

import collections
import itertools
from dataclasses import replace

from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.declared_support import declared_unsupported
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, load_here, proto_of

_MAX_SESSIONS = 4
_MODULES = {"onnxruntime": ["onnxruntime"], "reference": ["onnx.reference"]}
_numbers = itertools.count()
_workers: dict[tuple[str, ...], Worker] = {}  # they end with this process
_sessions: collections.OrderedDict[int, Session] = collections.OrderedDict()  # in such a worker


def open_session(spec: TargetSpec, source: Source, folder: str | None = None) -> Session:
    declares = spec.lacks or spec.lacks_types or spec.supports != ["*"]
    if declares and (lack := declared_unsupported(spec, proto_of(source, with_data=False))):
        raise UnsupportedError(lack)
    return (
        _load_in_worker(source, spec, folder)
        if spec.requirements
        else load_here(spec, source, folder)
    )


def _worker(spec: TargetSpec) -> Worker:
    # Slow to import, and few targets have releases of their own.
    from onnx_parity.engines.environments.install import make, settings_for, verify_in_worker

    key = tuple(spec.requirements)
    if key not in _workers:
        folder = make(spec.requirements, spec.prereleases, ["onnx"])
        worker = native_worker(settings_for(folder))
        try:
            verify_in_worker(worker, folder, key, ["onnx", *_MODULES.get(spec.engine, [])])
        except Exception:
            worker.__exit__()
            raise
        _workers[key] = worker
    return _workers[key]


def _load_in_worker(source: Source, spec: TargetSpec, folder: str | None) -> Session:
    worker, number = _worker(spec), next(_numbers)
    opening = (number, source, spec, folder)

    def run(feeds: Feeds) -> dict[str, object]:
        outputs = worker.call(run_in_worker, number, feeds)
        if outputs is None:  # that process has since crashed, or evicted the session
            worker.call(open_in_worker, *opening)
            outputs = worker.call(run_in_worker, number, feeds)
        return outputs or {}

    facts = worker.call(open_in_worker, *opening)
    return replace(facts, run=run)


def open_in_worker(number: int, source: Source, spec: TargetSpec, folder: str | None) -> Session:
    _sessions[number] = load_here(spec, source, folder)
    if len(_sessions) > _MAX_SESSIONS:
        _sessions.popitem(last=False)
    return replace(_sessions[number], run=dict)  # `run` cannot be pickled, so replace it


def run_in_worker(number: int, feeds: Feeds) -> dict[str, object] | None:
    return dict(_sessions[number].run(feeds)) if number in _sessions else None
