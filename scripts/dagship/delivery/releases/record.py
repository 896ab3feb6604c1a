"""What a deploy stores. Every later dagship must read these files, so fields are only ever added, with defaults."""

import io
import zipfile
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dagship.delivery.airbyte.changes import Known
from dagship.delivery.git import Commit
from dagship.errors import Refused

T = TypeVar("T")
FORMAT = 1


class Release(Struct, frozen=True, kw_only=True):
    id: int
    # The release that was live before, to which `rollback` returns.
    previous: int | None = None
    deployed_at: str
    commit: str | None = None
    # By digest; the name that its inputs gave it; and the tags that follow the live release.
    image: str | None = None
    image_name: str | None = None
    image_tags: list[str] = []
    connections: dict[str, str] = {}
    engine: str | None = None
    # Dates that were given as relative: the text, and what it came to.
    dates: dict[str, tuple[str, str]] = {}
    archive: str
    is_rehearsal: bool = False


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    project: str
    env: str
    dags_path: str
    live: int
    # SHA-256 of each file of the live release.
    files: dict[str, str]
    # As last applied. A rollback leaves Airbyte, and so these, alone.
    connections: dict[str, Known] = {}
    # The newest commit ever deployed.
    commit: Commit | None = None
    releases: list[Release]

    @property
    def release(self) -> Release:
        return next(release for release in self.releases if release.id == self.live)


class Pending(Struct, frozen=True, kw_only=True):
    """Written before the files, so that what a killed deploy left behind is known to be ours."""

    format: int = FORMAT
    files: dict[str, list[str]] = {}
    connections: dict[str, Known] = {}


class DagOutline(Struct, frozen=True):
    schedule: str
    # Hashes, of the DAG's other settings and of each task.
    settings: str
    tasks: dict[str, str]


class Outline(Struct, frozen=True):
    """A release in the terms that a plan compares."""

    dags: dict[str, DagOutline] = {}
    locations: dict[str, str] = {}


class Archive(Struct, frozen=True):
    files: dict[str, bytes]
    outline: Outline
    engine: dict[str, bytes] = {}

    def pack(self) -> bytes:
        members = {"outline.json": encode(self.outline)}
        members |= {f"files/{name}": data for name, data in self.files.items()}
        members |= {f"engine/{name}": data for name, data in self.engine.items()}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes, url: str, *folders: str) -> "Archive":
        """Only `folders` are unpacked."""
        try:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                found: dict[str, dict[str, bytes]] = {"files": {}, "engine": {}}
                for member in archive.namelist():
                    folder, _, name = member.partition("/")
                    if folder in folders:
                        found[folder][name] = archive.read(member)
                return cls(found["files"], decode(archive.read("outline.json"), Outline, url), found["engine"])
        except (zipfile.BadZipFile, KeyError) as error:
            raise _damaged(url, error) from None


class _Versioned(Struct):
    format: int = FORMAT


def encode(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1)


def decode(data: bytes, kind: type[T], url: str) -> T:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
            raise Refused(f"{url} has format {version}, which a newer dagship wrote", fix="Upgrade dagship.")
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise _damaged(url, error) from None


def _damaged(url: str, error: Exception) -> Refused:
    return Refused(f"{url} is damaged: {error}", fix="Restore it, or delete it and deploy with --adopt.")
