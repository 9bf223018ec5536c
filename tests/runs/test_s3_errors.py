"""Each of S3's answers gets its own advice, and the shipped policy allows what the store does."""

import http.server
import json
import threading

import pytest
from support import ROOT

from onnx_parity.core.errors import ParityError, StoreError, UsageError
from onnx_parity.core.storage.s3 import Bucket


@pytest.fixture
def answering(monkeypatch):
    """Return a bucket on a loopback server that gives one answer to everything."""
    answer = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(answer[0])
            self.send_header("x-amz-bucket-region", "eu-west-1")
            self.end_headers()
            self.wfile.write(answer[1].encode())

        do_POST = do_HEAD = do_GET

    def bucket(*given):
        answer[:] = given
        return Bucket("s3://parity/store")

    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield bucket
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "code", "message", "advice", "is_retried"),
    [
        (400, "ExpiredToken", "", "expired", False),
        (400, "AuthorizationHeaderMalformed", "", "AWS_DEFAULT_REGION", False),
        (301, "PermanentRedirect", "", "AWS_DEFAULT_REGION", False),
        (403, "RequestTimeTooSkewed", "", "clock", False),
        (400, "KMS.DisabledException", "", "KMS", False),
        (403, "AccessDenied", "not authorized to perform: kms:Decrypt", "KMS", False),
        (403, "AccessDenied", "", "s3-policy.json", False),
        (400, "InvalidArgument", "", "ONNX_PARITY_STORE", False),
        (503, "SlowDown", "", "throttling", True),
        (400, "KMS.ThrottlingException", "", "throttling", True),
        (400, "RequestTimeout", "", "server is up", True),
        (500, "InternalError", "", "server is up", True),
    ],
)
def test_only_what_can_pass_is_retried(answering, status, code, message, advice, is_retried):
    bucket = answering(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>")
    with pytest.raises(ParityError, match=advice) as raised:
        bucket.read("key")
    assert isinstance(raised.value, StoreError) == is_retried


def test_a_refusal_inside_a_batch_is_an_error(answering):
    refusal = "<Error><Key>store/b</Key><Code>AccessDenied</Code></Error>"
    with pytest.raises(UsageError, match="Cannot remove s3://parity/store/b"):
        answering(200, f"<DeleteResult>{refusal}</DeleteResult>").remove("a", "b")


def test_the_policy_allows_each_call_and_removal_is_in_batches(s3):
    bucket, calls = Bucket(s3), []
    bucket._client.meta.events.register(
        "before-call.s3", lambda model, **_: calls.append(model.name)
    )
    for number in range(30):
        bucket.write(f"runs/r/shards/{number}", b"")
    assert bucket.read("absent") is None
    bucket.remove_folder("runs/r")
    assert (bucket.children("runs"), calls.count("DeleteObjects")) == ([], 2)

    allowed = {}
    for rule in json.loads((ROOT / "infra/s3-policy.json").read_text())["Statement"]:
        actions = [rule["Action"]] if isinstance(rule["Action"], str) else rule["Action"]
        allowed |= dict.fromkeys(actions, rule)
    action_of = {"ListObjectsV2": "ListBucket", "DeleteObjects": "DeleteObject"}
    assert {f"s3:{action_of.get(call, call)}" for call in calls} <= set(allowed)
    # Without this on the whole bucket, AWS answers 403 for an absent key.
    listing = allowed["s3:ListBucket"]
    assert (listing["Resource"], "Condition" in listing) == ("arn:aws:s3:::YOUR-BUCKET", False)
