"""An alert arrives, or is reported as not delivered."""

import http.server
import logging
import threading

import pytest

from onnx_parity.core.errors import ParityError
from onnx_parity.runs.publishing.webhook import send, webhook


@pytest.fixture
def answers(monkeypatch):
    """Return the codes that a loopback webhook will answer with, and the paths that it was sent."""
    codes, paths = [], []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(codes.pop(0))
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "7")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("ONNX_PARITY_WEBHOOK", f"http://127.0.0.1:{server.server_port}/hush")
        yield codes, paths
        server.shutdown()


@pytest.mark.parametrize("code", [429, 503])
def test_it_is_tried_again_when_asked_and_the_address_is_not_logged(
    answers, caplog, monkeypatch, code
):
    codes, paths = answers
    codes += [code, 200]
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    with caplog.at_level(logging.DEBUG):
        send("hello")
    assert (paths, waits, "hush" in caplog.text) == (["/hush", "/hush"], [7], False)


@pytest.mark.parametrize("code", [301, 302, 404])
def test_a_redirect_or_a_refusal_is_not_delivered(answers, code):
    answers[0].append(code)
    with pytest.raises(ParityError, match=f"not delivered .HTTP {code}"):
        send("hello")


def test_the_proxy_of_the_environment_is_used(answers, monkeypatch):
    codes, paths = answers
    codes.append(200)
    monkeypatch.setenv("http_proxy", webhook().removesuffix("/hush"))
    monkeypatch.setenv("no_proxy", "")
    send("hello")
    assert paths == [webhook()]  # a proxy is sent the whole address
