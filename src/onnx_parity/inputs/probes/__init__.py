"""Inputs derived from a model and its data, to expose faults that ordinary rows hide.

A module here registers each of its probes with `@probe(NAME)`. pandas and `Table` are
imported where they are used: two ONNX files need neither, and they take longer than a comparison.
"""

import functools
from collections.abc import Callable

from onnx_parity.core.plugins import import_all
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes.context import ProbeContext

Probe = Callable[[ProbeContext], Columns | None]  # None: it does not apply to this model
_REGISTERED: dict[str, Probe] = {}


def probe(name: str) -> Callable[[Probe], Probe]:
    return lambda function: _REGISTERED.setdefault(name, function)


@functools.cache
def all_probes() -> dict[str, Probe]:
    import_all(__name__)
    return _REGISTERED
