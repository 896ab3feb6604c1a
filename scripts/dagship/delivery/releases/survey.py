"""The files in the DAG folder, compared with what we own and what we want there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field

from dagship import files
from dagship.delivery.releases.site import Site, State
from dagship.delivery.stores.base import Listed, in_parallel, md5


class FileChanges(Struct):
    add: list[str] = field(default_factory=list)
    change: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    # Ours, but edited or removed in the folder since the deploy.
    changed_by_hand: list[str] = field(default_factory=list)
    removed_by_hand: list[str] = field(default_factory=list)
    # In the way, and not ours.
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
        return self.state.record is not None and self.state.record.dags_path != self.site.dags_path

    @cached_property
    def recorded(self) -> dict[str, str]:
        return self.state.record.files if self.state.record and not self.has_moved else {}

    def hashes(self, wanted: Mapping[str, bytes]) -> dict[str, str]:
        """SHA-256 of each file that concerns us. One is downloaded only if the listing's checksum does not settle it."""
        names = self.listing.keys() & {*wanted, *self.recorded, *self.state.pending.files}
        found = {
            name: files.sha256(wanted[name])
            for name in names & wanted.keys()
            if self.listing[name].md5 == md5(wanted[name])
        }
        unsure = sorted(names - found.keys())
        contents = zip(unsure, in_parallel(self.site.dags.read, unsure), strict=True)
        return found | {name: files.sha256(content.data) for name, content in contents if content}

    def compare(self, wanted: Mapping[str, bytes]) -> FileChanges:
        present, pending = self.hashes(wanted), self.state.pending.files
        intact = {
            name
            for name, found in present.items()
            if found == self.recorded.get(name) or found in pending.get(name, ())
        }
        edited = (present.keys() & self.recorded.keys()) - intact
        gone = (intact | edited) - wanted.keys()
        if edited or gone:
            # Another project may have adopted a file since.
            theirs = {
                name
                for other in self.site.neighbours()
                for name in edited | gone
                if other.files.get(name) == present[name]
            }
            edited, gone = edited - theirs, gone - theirs
        return FileChanges(
            add=sorted(wanted.keys() - present.keys()),
            change=sorted(
                name for name in wanted.keys() & present.keys() if present[name] != files.sha256(wanted[name])
            ),
            delete=sorted(gone),
            changed_by_hand=sorted(edited),
            removed_by_hand=sorted(self.recorded.keys() - present.keys()) if not pending else [],
            foreign=sorted((wanted.keys() & present.keys()) - intact - edited),
        )
