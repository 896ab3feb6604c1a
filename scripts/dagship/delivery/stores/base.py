"""The contract of a place that holds files. Every write and delete is conditional."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from dagship.errors import Refused

T = TypeVar("T")
R = TypeVar("R")
PARALLEL = 16


class Listed(NamedTuple):
    version: str
    # Not every store or object has a checksum. Without one, the file is downloaded in order to be compared.
    md5: str | None


class Content(NamedTuple):
    data: bytes
    version: str


class Conflict(Refused):
    def __init__(self, url: str) -> None:
        super().__init__(f"{url} was changed by someone else meanwhile", fix="Run this again.")


def md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def md5_header(data: bytes) -> str:
    """The checksum to send with an upload. The service refuses content that does not match it."""
    return base64.b64encode(bytes.fromhex(md5(data))).decode()


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call `work` on each item, in threads. Once a failure is seen, running calls finish and no more are started."""
    pool = ThreadPoolExecutor(PARALLEL)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Store(ABC):
    url: str

    @abstractmethod
    def listing(self, prefix: str = "") -> dict[str, Listed]:
        """Every file whose name starts with the folder `prefix`."""

    @abstractmethod
    def read(self, name: str) -> Content | None: ...

    @abstractmethod
    def _put(self, name: str, data: bytes, version: str | None) -> str | None:
        """Replace `version`, or with None create the file. Returns the new version, or None if the condition failed."""

    @abstractmethod
    def _remove(self, name: str, version: str) -> bool:
        """Delete `version` of the file. Returns False if the condition failed."""

    def read_many(self, names: Collection[str]) -> dict[str, bytes]:
        """Read the files in parallel, and return them in the order of `names`. Those that do not exist are left out."""
        contents = zip(names, in_parallel(self.read, names), strict=True)
        return {name: content.data for name, content in contents if content}

    def write(self, name: str, data: bytes, version: str | None) -> str:
        """Replace `version`, or with None create the file. Returns the new version."""
        if written := self._put(name, data, version):
            return written
        # A retry fails the condition when the first try arrived and its reply did not.
        current = self.read(name)
        if current and current.data == data:
            return current.version
        raise Conflict(f"{self.url}/{name}")

    def delete(self, name: str, version: str) -> None:
        """Delete `version` of the file. It is no conflict if the file has gone already."""
        if not self._remove(name, version) and self.read(name):
            raise Conflict(f"{self.url}/{name}")
