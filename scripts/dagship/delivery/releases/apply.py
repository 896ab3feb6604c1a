"""The writes of a deploy or rollback, in the one order that is safe to interrupt anywhere."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from dagship import files, log
from dagship.delivery.airbyte.changes import Known
from dagship.delivery.releases import record
from dagship.delivery.releases.record import LateFile, Record, Release
from dagship.delivery.releases.site import PENDING, RECORD, Site, State
from dagship.delivery.releases.survey import FileChanges, Survey
from dagship.delivery.stores.base import Conflict, in_parallel
from dagship.errors import count

# An upload that has not arrived after this long is taken to be lost.
_LATEST_ARRIVAL_SECONDS = 24 * 3600


def note_pending(site: Site, state: State, hashes: Mapping[str, str], connections: Mapping[str, Known]) -> str:
    """Add files and connections to the pending file, which marks them as ours. Returns that file's new version."""
    earlier = state.pending.files
    noted = {name: sorted({*earlier.get(name, ()), digest}) for name, digest in hashes.items()}
    pending = replace(
        state.pending,
        project=site.project,
        commit=site.owner.commit if site.owner else None,
        checkout=site.owner.checkout if site.owner else None,
        files=earlier | noted,
        connections=state.pending.connections | dict(connections),
    )
    return site.store.write(state.key(PENDING), record.encode(pending), state.pending_version)


def switch(
    survey: Survey,
    changes: FileChanges,
    content: Mapping[str, bytes],
    new: Record,
    *,
    archive: bytes | None,
    is_rollback: bool = False,
    require_lock: Callable[[], None],
    after_record: Callable[[], None],
) -> None:
    """Make the DAG folder hold `content`, and make `new` the record.

    The pending file is written first and deleted last. While it exists, the next run knows that there is something to
    finish, and which files are ours. The record is written only when the files and the archive are in place.
    """
    site = survey.site
    state = survey.state
    require_lock()
    begun = dataclasses.replace(state, pending=replace(state.pending, target=new.live, is_rollback=is_rollback))
    hashes = {name: new.files[name] for name in changes.add + changes.change}
    pending_version = note_pending(site, begun, hashes, new.connections)

    not_written_by_us = {*changes.changed_by_hand, *changes.foreign}
    for name in sorted(not_written_by_us & {*changes.change, *changes.delete}):
        _keep_copy(site, state, name)
    _upload(survey, changes, content, require_lock)
    _delete(survey, changes.delete, require_lock)
    if archive:
        site.store.write(state.key(new.release.archive), archive, None)

    require_lock()
    encoded = record.encode(replace(new, late_files=_late_files(state)))
    site.store.write(state.key(RECORD), encoded, state.record_version)
    after_record()
    _prune_archives(site, state, new.releases, require_lock)
    site.store.delete(state.key(PENDING), pending_version)


def _upload(
    survey: Survey, changes: FileChanges, content: Mapping[str, bytes], require_lock: Callable[[], None]
) -> None:
    names = changes.add + changes.change
    with log.progress(f"Uploading {count(len(names), 'file')}", len(names)) as advance:

        def upload(name: str) -> None:
            require_lock()
            version = survey.listing[name].version if name in changes.change else None
            survey.site.dags.write(name, content[name], version)
            advance()

        in_parallel(upload, names)


def _delete(survey: Survey, names: list[str], require_lock: Callable[[], None]) -> None:
    def delete(name: str) -> None:
        require_lock()
        survey.site.dags.delete(name, survey.listing[name].version)

    in_parallel(delete, names)


def _late_files(state: State) -> dict[str, LateFile]:
    """A deploy that lost its lock may have an upload on its way. If that lands later, it must be known as ours."""
    now = int(time.time())
    unconfirmed = state.unconfirmed
    earlier = state.record.late_files if state.record else {}
    still_possible = {name: late for name, late in earlier.items() if late.until > now}
    for name in state.pending.files:
        still_possible[name] = LateFile(hashes=sorted(unconfirmed[name]), until=now + _LATEST_ARRIVAL_SECONDS)
    return still_possible


def _keep_copy(site: Site, state: State, name: str) -> None:
    if content := site.dags.read(name):
        key = state.key(f"replaced/{files.sha256(content.data)[:12]}/{name}.bak")
        site.store.write(key, content.data, None)
        log.warn(f"{name} in the bucket is not what dagship wrote; a copy is at {site.store.url}/{key}")


def _prune_archives(site: Site, state: State, kept: list[Release], require_lock: Callable[[], None]) -> None:
    wanted = {state.key(release.archive) for release in kept}
    listing = site.store.listing(state.key("releases/"))
    # A listing that was made after the lock ran out could hold the next deploy's archive.
    require_lock()
    for name in listing.keys() - wanted:
        with suppress(Conflict):
            site.store.delete(name, listing[name].version)
