"""Says what an S3 error means. Only a `StoreError` is tried again."""

from botocore import exceptions

from onnx_parity.core.errors import ParityError, StoreError, UsageError, describe

_IDENTITY = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to an identity that may "
    "read, write and list the bucket, and for `prune` delete from it. See infra/s3-policy.json."
)
_BUCKET = "There is no such bucket. Create it, or correct ONNX_PARITY_STORE."
_EXPIRED = "The credentials have expired. Log in again, or use a role, whose token renews itself."
_KMS = (
    "KMS refused the bucket's key. Check that the key is enabled, and that the identity has "
    "kms:GenerateDataKey and kms:Decrypt on it."
)
_THROTTLED = "S3 is throttling requests. If that goes on, run fewer workers on this prefix."
_DOWN = "Check that the server is up, and AWS_ENDPOINT_URL if it is not AWS."

# The codes are from AWS's list of S3 errors.
_LASTING = {
    "NoSuchBucket InvalidBucketName": _BUCKET,
    "AccessDenied InvalidAccessKeyId SignatureDoesNotMatch InvalidSecurity": _IDENTITY,
    "ExpiredToken TokenRefreshRequired InvalidToken": _EXPIRED,
    "PermanentRedirect AuthorizationHeaderMalformed IllegalLocationConstraintException "
    "IncorrectEndpoint": "The bucket is in another region. Set AWS_DEFAULT_REGION to that.",
    "RequestTimeTooSkewed": "This machine's clock is off. Synchronize it, for example with NTP.",
    "AllAccessDisabled AccountProblem NotSignedUp": "AWS has blocked access. Ask its support.",
    "InvalidObjectState": "The object is archived. Restore it, and check the lifecycle rules.",
}
_FIXES = {code: fix for codes, fix in _LASTING.items() for code in codes.split()}
_PASSING = (
    "RequestTimeout",
    "OperationAborted",
    "BadDigest",
    "IncompleteBody",
    "TemporaryRedirect",
)


def of_answer(failed: str, code: str, message: str, status: int) -> ParityError:
    said = f"{failed} {code}."
    if code == "SlowDown" or "Throttl" in code or status == 429:
        return StoreError(f"{said} {_THROTTLED}")
    if code in (*_PASSING, "InternalError") or (status >= 500 and code != "NotImplemented"):
        return StoreError(f"{said} {_DOWN}")
    if code.startswith("KMS.") or "kms:" in message.lower():
        return UsageError(f"{said} {_KMS}")
    other = _IDENTITY if status in (401, 403) else "Check ONNX_PARITY_STORE and AWS_ENDPOINT_URL."
    return UsageError(f"{said} {_FIXES.get(code) or other}")


def translated(failed: str, error: Exception) -> ParityError:
    """`failed` says what could not be done."""
    if isinstance(error, exceptions.ClientError):
        said, status = error.response["Error"], error.response["ResponseMetadata"]["HTTPStatusCode"]
        return of_answer(failed, said.get("Code") or str(status), said.get("Message") or "", status)
    for kinds, fix in (
        (exceptions.ParamValidationError, _BUCKET),
        ((exceptions.NoCredentialsError, exceptions.PartialCredentialsError), _IDENTITY),
        ((exceptions.TokenRetrievalError, exceptions.SSOError), _EXPIRED),
    ):
        if isinstance(error, kinds):
            return UsageError(f"{failed} {type(error).__name__}. {fix}")
    if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UsageError(f"{failed} its certificate is not trusted. Set AWS_CA_BUNDLE.")
    return StoreError(f"{failed} {describe(error)}. {_DOWN}")
