"""A folder on this machine."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dagship.delivery.stores.base import Content, Listed, Store
from dagship.errors import Refused, ServiceFailed

# A file is written under this name and then renamed. All writes share it, so the next clears what a killed one left.
_DRAFT = ".dagship-draft"


def _version(stat: os.stat_result) -> str:
    return f"{stat.st_ino}-{stat.st_mtime_ns}-{stat.st_size}"


class Folder(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = str(root)

    def listing(self, prefix: str = "") -> dict[str, Listed]:
        listed = {}
        for parent, _, names in os.walk(self.root / prefix, onerror=self._refuse_unreadable):
            for name in names:
                path = os.path.join(parent, name)
                with suppress(FileNotFoundError):
                    listed[path[len(self.url) :].lstrip("/")] = Listed(_version(os.stat(path)), md5=None)
        listed.pop(_DRAFT, None)
        return listed

    def _refuse_unreadable(self, error: OSError) -> None:
        """A folder that does not exist is empty. One that cannot be read may hold anything."""
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            with self._failures():
                raise error

    def read(self, name: str) -> Content | None:
        with self._failures(), suppress(FileNotFoundError), open(os.path.join(self.url, name), "rb") as file:
            return Content(file.read(), _version(os.fstat(file.fileno())))
        return None

    def _put(self, name: str, data: bytes, version: str | None) -> str | None:
        with self._alone(name) as path:
            current = _version(path.stat()) if path.exists() else None
            if current != version:
                return None
            path.parent.mkdir(parents=True, exist_ok=True)
            (self.root / _DRAFT).write_bytes(data)
            (self.root / _DRAFT).replace(path)
            return _version(path.stat())

    def _remove(self, name: str, version: str) -> bool:
        with self._alone(name) as path:
            if not path.exists() or _version(path.stat()) != version:
                return False
            path.unlink()
            # Folders that are now empty go too. The first one that is not empty ends the loop.
            with suppress(OSError):
                for parent in path.parents[: name.count("/")]:
                    parent.rmdir()
            return True

    @contextmanager
    def _alone(self, name: str) -> Iterator[Path]:
        """Lock the folder, so that no other dagship changes the file between the check of its version and the write."""
        if not (self.root / name).parent.resolve().is_relative_to(self.root.resolve()):
            raise Refused(f"{name} leads outside {self.url}")
        with self._failures():
            self.root.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.root, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield self.root / name
            finally:
                os.close(descriptor)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ServiceFailed(f"cannot use {error.filename or self.url}: {error.strerror}") from None
