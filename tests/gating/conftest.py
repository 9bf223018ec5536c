import shutil
import uuid

import pytest
from registry import write_rows
from support import Outcome

from onnx_parity.cli import main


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


@pytest.fixture
def command(no_worker, monkeypatch, capsys):
    """Run a command in this process."""
    monkeypatch.setenv("ONNX_PARITY_DEBUG", "1")

    def run(*words):
        capsys.readouterr()
        logged = ["--trust", "--log"] if words[0] in ("check", "export") else []
        return Outcome(main.main([*map(str, words), *logged]), *capsys.readouterr())

    return run
