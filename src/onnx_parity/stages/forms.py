"""Adds to a bundle what each of the suite's reserializers makes of its model."""

from dataclasses import replace

from onnx_parity.errors import describe
from onnx_parity.isolation.child import guarded
from onnx_parity.reserializers.builtin import NothingToDoError
from onnx_parity.reserializers.running import reserialize
from onnx_parity.storage.bundle import Bundle, Form
from onnx_parity.suites.schema import Suite


def with_forms(bundle: Bundle, suite: Suite) -> Bundle:
    names = suite.reserializers if bundle.batches else []
    return replace(bundle, forms={name: _form(name, bundle.model, suite) for name in names})


def _form(name: str, model: bytes, suite: Suite) -> Form:
    try:
        with guarded(f"reserialize {name}"):
            return Form(reserialize(name, model, suite.folder))
    except NothingToDoError as reason:
        return Form(skipped=str(reason))
    except Exception as error:
        return Form(error=describe(error))
