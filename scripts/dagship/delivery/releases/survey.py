"""The files in the DAG folder, compared with what we own and what we want there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field

from dagship import files
from dagship.delivery.releases.site import Site, State
from dagship.delivery.stores.base import Listed, Store, md5


class FileChanges(Struct):
    add: list[str] = field(default_factory=list)
    change: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    # These files are ours, but someone has edited or removed them in the folder since the deploy.
    changed_by_hand: list[str] = field(default_factory=list)
    removed_by_hand: list[str] = field(default_factory=list)
    # These files have names that we want to write, and are not ours.
    foreign: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Survey:
    site: Site
    listing: dict[str, Listed]
    state: State

    @classmethod
    def of(cls, site: Site) -> "Survey":
        """The listing comes first, so that every file of ours in it is in the state too, whoever is deploying."""
        listing = site.dags.listing()
        return cls(site, listing, site.state())

    @property
    def has_moved(self) -> bool:
        """Whether the live release went to another DAG folder than the one that is configured now."""
        return self.state.record is not None and self.state.record.dags_path != self.site.dags_path

    @cached_property
    def recorded(self) -> dict[str, str]:
        """The hash of each file that the live release put into this folder."""
        if self.state.record is None or self.has_moved:
            return {}
        return self.state.record.files

    @cached_property
    def root_store(self) -> Store:
        """The whole folder that Airflow reads."""
        return self.site.dags_address.dags_root.open()

    @cached_property
    def root_listing(self) -> dict[str, Listed]:
        if self.root_store.url == self.site.dags.url:
            return self.listing
        return self.root_store.listing()

    def hashes(self, wanted: Mapping[str, bytes]) -> dict[str, str]:
        """SHA-256 of each file that concerns us. One is downloaded only if the listing's checksum does not settle it."""
        names = self.listing.keys() & {*wanted, *self.recorded, *self.state.unconfirmed}
        hashes = {}
        for name in names & wanted.keys():
            if self.listing[name].md5 == md5(wanted[name]):
                hashes[name] = files.sha256(wanted[name])
        for name, data in self.site.dags.read_many(sorted(names - hashes.keys())).items():
            hashes[name] = files.sha256(data)
        return hashes

    def compare(self, wanted: Mapping[str, bytes]) -> FileChanges:
        present = self.hashes(wanted)
        intact, edited = self._our_files(present, wanted)
        ours = intact | edited
        wanted_and_present = wanted.keys() & present.keys()
        # A recorded file that is missing after an unfinished deploy may have been deleted by that deploy.
        removed_by_hand = [] if self.state.pending.files else sorted(self.recorded.keys() - present.keys())
        return FileChanges(
            add=sorted(wanted.keys() - present.keys()),
            change=sorted(name for name in wanted_and_present if present[name] != files.sha256(wanted[name])),
            delete=sorted(ours - wanted.keys()),
            changed_by_hand=sorted(edited),
            removed_by_hand=removed_by_hand,
            foreign=sorted(wanted_and_present - ours),
        )

    def _our_files(self, present: Mapping[str, str], wanted: Mapping[str, bytes]) -> tuple[set[str], set[str]]:
        """Of the files that are ours, those that are as we wrote them, and those that were edited since."""
        unconfirmed = self.state.unconfirmed
        intact = set()
        edited = set()
        for name, digest in present.items():
            if digest == self.recorded.get(name) or digest in unconfirmed.get(name, ()):
                intact.add(name)
            elif name in self.recorded:
                edited.add(name)
        # Another project may have adopted a file since, or deployed one that we never finished deploying.
        doubtful = edited | (intact - wanted.keys()) | (intact - self.recorded.keys())
        if not doubtful:
            return intact, edited
        claimed = self.site.claimed_by_others(self.state, doubtful)
        theirs = {name for name in doubtful if (name, present[name]) in claimed}
        return intact - theirs, edited - theirs
