import onnx
import pytest

from onnx_parity.core.plugins import import_all
from onnx_parity.core.suites import names
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.transforms import builtin
from onnx_parity.transforms.changes import signature_changes, structure_changes
from onnx_parity.transforms.transform import Transform


@pytest.fixture
def model():
    made = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        tiny (float[N, 2] X) => (float[N, 2] Y) <float[2] W = {0.1, 0.2}> { Y = Mul(X, W) }
    """)
    made.graph.node[0].doc_string = "scales"
    return made


def through(name, model):
    return onnx.load_from_string(
        Transform.named(name, load_suite("smoke"))
        .apply(model.SerializeToString())
        .files["model.onnx"]
    )


def test_every_name_has_its_code():
    import_all(builtin.__name__)
    assert set(builtin.REGISTERED) == {*names.RESERIALIZERS, *names.REWRITES}


@pytest.mark.parametrize("name", ["protobuf", "textproto", "json"])
def test_these_lose_nothing(name, model):
    assert structure_changes(model, through(name, model)) == (False, [])


def test_onnx_ir_adds_to_the_model_and_loses_nothing(model):
    assert structure_changes(model, through("onnx-ir", model)) == (True, [])


def test_lost_fields_are_named(model):
    assert structure_changes(model, through("onnxtxt", model)) == (True, ["graph.node.doc_string"])


def test_a_changed_value_changes_the_structure_and_loses_nothing(model):
    changed = through("protobuf", model)
    changed.graph.initializer[0].float_data[0] = 0.5
    assert structure_changes(model, changed) == (True, [])


def test_a_changed_type_or_dimension_name_changes_the_signature(model):
    changed = through("protobuf", model)
    assert signature_changes(model, changed) == []
    changed.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    changed.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    assert signature_changes(model, changed) == [
        "The input 'X' was tensor(float)[N, 2] and is now tensor(float)[batch, 2].",
        "The output 'Y' was tensor(float)[N, 2] and is now tensor(double)[N, 2].",
    ]
