"""A store on S3 or a compatible server. boto3 finds the credentials and the endpoint."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from onnx_parity.core.errors import UsageError, describe, redact
from onnx_parity.core.storage.s3_errors import of_answer, translated

_TIMEOUTS = Config(
    connect_timeout=5, read_timeout=30, retries={"mode": "standard", "max_attempts": 3}
)
_MOST_IN_A_REQUEST = 1000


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

    def download(self, key: str, path: Path) -> Path | None:
        """Copy an object to a file, without holding it in memory. Return None if there is none."""
        with self._translating_errors("read", key):
            try:
                response = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except self._client.exceptions.NoSuchKey:
                return None
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(response["Body"], file)
        return path

    def keys_from(self, start: str) -> list[str]:
        """Return all keys that start with a text."""
        with self._translating_errors("list", start):
            pages = self._client.get_paginator("list_objects_v2")
            found = pages.paginate(Bucket=self._bucket, Prefix=self._prefix + start)
            keys = [item["Key"] for page in found for item in page.get("Contents", [])]
        return [key.removeprefix(self._prefix) for key in keys]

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

    def remove(self, *keys: str) -> None:
        for start in range(0, len(keys), _MOST_IN_A_REQUEST):
            batch = [
                {"Key": self._prefix + key} for key in keys[start : start + _MOST_IN_A_REQUEST]
            ]
            with self._translating_errors("remove", keys[start]):
                answer = self._client.delete_objects(
                    Bucket=self._bucket, Delete={"Objects": batch, "Quiet": True}
                )
            for refusal in answer.get("Errors", ()):  # the request itself succeeds
                failed = (
                    f"Cannot remove {redact(self.url(refusal['Key'].removeprefix(self._prefix)))}:"
                )
                raise of_answer(failed, refusal["Code"], refusal.get("Message", ""), 200)

    def remove_folder(self, folder: str) -> None:
        keys = self.keys_from(f"{folder}/")
        # Some servers have real folders, and would go on listing the empty ones.
        folders = {
            f"{p}/" for key in keys for p in PurePosixPath(key).parents if p.is_relative_to(folder)
        }
        self.remove(*keys)
        self.remove(*sorted(folders, reverse=True))

    @contextlib.contextmanager
    def _translating_errors(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise translated(f"Cannot {verb} {redact(self.url(key))}:", error) from error
