import contextlib
import ctypes.util
import http.server
import importlib.util
import json
import os
import re
import shutil
import sys
import threading
import uuid

import pytest
from hypothesis import settings
from outage import DOWN

from onnx_parity.core.plugins import resolve
from onnx_parity.core.settings import apply_quiet_defaults, collect_garbage_seldom

# Nothing of the developer's own set-up may be reached, and nothing may phone home.
for name in list(os.environ):
    if name.startswith(("AWS_", "MLFLOW_", "PREFECT_", "ONNX_PARITY_", "ORT_WEBGPU_")):
        del os.environ[name]
apply_quiet_defaults()
collect_garbage_seldom()
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy-key",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_ENDPOINT_URL=f"http://{DOWN}",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
# More tests run at once than there are cores, so a thread that waits must not spin.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_THREAD_TIMEOUT="4")

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A run adds its suite's folder, whose subfolders a later test could import as packages.
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("ONNX_PARITY_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # `mlflow.set_tracking_uri` sets it


@pytest.fixture(scope="session")
def needs():
    """Find an outside program. Without it a test skips, or in CI fails."""

    def find(program, look=shutil.which):
        if found := look(program):
            return found
        reason = f"{program} is not installed; .ci/run shows how to install it"
        return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)

    return find


@pytest.fixture(scope="session")
def software_gpu(needs):
    """Return the settings with which WebGPU runs on a software driver."""
    import services

    needs("onnxruntime_ep_webgpu", importlib.util.find_spec)
    needs("vulkan", ctypes.util.find_library)
    return needs("lavapipe", lambda _: services.software_gpu())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what needs an outside program, and start the long files first."""
    for item in items:
        if "needs" in item.fixturenames:
            item.add_marker("e2e")
    long = "fleet supported nightly team_pools run verdicts check docs repairs export api releases"
    long += " outside_tools registry verdict_tags sequences privacy mlflow_2 reports page packaging"
    place = {f"test_{name}.py": number for number, name in enumerate(long.split())}
    items.sort(key=lambda item: place.get(item.path.name, len(place)))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, needs):
    import services

    needs("weed")
    with services.seaweedfs(
        tmp_path_factory.mktemp("s3"), "parity", "test-key", "test-secret"
    ) as s3:
        yield s3


@pytest.fixture
def s3(s3_server, monkeypatch):
    """Put the store on a real S3 server, and return its location."""
    location = f"s3://parity/{uuid.uuid4().hex}"
    for name, value in {**s3_server.client_settings, "ONNX_PARITY_STORE": location}.items():
        monkeypatch.setenv(name, value)
    return location


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    import services

    with services.prefect_server(tmp_path_factory.mktemp("prefect"), api_only=True) as server:
        yield server


@pytest.fixture(scope="session")
def mlflow_database(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow") / "mlflow.db"


@pytest.fixture
def servers(prefect_server, mlflow_database, monkeypatch, tmp_path):
    """Spare a run the start of a temporary server and of a new MLflow database."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_server.client_settings["PREFECT_API_URL"])
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{mlflow_database}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)


@pytest.fixture(scope="session")
def webhook_server():
    """Return the address of a loopback webhook, and the texts that it has received."""
    texts = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", texts
        server.shutdown()


@pytest.fixture
def webhook(webhook_server, monkeypatch):
    address, texts = webhook_server
    monkeypatch.setenv("ONNX_PARITY_WEBHOOK", address)
    texts.clear()
    return texts


@pytest.fixture(scope="module")
def workers():
    """Keep the pool's workers between a file's tests, so that skl2onnx is imported once."""
    from onnx_parity.engines.processes.pool import POOL

    with POOL:
        yield


class InThisProcess:
    phase = str

    def call(self, function, *arguments, **_):
        return resolve(f"{function.__module__}:{function.__name__}")(*arguments)


@pytest.fixture
def no_worker(monkeypatch):
    """Let `main` check and export without a worker, whose imports would take most of the time."""
    from onnx_parity.cli import check, main
    from onnx_parity.engines.processes import pool

    monkeypatch.setattr(check, "started_for", lambda *_: contextlib.nullcontext(InThisProcess()))
    monkeypatch.setattr(pool, "start_ahead", lambda job: None)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)


@pytest.fixture
def index(needs):
    from onnx_parity.engines.environments.index import InstallError
    from onnx_parity.engines.environments.install import pinned

    def reachable(_):
        try:
            return pinned(["packaging"], False)
        except InstallError:
            return None

    needs("a package index", reachable)


@pytest.fixture(scope="module")
def browser(needs):
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet.append("--host-resolver-rules=MAP mlflow.test 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """A page that can reach nothing but this machine, and notes what else it asks for."""
    from support import PATIENT

    page = browser.new_page(viewport={"width": 1800, "height": 2200})
    page.set_default_timeout(PATIENT)
    page.outside, page.errors = [], []

    def refuse(route):
        page.outside.append(route.request.url)
        route.abort()

    page.route(re.compile(r"^https?://(?!(127\.0\.0\.1|mlflow\.test)[:/])"), refuse)
    page.on("pageerror", lambda error: page.errors.append(error))
    yield page
    page.close()
