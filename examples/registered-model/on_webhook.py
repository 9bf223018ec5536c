"""Starts a check on the fleet for each version that MLflow's registry reports.

Usage: WEBHOOK_SECRET=... python on_webhook.py SUITE PORT
It listens on loopback, so put your HTTPS proxy in front of it.
"""

import base64
import hmac
import http.server
import json
import os
import subprocess
import sys
import time

_OLDEST_SECONDS, _LONGEST_BODY = 300, 1 << 20


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        size = self.headers.get("Content-Length", "")
        body = self.rfile.read(min(int(size), _LONGEST_BODY) if size.isdecimal() else 0)
        status = 401
        if self._is_from_mlflow(body):
            version = json.loads(body)["data"]
            uri = f"models:/{version['name']}/{version['version']}"
            command = [sys.executable, "-m", "onnx_parity", "trigger", sys.argv[1], "--model", uri]
            status = 503 if subprocess.run(command).returncode else 202  # MLflow tries a 503 again
        self.send_response(status)
        self.end_headers()

    def _is_from_mlflow(self, body: bytes) -> bool:
        names = ("Delivery-Id", "Timestamp", "Signature")
        delivery, sent, signature = (self.headers.get(f"X-MLflow-{name}", "") for name in names)
        secret, signed = os.environ["WEBHOOK_SECRET"].encode(), f"{delivery}.{sent}.".encode()
        right = b"v1," + base64.b64encode(hmac.digest(secret, signed + body, "sha256"))
        is_signed = hmac.compare_digest(signature.encode(), right)
        return is_signed and abs(time.time() - int(sent)) < _OLDEST_SECONDS


if __name__ == "__main__":
    if len(sys.argv) != 3 or not os.environ.get("WEBHOOK_SECRET"):
        sys.exit(__doc__)
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Receiver).serve_forever()
