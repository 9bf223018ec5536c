"""The modules whose functions run in workers, and which a supervisor must not import.

They load onnx or a training library, which takes seconds. Type checkers and the import rules see
the real modules. At run time `job_names.dump.dump_file` is only a name to hand to `Worker.call`.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

_OUTSIDE_JOBS = {
    "catalogue": "catalogue.build",
    "operators": "catalogue.operators.build",
    "registering": "reporting.mlflow.registering",
    "transforms": "transforms.transform",
    "trial": "engines.trial",
}


class _NotImported:
    def __init__(self, module: str) -> None:
        self._module = f"onnx_parity.{module}"

    def __getattr__(self, function: str) -> Any:
        return SimpleNamespace(__module__=self._module, __name__=function)


if TYPE_CHECKING:
    from onnx_parity.catalogue import build as catalogue
    from onnx_parity.catalogue.operators import build as operators
    from onnx_parity.engines import trial
    from onnx_parity.jobs import (
        compare,
        dump,
        inspection,
        model_files,
        portable,
        stages,
        suite_models,
        upgrade,
    )
    from onnx_parity.reporting.mlflow import registering
    from onnx_parity.transforms import transform as transforms
else:

    def __getattr__(name: str) -> _NotImported:
        if name.startswith("_"):
            raise AttributeError(name)
        return _NotImported(_OUTSIDE_JOBS.get(name, f"jobs.{name}"))
