"""Google Cloud Storage."""

import base64
import mimetypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY
from requests import RequestException
from requests.adapters import HTTPAdapter

from dagship.delivery.stores.base import PARALLEL, Content, Listed, Store, md5_header
from dagship.errors import ServiceFailed
from dagship.system import google


@cache
def _client(emulator: str | None) -> Any:
    credentials = AnonymousCredentials() if emulator else google.default_credentials()
    session = AuthorizedSession(credentials)
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=PARALLEL + 1))
    return Client(project=None, credentials=credentials, _http=session)


class Gcs(Store):
    def __init__(self, bucket: str, prefix: str) -> None:
        self.url = f"gs://{bucket}/{prefix}".rstrip("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._bucket = _client(os.environ.get("STORAGE_EMULATOR_HOST")).bucket(bucket)
        timeout = float(os.environ.get("DAGSHIP_HTTP_TIMEOUT") or 60)
        self._options = {"timeout": timeout, "retry": DEFAULT_RETRY.with_delay(initial=0.25).with_timeout(timeout + 10)}

    def listing(self, prefix: str = "") -> dict[str, Listed]:
        fields = "items(name,generation,md5Hash),nextPageToken"
        listed = {}
        with self._failures():
            for blob in self._bucket.list_blobs(prefix=self._prefix + prefix, fields=fields, **self._options):
                # An object whose name ends in a slash only stands for a folder.
                if blob.name.endswith("/"):
                    continue
                md5 = base64.b64decode(blob.md5_hash).hex() if blob.md5_hash else None
                listed[blob.name[len(self._prefix) :]] = Listed(str(blob.generation), md5)
        return listed

    def read(self, name: str) -> Content | None:
        blob = self._bucket.blob(self._prefix + name)
        with self._failures():
            try:
                data = blob.download_as_bytes(**self._options)
                if not blob.generation:
                    blob.reload(**self._options)
            except NotFound:
                return None
        return Content(data, str(blob.generation))

    def _put(self, name: str, data: bytes, version: str | None) -> str | None:
        blob = self._bucket.blob(self._prefix + name)
        blob.md5_hash = md5_header(data)
        content_type = mimetypes.types_map.get(os.path.splitext(name)[1], "text/plain")
        with self._failures():
            try:
                # To GCS, generation 0 means that the object must not exist yet.
                blob.upload_from_string(
                    data, content_type, if_generation_match=int(version or 0), checksum=None, **self._options
                )
            except PreconditionFailed:
                return None
        return str(blob.generation)

    def _remove(self, name: str, version: str) -> bool:
        with self._failures():
            try:
                self._bucket.delete_blob(self._prefix + name, if_generation_match=int(version), **self._options)
            except (PreconditionFailed, NotFound):
                return False
        return True

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (GoogleAPIError, GoogleAuthError, RequestException, DataCorruption) as error:
            raise ServiceFailed(
                f"{self.url}: {error}", fix="Check the bucket's name and this identity's roles on it."
            ) from None
