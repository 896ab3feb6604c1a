"""What a deploy stores. Every later dagship must read these files, so fields are only ever added, with defaults."""

import io
import zipfile
import zlib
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
    # Whether the project's folder held changes that the commit does not.
    is_dirty: bool = False
    # The image pinned by digest, the name that was derived from its inputs, and the tags that follow the live release.
    image: str | None = None
    image_name: str | None = None
    image_tags: list[str] = []
    connections: dict[str, str] = {}
    engine: str | None = None
    # Each date that was given as relative is kept as its text, and the date that it came to.
    dates: dict[str, tuple[str, str]] = {}
    archive: str
    is_rehearsal: bool = False


class LateFile(Struct, frozen=True):
    """What an unfinished deploy was uploading, and until when, in Unix seconds, that could still arrive."""

    hashes: list[str]
    until: int


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    project: str
    env: str
    dags_path: str
    live: int
    # SHA-256 of each file of the live release.
    files: dict[str, str]
    # The Airbyte connections as the last deploy applied them. A rollback changes neither Airbyte nor these.
    connections: dict[str, Known] = {}
    # The commit of the last deploy. A rollback leaves it alone.
    commit: Commit | None = None
    # A hash of the project's path, which tells projects of one name apart where git cannot.
    checkout: str | None = None
    is_rolled_back: bool = False
    late_files: dict[str, LateFile] = {}
    releases: list[Release]

    def __post_init__(self) -> None:
        if all(release.id != self.live for release in self.releases):
            raise ValueError(f"the live release, {self.live}, is not among its releases")

    @property
    def live_commits(self) -> list[str]:
        """The commits that are known to build what is live. A deploy that changed nothing adds its own."""
        last_deployed = self.commit.sha if self.commit and not self.is_rolled_back else None
        return [sha for sha in (last_deployed, self.release.commit) if sha]

    @property
    def release(self) -> Release:
        return next(release for release in self.releases if release.id == self.live)


class Pending(Struct, frozen=True, kw_only=True):
    """A deploy writes this before the DAG files, so that whatever it leaves behind if it is killed is known to be ours."""

    format: int = FORMAT
    # These three say whose the file is. The record says so too, but a first deploy has not written one yet.
    project: str | None = None
    commit: Commit | None = None
    checkout: str | None = None
    # The release that is being made live.
    target: int | None = None
    is_rollback: bool = False
    files: dict[str, list[str]] = {}
    connections: dict[str, Known] = {}


class Claim(Struct, frozen=True):
    """Whose a record or a pending file is, and which files it lists."""

    project: str | None = None
    commit: Commit | None = None
    checkout: str | None = None
    dags_path: str | None = None
    files: dict[str, Any] = {}

    @classmethod
    def read(cls, data: bytes) -> "Claim | None":
        """It is read from any format, and never fails: another team's record must not stop our deploy."""
        try:
            return msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError:
            return None


class UnusableArchive(Refused):
    def __init__(self, message: str) -> None:
        super().__init__(message, fix="Restore it. If it is the live release's, the next deploy replaces it.")


class DagOutline(Struct, frozen=True):
    schedule: str
    # The DAG's other settings and each of its tasks are kept only as hashes.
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
        """Unpack the outline, and those of "files" and "engine" that `folders` names. `url` is for the error."""
        try:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                members: dict[str, dict[str, bytes]] = {"files": {}, "engine": {}}
                for member in archive.namelist():
                    folder, _, name = member.partition("/")
                    if folder in folders:
                        members[folder][name] = archive.read(member)
                outline = msgspec.json.decode(archive.read("outline.json"), type=Outline)
                return cls(files=members["files"], outline=outline, engine=members["engine"])
        # A damaged header can name an unknown compression, a password or an impossible offset.
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            ValueError,
            msgspec.DecodeError,
        ) as error:
            raise UnusableArchive(f"{url} is damaged: {error}") from None


class _Versioned(Struct):
    format: int = FORMAT


def encode(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1)


def decode(data: bytes, kind: type[T], url: str) -> T:
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise Refused(f"{url} has format {version}, which a newer dagship wrote", fix="Upgrade dagship.")
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise Refused(f"{url} is damaged: {error}", fix="Restore it, or delete it and deploy with --adopt.") from None
