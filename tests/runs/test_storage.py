import gzip
import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_steps

from onnx_parity.core import protos
from onnx_parity.core.errors import CorruptObjectError, StoreError, UsageError
from onnx_parity.core.settings import store_location
from onnx_parity.core.storage.backends import open_backend
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.runs import job_names
from onnx_parity.runs.store.objects import Store, digest


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.e2e)])
def backend(request):
    if request.param == "s3":
        request.getfixturevalue("s3")
    return open_backend(store_location())


def test_a_bundle_is_uploaded_once(backend, monkeypatch):
    store = Store()
    bundle = store.put_bundle(b"model")
    monkeypatch.setattr(type(backend), "write", lambda *_: pytest.fail("uploaded again"))
    assert store.put_bundle(b"model") == bundle
    assert store.get_bundle(bundle) == b"model"


def test_damage_is_detected(backend):
    store = Store()
    bundle = store.put_bundle(b"model")
    store.put_record("r", "report", {"verdict": "fail"})
    key = "runs/r/report.json.gz"
    sealed = backend.read(key)
    assert json.loads(gzip.decompress(sealed))["body"] == {"verdict": "fail"}
    backend.write(f"bundles/{bundle}.zip", b"mode1")
    with pytest.raises(CorruptObjectError):
        store.get_bundle(bundle)
    for damaged in (
        gzip.compress(gzip.decompress(sealed).replace(b"fail", b"pass")),
        sealed[:-9],
        b"",
    ):
        backend.write(key, damaged)
        with pytest.raises(CorruptObjectError):
            store.get_record("r", "report")


def test_the_newest_finished_run_is_found(backend):
    for run, record in (("1", "report"), ("2", "report"), ("3", "plan")):
        Store().put_record(run, record, {})
    assert Store().find_run(None) == "2"


def test_a_newer_format_is_refused(backend):
    Store().put_record("r", "plan", {})
    text = gzip.decompress(backend.read("runs/r/plan.json.gz"))
    backend.write("runs/r/plan.json.gz", gzip.compress(text.replace(b'"format":1', b'"format":99')))
    with pytest.raises(UsageError, match="Upgrade onnx-parity"):
        Store().get_record("r", "plan")


def test_a_failed_write_leaves_the_old_object(monkeypatch, home):
    Store().put_record("r", "plan", "old")

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(StoreError, match="No space left"):
        Store().put_record("r", "plan", "new")
    assert Store().get_record("r", "plan") == "old"
    assert len(list((home / "store/runs/r").iterdir())) == 1


def test_s3_mistakes_name_their_fix(s3, monkeypatch):
    with pytest.raises(UsageError, match="no such bucket"):
        Store("s3://absent-bucket/x").get_record("r", "plan")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(UsageError, match="Set AWS_ACCESS_KEY_ID"):
        Store().put_bundle(b"model")


def test_an_s3_server_that_is_down_gives_a_clear_error():
    with pytest.raises(StoreError, match="Check that the server is up"):
        Store("s3://parity/x").put_bundle(b"model")


@given(st.lists(st.dictionaries(st.text(), st.floats(width=32, allow_nan=False)), min_size=1))
def test_maps_survive_their_files(rows):
    assert protos.decode(*protos.encode("y", rows, onnx.TypeProto())) == rows


def test_rebuilding_in_another_process_gives_the_same_hash():
    suite, hashes = load_suite("smoke"), []
    cases = ["sklearn/ColumnTransformer/smoke-frame", "sklearn/KNeighborsClassifier/smoke-wine"]
    cases += ["kernels/rbf/self-f32"]
    for order in (cases, cases[::-1]):
        with native_worker() as worker:
            built = {c: worker.call(job_names.catalogue.build_case, suite, c) for c in order}
        assert not any(check.fails for _, checks in built.values() for check in checks)
        hashes.append({case: digest(bundle) for case, (bundle, _) in built.items()})
    assert hashes[0] == hashes[1]


def test_other_onnx_tools_can_run_a_bundle(workers, tmp_path):
    import onnxruntime

    report = run_steps("smoke", "LogisticRegression/smoke-iris")
    zipfile.ZipFile(io.BytesIO(Store().get_bundle(report.cases[0].bundle))).extractall(tmp_path)

    def load(name):
        return onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "test_data_set_0" / name))

    outputs = onnxruntime.InferenceSession("model.onnx").run(None, {"X": load("input_0.pb")})
    for index, output in enumerate(outputs):
        np.testing.assert_allclose(output, load(f"output_{index}.pb"), atol=1e-6, strict=True)
