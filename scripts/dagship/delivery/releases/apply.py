"""The writes of a deploy or rollback, in the one order that is safe to interrupt anywhere."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from dagship import files, log
from dagship.delivery.airbyte.changes import Known
from dagship.delivery.releases import record
from dagship.delivery.releases.record import Pending, Record, Release
from dagship.delivery.releases.site import PENDING, RECORD, Site, State
from dagship.delivery.releases.survey import FileChanges, Survey
from dagship.delivery.stores.base import Conflict, in_parallel
from dagship.errors import count


def note_pending(site: Site, state: State, hashes: Mapping[str, str], connections: Mapping[str, Known]) -> str:
    earlier = state.pending.files
    merged = earlier | {name: sorted({*earlier.get(name, ()), digest}) for name, digest in hashes.items()}
    pending = Pending(files=merged, connections=state.pending.connections | dict(connections))
    return site.store.write(site.key(PENDING), record.encode(pending), state.pending_version)


def switch(
    survey: Survey,
    changes: FileChanges,
    content: Mapping[str, bytes],
    new: Record,
    archive: bytes | None,
    require_lock: Callable[[], None],
    before_record: Callable[[], None],
) -> None:
    """Make the folder hold `content`, and `new` the record."""
    site, uploads = survey.site, changes.add + changes.change
    require_lock()
    pending_version = note_pending(site, survey.state, {name: new.files[name] for name in uploads}, new.connections)
    for name in sorted({*changes.changed_by_hand, *changes.foreign} & {*changes.change, *changes.delete}):
        _keep_copy(site, name)

    with log.progress(f"Uploading {count(len(uploads), 'file')}", len(uploads)) as advance:

        def upload(name: str) -> None:
            require_lock()
            site.dags.write(name, content[name], survey.listing[name].version if name in changes.change else None)
            advance()

        in_parallel(upload, uploads)

    def delete(name: str) -> None:
        require_lock()
        site.dags.delete(name, survey.listing[name].version)

    in_parallel(delete, changes.delete)
    if archive:
        site.store.write(site.key(new.release.archive), archive, None)
    before_record()
    require_lock()
    site.store.write(site.key(RECORD), record.encode(new), survey.state.record_version)
    _prune(site, new.releases)
    # Last, because while it exists the next run knows that there is something to finish.
    site.store.delete(site.key(PENDING), pending_version)


def _keep_copy(site: Site, name: str) -> None:
    if found := site.dags.read(name):
        key = site.key(f"replaced/{files.sha256(found.data)[:12]}/{name}.bak")
        site.store.write(key, found.data, None)
        log.warn(f"{name} in the bucket is not what dagship wrote; a copy is at {site.store.url}/{key}")


def _prune(site: Site, kept: list[Release]) -> None:
    wanted = {site.key(release.archive) for release in kept}
    for name, listed in site.store.listing(site.key("releases/")).items():
        if name not in wanted:
            with suppress(Conflict):
                site.store.delete(name, listed.version)
