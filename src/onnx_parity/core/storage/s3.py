"""A store on S3 or a compatible server. boto3 finds the credentials and the endpoint."""

import contextlib
from collections.abc import Iterator
from pathlib import PurePosixPath

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from onnx_parity.core.errors import StoreError, UsageError, describe, redact

_TIMEOUTS = Config(
    connect_timeout=5, read_timeout=30, retries={"mode": "standard", "max_attempts": 3}
)
_AUTH_ERRORS = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch")


class Bucket:
    def __init__(self, location: str) -> None:
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        try:
            self._client = boto3.Session().client("s3", config=_TIMEOUTS)
        except (BotoCoreError, ValueError) as error:
            raise UsageError(f"Check the AWS_* settings: {describe(error)}") from error

    def url(self, key: str) -> str:
        return f"s3://{self._bucket}/{self._prefix}{key}"

    def read(self, key: str) -> bytes | None:
        with self._translating_errors("read", key):
            try:
                response = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except self._client.exceptions.NoSuchKey:
                return None
            return bytes(response["Body"].read())

    def write(self, key: str, data: bytes) -> None:
        with self._translating_errors("write", key):
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data)

    def children(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"
        keys = []
        with self._translating_errors("list", folder):
            pages = self._client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/"):
                keys += [item["Key"] for item in page.get("Contents", [])]
                keys += [item["Prefix"] for item in page.get("CommonPrefixes", [])]
        return sorted(key.removeprefix(prefix).rstrip("/") for key in keys)

    def remove(self, key: str) -> None:
        with self._translating_errors("remove", key):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def remove_folder(self, folder: str) -> None:
        with self._translating_errors("list", folder):
            pages = self._client.get_paginator("list_objects_v2")
            found = pages.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/")
            keys = [item["Key"] for page in found for item in page.get("Contents", [])]
        keys = [key.removeprefix(self._prefix) for key in keys]
        # Some servers have real folders, and would go on listing the empty ones.
        folders = {
            f"{p}/" for key in keys for p in PurePosixPath(key).parents if p.is_relative_to(folder)
        }
        for key in (*keys, *sorted(folders, reverse=True)):
            self.remove(key)

    @contextlib.contextmanager
    def _translating_errors(self, verb: str, key: str) -> Iterator[None]:
        failed = f"Cannot {verb} {redact(self.url(key))}:"
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
            if code == "NoSuchBucket" or isinstance(error, ParamValidationError):
                fix = "Create it, or correct ONNX_PARITY_STORE."
                raise UsageError(f"{failed} there is no such bucket. {fix}") from error
            if code in _AUTH_ERRORS or isinstance(error, NoCredentialsError):
                raise UsageError(
                    f"{failed} {code or 'no credentials were found'}. Set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to an identity that may read, write "
                    "and list the bucket, and for `prune` delete from it."
                ) from error
            fix = "Check that the server is up, and AWS_ENDPOINT_URL if it is not AWS."
            raise StoreError(f"{failed} {describe(error)}. {fix}") from error
