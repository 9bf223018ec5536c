"""Any Python class or module with ONNX's standard backend interface."""

import contextlib
import unittest
from collections.abc import Iterator

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.files import Source
from onnx_parity.core.plugins import resolve
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import real_inputs


@contextlib.contextmanager
def _detecting_unsupported() -> Iterator[None]:
    """Raise `UnsupportedError` on a skip. ONNX's BackendIsNotSupposedToImplementIt is one."""
    try:
        yield
    except (unittest.SkipTest, NotImplementedError) as error:
        raise UnsupportedError(describe(error)) from error


def load(source: Source, spec: TargetSpec) -> Session:
    backend, model = resolve(str(spec.backend)), proto_of(source)
    inputs = [value.name for value in real_inputs(model)]
    names = [value.name for value in model.graph.output]
    with _detecting_unsupported():
        if hasattr(backend, "is_compatible") and not backend.is_compatible(model, "CPU"):
            raise UnsupportedError("its `is_compatible` says no")
        prepared = backend.prepare(model, "CPU")

    def run(feeds: Feeds) -> dict[str, object]:
        with _detecting_unsupported():
            outputs = prepared.run([feeds[name] for name in inputs])
        if not isinstance(outputs, list | tuple) or len(outputs) != len(names):
            raise ParityError(f"its `run` must return a list or tuple of {len(names)} outputs")
        return dict(zip(names, outputs, strict=True))

    return Session(run)
