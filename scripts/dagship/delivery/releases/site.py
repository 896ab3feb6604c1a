"""Where one project and environment is deployed: its DAG folder and its records."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from dagship.config.settings import Settings
from dagship.delivery.airbyte.changes import Known
from dagship.delivery.releases import lock, record
from dagship.delivery.releases.record import Archive, Pending, Record, Release
from dagship.delivery.stores.address import Address
from dagship.delivery.stores.base import Store, in_parallel
from dagship.errors import BadInput, Refused

RECORD = "record.json"
PENDING = "pending.json"


@dataclass(frozen=True)
class State:
    record: Record | None
    record_version: str | None
    pending: Pending
    pending_version: str | None

    @property
    def connections(self) -> dict[str, Known]:
        return (self.record.connections if self.record else {}) | self.pending.connections


@dataclass(frozen=True)
class Site:
    project: str
    env: str
    dags_address: Address
    state_address: Address

    @classmethod
    def of(cls, settings: Settings, project: str, *, is_rehearsal: bool = False) -> "Site | None":
        airflow = settings.airflow

        def address(key: str, text: str) -> Address:
            return Address.parse(settings.resolve(text, "airflow", key), settings.root, settings.where("airflow", key))

        if is_rehearsal or (settings.is_local and not airflow.dags_path):
            dags = Address.parse(str(settings.build / "bucket" / "dags"), settings.root, None)
        elif airflow.dags_path:
            dags = address("dags_path", airflow.dags_path)
        else:
            return None
        state = address("state_path", airflow.state_path) if airflow.state_path and not is_rehearsal else dags.state
        if airflow.state_path and dags.dags_root.parts and dags.dags_root.holds(state):
            raise BadInput(
                "state_path lies in the folder that Airflow reads",
                settings.where("airflow", "state_path"),
                "Move it out.",
            )
        return cls(project, settings.env, dags, state)

    @cached_property
    def dags(self) -> Store:
        return self.dags_address.open()

    @cached_property
    def store(self) -> Store:
        return self.state_address.open()

    @property
    def dags_path(self) -> str:
        """As the record names it. A folder is named from the records' own, so that the two can move together."""
        if self.dags_address.scheme or self.state_address.scheme:
            return str(self.dags_address)
        return os.path.relpath(str(self.dags_address), str(self.state_address))

    def key(self, name: str) -> str:
        return f"{self.project}/{self.env}/{name}"

    def locked(self) -> AbstractContextManager[Callable[[], None]]:
        return lock.held(self.store, self.key("lock.json"))

    def state(self) -> State:
        """In this order: a deploy writes the record before it deletes the pending file."""
        pending, live = self.store.read(self.key(PENDING)), self.store.read(self.key(RECORD))
        return State(
            record.decode(live.data, Record, self._url(RECORD)) if live else None,
            live.version if live else None,
            record.decode(pending.data, Pending, self._url(PENDING)) if pending else Pending(),
            pending.version if pending else None,
        )

    def archive(self, release: Release, *folders: str) -> Archive:
        if (found := self.store.read(self.key(release.archive))) is None:
            raise Refused(f"{self._url(release.archive)} is missing", fix="Restore it, or deploy again.")
        return Archive.unpack(found.data, self._url(release.archive), *folders)

    def neighbours(self) -> list[Record]:
        """The records of other projects and environments that deploy to the same folder."""
        names = [name for name in self.store.listing() if name.endswith(f"/{RECORD}") and name != self.key(RECORD)]
        found = zip(names, in_parallel(self.store.read, names), strict=True)
        records = [
            record.decode(content.data, Record, f"{self.store.url}/{name}") for name, content in found if content
        ]
        return [other for other in records if other.dags_path == self.dags_path]

    def _url(self, name: str) -> str:
        return f"{self.store.url}/{self.key(name)}"
