"""Where one project and environment is deployed: its DAG folder and its records."""

import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from dagship.config.settings import Settings
from dagship.delivery.airbyte.changes import Known
from dagship.delivery.releases import lock, record
from dagship.delivery.releases.owner import Owner
from dagship.delivery.releases.record import Archive, Claim, Pending, Record, Release, UnusableArchive
from dagship.delivery.stores.address import Address
from dagship.delivery.stores.base import Content, Store
from dagship.errors import BadInput

RECORD = "record.json"
PENDING = "pending.json"


@dataclass(frozen=True)
class State:
    """A project's record and pending file as they were read, with the versions that the next writes must replace."""

    # The folder of the store that holds these records.
    folder: str
    record: Record | None
    record_version: str | None
    pending: Pending
    pending_version: str | None

    def key(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @property
    def connections(self) -> dict[str, Known]:
        recorded = self.record.connections if self.record else {}
        return recorded | self.pending.connections

    @property
    def unconfirmed(self) -> dict[str, set[str]]:
        """The hashes of each file that an unfinished deploy has written, or may still write."""
        late_files = self.record.late_files if self.record else {}
        hashes = {name: set(late.hashes) for name, late in late_files.items()}
        for name, digests in self.pending.files.items():
            hashes.setdefault(name, set()).update(digests)
        return hashes

    @property
    def is_half_deployed(self) -> bool:
        """Whether a deploy or rollback began to change the files, and did not get as far as the record."""
        if self.record is None:
            return bool(self.pending.files)
        if self.pending.target is not None:
            return self.pending.target != self.record.live
        return any(self.record.files.get(name) not in digests for name, digests in self.pending.files.items())


@dataclass(frozen=True)
class Site:
    project: str
    env: str
    dags_address: Address
    state_address: Address
    # There is no owner where no other project can have records, as in build/.
    owner: Owner | None = None

    @classmethod
    def of(
        cls, settings: Settings, project: str, *, owner: Owner | None = None, is_rehearsal: bool = False
    ) -> "Site | None":
        """Returns None if the environment has nowhere to deploy to."""
        airflow = settings.airflow

        def address(key: str, text: str) -> Address:
            return Address.parse(settings.resolve(text, "airflow", key), settings.root, settings.where("airflow", key))

        if is_rehearsal or (settings.is_local and not airflow.dags_path):
            dags = Address.parse(str(settings.build / "bucket" / "dags"), settings.root, None)
        elif airflow.dags_path:
            dags = address("dags_path", airflow.dags_path)
        else:
            return None
        state = dags.state
        if airflow.state_path and not is_rehearsal:
            state = address("state_path", airflow.state_path)
        if airflow.state_path and dags.dags_root.parts and dags.dags_root.holds(state):
            raise BadInput(
                "state_path lies in the folder that Airflow reads",
                settings.where("airflow", "state_path"),
                "Move it out.",
            )
        return cls(project=project, env=settings.env, dags_address=dags, state_address=state, owner=owner)

    @cached_property
    def dags(self) -> Store:
        return self.dags_address.open()

    @cached_property
    def store(self) -> Store:
        return self.state_address.open()

    @property
    def dags_path(self) -> str:
        """The DAG folder as the record names it. A local one is relative to the records, so both can move together."""
        if self.dags_address.scheme or self.state_address.scheme:
            return str(self.dags_address)
        return os.path.relpath(str(self.dags_address), str(self.state_address))

    @property
    def _usual_folder(self) -> str:
        return f"{self.project}/{self.env}"

    def key(self, name: str) -> str:
        """The key of the lock, or of a note that it guards. Projects of one name share these, unlike a `State`'s keys."""
        return f"{self._usual_folder}/{name}"

    def locked(self) -> AbstractContextManager[Callable[[], None]]:
        """Projects of one name share the lock, so that two of them cannot take the same free folder."""
        return lock.held(self.store, self.key("lock.json"))

    def state(self) -> State:
        """The first project of a name keeps its records in `<name>/<env>`, the next in `<name>~2/<env>`, and so on."""
        folder = self._usual_folder
        pending, live = self._read(folder)
        content = live or pending
        claim = Claim.read(content.data) if content else None
        if self.owner and not (claim and self.owner.wrote(claim)):
            folder = self._find_folder(self.owner)
            # The files are read again, unless the search led back to the usual folder and nobody had claimed that.
            if folder != self._usual_folder or claim:
                pending, live = self._read(folder)
        url = f"{self.store.url}/{folder}"
        return State(
            folder=folder,
            record=record.decode(live.data, Record, f"{url}/{RECORD}") if live else None,
            record_version=live.version if live else None,
            pending=record.decode(pending.data, Pending, f"{url}/{PENDING}") if pending else Pending(),
            pending_version=pending.version if pending else None,
        )

    def _read(self, folder: str) -> tuple[Content | None, Content | None]:
        """The pending file is read before the record, because a deploy writes the record and then deletes that file."""
        return self.store.read(f"{folder}/{PENDING}"), self.store.read(f"{folder}/{RECORD}")

    def _find_folder(self, owner: Owner) -> str:
        """The folder whose records the owner wrote, else one whose records it inherits, else the first free one."""
        claims = self._claims(lambda folder: folder.partition("/")[2] == self.env)
        candidates = {}
        for folder, claim in claims.items():
            # A pending file may not name its project, and then only its folder does.
            if claim and (claim.project or folder == self._usual_folder):
                candidates[folder] = claim
        for is_ours in (owner.wrote, owner.inherits):
            for folder, claim in candidates.items():
                if is_ours(claim):
                    return folder
        # Records that cannot be read have no claim, but may be ours. Their folder is chosen, so that they stop the command.
        folder = self._usual_folder
        number = 1
        while claims.get(folder):
            number += 1
            folder = f"{self.project}~{number}/{self.env}"
        return folder

    def _claims(self, is_wanted: Callable[[str], bool]) -> dict[str, Claim | None]:
        """The claim of each wanted folder. It comes from the record, or from the pending file if there is no record."""
        keys: dict[str, str] = {}
        for key in sorted(self.store.listing()):
            folder, _, name = key.rpartition("/")
            holds_claim = name == RECORD or (name == PENDING and folder not in keys)
            if holds_claim and is_wanted(folder):
                keys[folder] = key
        contents = self.store.read_many(keys.values())
        return {folder: Claim.read(contents[key]) for folder, key in keys.items() if key in contents}

    def archive(self, state: State, release: Release, *folders: str) -> Archive:
        """Download a release's archive, and unpack those of "files" and "engine" that `folders` names."""
        key = state.key(release.archive)
        url = f"{self.store.url}/{key}"
        content = self.store.read(key)
        if content is None:
            raise UnusableArchive(f"{url} is missing")
        archive = Archive.unpack(content.data, url, *folders)
        lacks_engine = "engine" in folders and release.engine and not archive.engine
        lacks_files = "files" in folders and not archive.files
        if lacks_engine or lacks_files:
            raise UnusableArchive(f"{url} is damaged: it is not complete")
        return archive

    def claimed_by_others(self, state: State, names: Collection[str]) -> set[tuple[str, str]]:
        """Those of our file names that other records list too, each with the hash that is listed."""
        ours = {os.path.normpath(f"{self.dags_path}/{name}"): name for name in names}
        claimed = set()
        for claim in self._claims(lambda folder: folder != state.folder).values():
            if claim is None or not claim.dags_path:
                continue
            for name, digest in claim.files.items():
                path = os.path.normpath(f"{claim.dags_path}/{name}")
                if path in ours and isinstance(digest, str):
                    claimed.add((ours[path], digest))
        return claimed
