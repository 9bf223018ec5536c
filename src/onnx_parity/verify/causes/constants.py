"""Asks users' code just beside its own constants, to tell a wrong comparison from rounding."""

from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, flatten
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes.code_values import code_values
from onnx_parity.inputs.probes.context import ProbeContext

_STEP = 1e-12  # it outlasts some arithmetic in float64, and a model's trees do not notice it
_GROUPS = 32  # more columns than this move several at a time


def beside_constants(
    runner: SourceRunner, context: ProbeContext, batch: Batch
) -> Iterator[tuple[Leaves, Leaves]]:
    """Yield for each column the answers with its constants, or its dates, a step down and up."""
    kinds = {"code-constants": "fiu", "dates": "mM"}.get(batch.name)
    if kinds is None or (columns := batch.columns) is None:
        return
    constants, indices = code_values(context).every_number(), context.indices(kinds)

    def answer(group: list[int], way: int) -> Leaves:
        moved: Columns = list(columns)
        for index in group:
            moved[index] = _moved(columns[index], constants, way)
        try:
            with asking_a_model():
                return flatten(runner.outputs(runner.ask(runner.feeder.table.build(moved))))
        except RowsRefusedError:
            return {}

    for start in range(min(len(indices), _GROUPS)):
        yield answer(indices[start::_GROUPS], -1), answer(indices[start::_GROUPS], 1)


def _moved(column: Array, constants: list[float], way: int) -> Array:
    if column.dtype.kind in "mM":
        return np.asarray(column + np.timedelta64(way, "us"))
    values = column if column.dtype.kind == "f" else column.astype(float)
    with np.errstate(all="ignore"):
        is_constant = np.isin(values, np.array(constants, values.dtype))
        step = np.fmax(2 * np.spacing(np.abs(values)), _STEP * np.fmax(np.abs(values), 1))
        return np.where(is_constant, values + way * step, values)
