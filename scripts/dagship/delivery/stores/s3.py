"""Amazon S3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from dagship.delivery.stores.base import PARALLEL, Content, Listed, Store, md5_header
from dagship.errors import ServiceFailed

_NOT_AS_EXPECTED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_ATTEMPTS = 5


class _NotAsExpected(Exception):
    """The object is missing, or does not meet the request's condition."""


def _wait_after_conflict(response: tuple[Any, dict[str, Any]] | None, attempts: int, **_: Any) -> float | None:
    """S3 answers 409 while another request touches the key, without judging the condition. boto3 does not retry that."""
    if response is None or attempts >= _ATTEMPTS:
        return None
    _, parsed = response
    if parsed.get("Error", {}).get("Code") == "ConditionalRequestConflict":
        return 0.1 * attempts
    return None


class S3(Store):
    def __init__(self, bucket: str, prefix: str) -> None:
        self.url = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        config = Config(max_pool_connections=PARALLEL + 1, retries={"mode": "standard", "max_attempts": _ATTEMPTS})
        with self._failures():
            self._client = boto3.client("s3", config=config)
        self._client.meta.events.register("needs-retry.s3", _wait_after_conflict)

    def listing(self, prefix: str = "") -> dict[str, Listed]:
        """An ETag is the MD5 unless the object is encrypted with KMS or came in parts. Then it matches nothing."""
        listed = {}
        with self._failures():
            paginator = self._client.get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for item in page.get("Contents", ()):
                    # An object whose name ends in a slash only stands for a folder.
                    if not item["Key"].endswith("/"):
                        name = item["Key"][len(self._prefix) :]
                        listed[name] = Listed(version=item["ETag"], md5=item["ETag"].strip('"'))
        return listed

    def read(self, name: str) -> Content | None:
        with suppress(_NotAsExpected), self._failures():
            reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            return Content(reply["Body"].read(), reply["ETag"])
        return None

    def _put(self, name: str, data: bytes, version: str | None) -> str | None:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        checksum = md5_header(data)
        with suppress(_NotAsExpected), self._failures():
            reply = self._client.put_object(
                Bucket=self._bucket, Key=self._prefix + name, Body=data, ContentMD5=checksum, **condition
            )
            return str(reply["ETag"])
        return None

    def _remove(self, name: str, version: str) -> bool:
        with suppress(_NotAsExpected), self._failures():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name, IfMatch=version)
            return True
        return False

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError) as error:
            if isinstance(error, ClientError) and error.response["Error"].get("Code") in _NOT_AS_EXPECTED:
                raise _NotAsExpected from None
            raise ServiceFailed(
                f"{self.url}: {error}", fix="Check the bucket's name and this identity's rights on it."
            ) from None
