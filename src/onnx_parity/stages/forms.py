"""What the suite's reserializers make of models."""

from collections.abc import Mapping
from dataclasses import replace

from onnx_parity.errors import describe
from onnx_parity.isolation.child import guarded
from onnx_parity.isolation.commands import output_of_tool
from onnx_parity.reserializers.builtin import NothingToDoError
from onnx_parity.reserializers.folders import reserialize_all
from onnx_parity.reserializers.running import reserialize
from onnx_parity.storage.bundle import Bundle, Form
from onnx_parity.suites.schema import Suite


def with_forms(bundle: Bundle, suite: Suite) -> Bundle:
    """Add the forms that are made file by file."""
    names = suite.reserializers_per("file") if bundle.batches else []
    return replace(bundle, forms={name: _form(name, bundle.model, suite) for name in names})


def _form(name: str, model: bytes, suite: Suite) -> Form:
    try:
        with guarded(f"reserialize {name}"):
            return Form(reserialize(name, model, suite))
    except NothingToDoError as reason:
        return Form(skipped=str(reason))
    except Exception as error:
        return _failed(error)


def folder_forms(suite: Suite, name: str, models: Mapping[str, bytes]) -> dict[str, Form]:
    """The job that calls a reserializer once, for the models of all cases."""
    outcomes = reserialize_all(suite.reserializer(name), models)
    return {case: Form(o) if isinstance(o, dict) else _failed(o) for case, o in outcomes.items()}


def _failed(error: Exception) -> Form:
    return Form(error=describe(error), log=output_of_tool(error))
