import contextlib
import shutil
import uuid

import pytest
from registry import write_rows
from support import Outcome

from onnx_parity.cli import check, main
from onnx_parity.core.plugins import resolve
from onnx_parity.engines.processes import pool


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    import mlflow

    path = tmp_path_factory.mktemp("empty") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture(scope="module")
def mlflow_database(empty_database, tmp_path_factory):
    """Tests register equal files, and each lookup goes through all of those in its registry."""
    return shutil.copyfile(empty_database, tmp_path_factory.mktemp("mlflow") / "mlflow.db")


@pytest.fixture
def client(mlflow_database, monkeypatch, tmp_path):
    """Return a client of a real registry, whose artifacts are files."""
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{mlflow_database}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)
    mlflow.set_tracking_uri(uri)
    write_rows()
    return mlflow.MlflowClient()


@pytest.fixture
def name():
    return f"m{uuid.uuid4().hex[:8]}"


class InThisProcess:
    def call(self, function, *arguments, **_):
        return resolve(f"{function.__module__}:{function.__name__}")(*arguments)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run a command without a worker process, whose imports would take most of the time."""
    monkeypatch.setattr(check, "started_for", lambda *_: contextlib.nullcontext(InThisProcess()))
    monkeypatch.setattr(pool, "start_ahead", lambda job: None)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    monkeypatch.setenv("ONNX_PARITY_DEBUG", "1")

    def run(*words):
        capsys.readouterr()
        logged = ["--trust", "--log"] if words[0] in ("check", "export") else []
        return Outcome(main.main([*map(str, words), *logged]), *capsys.readouterr())

    return run
