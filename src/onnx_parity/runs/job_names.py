"""The modules whose functions run in workers, and which a supervisor must not import.

They load onnx or a training library, which takes seconds. Type checkers and the import rules see
the real modules. At run time `job_names.dump.dump_file` is only a name to hand to `Worker.call`.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

__all__ = [
    "catalogue",
    "compare",
    "dump",
    "inspection",
    "model_files",
    "operators",
    "portable",
    "registering",
    "stages",
    "transforms",
    "trial",
]


class _NotImported:
    def __init__(self, module: str) -> None:
        self._module = f"onnx_parity.{module}"

    def __getattr__(self, function: str) -> Any:
        return SimpleNamespace(__module__=self._module, __name__=function)


if TYPE_CHECKING:
    from onnx_parity.catalogue import build as catalogue
    from onnx_parity.catalogue.operators import build as operators
    from onnx_parity.engines import trial
    from onnx_parity.jobs import compare, dump, inspection, model_files, portable, stages
    from onnx_parity.reporting.mlflow import registering
    from onnx_parity.transforms import transform as transforms
else:
    catalogue = _NotImported("catalogue.build")
    operators = _NotImported("catalogue.operators.build")
    trial = _NotImported("engines.trial")
    registering = _NotImported("reporting.mlflow.registering")
    transforms = _NotImported("transforms.transform")
    dump = _NotImported("jobs.dump")
    inspection = _NotImported("jobs.inspection")
    model_files = _NotImported("jobs.model_files")
    compare = _NotImported("jobs.compare")
    portable = _NotImported("jobs.portable")
    stages = _NotImported("jobs.stages")
