"""Making a build the live release: connections, then DAG files, deletions and the record."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from dagship import log
from dagship.delivery import git
from dagship.delivery.images.reference import Reference
from dagship.delivery.releases import apply
from dagship.delivery.releases.record import Archive, Record, Release
from dagship.errors import ServiceFailed, count
from dagship.graph import live_dates
from dagship.project import connection_ids, connections, image_choice, output
from dagship.project.comparison import Comparison


def is_needed(comparison: Comparison) -> bool:
    """Whether a deploy has anything to write, be it only the record."""
    state, project = comparison.survey.state, comparison.project
    if comparison.has_changes or state.pending_version or state.record is None or comparison.files.changed_by_hand:
        return True
    if connections.as_known(project, comparison.ids) != state.record.connections:
        return True
    recorded, commit = state.record.commit, project.commit
    if project.is_scratch or recorded is None or commit is None:
        return False
    # After a move or an override, later deploys must be compared with this commit.
    if commit.origin != recorded.origin or comparison.history_problem:
        return True
    # A revert can equal the live release. Its commit is recorded, or the reverted commit's late pipeline would deploy.
    return git.has_changes_between(project.root, recorded, commit)


def make_live(comparison: Comparison, require_lock: Callable[[], None]) -> str:
    """Apply the comparison, and say in words what was done."""
    project = comparison.project
    site = comparison.survey.site
    old = comparison.survey.state.record
    if comparison.upsert:
        ids = comparison.upsert.apply(require_lock)
        # A connection that was just made has its id only now, so the DAG files are written again.
        if ids != comparison.ids:
            comparison = replace(comparison, final_ids=ids)
            output.write_dags(comparison.graph, comparison.content)
        connection_ids.record(project, ids)
    connections.report(comparison.connections)

    releases = old.releases if old else []
    release = comparison.live
    archive = None
    if comparison.is_new_release or release is None:
        release = _release(comparison, max((other.id for other in releases), default=0) + 1)
        releases = _kept([*releases, release], project.settings.airflow.keep_releases)
        archive = _archive(comparison)
    elif comparison.repairs_archive:
        release = msgspec.structs.replace(release, archive=_archive_name(release.id))
        releases = [release if other.id == release.id else other for other in releases]
        archive = _archive(comparison)
    commit = project.commit
    if commit is None and old:
        commit = old.commit
    new = Record(
        project=site.project,
        env=site.env,
        dags_path=site.dags_path,
        live=release.id,
        files=comparison.hashes,
        connections=connections.as_known(project, comparison.ids),
        commit=commit,
        checkout=site.owner.checkout if site.owner else None,
        releases=releases,
    )
    tags = tuple(release.image_tags)
    if tags and not comparison.is_dirty:
        tags += image_choice.commit_tags(project)
    apply.switch(
        comparison.survey,
        comparison.files,
        comparison.content,
        new,
        archive=archive,
        require_lock=require_lock,
        after_record=lambda: move_tags(release, tags),
    )
    uploaded = count(len(comparison.files.add + comparison.files.change), "file")
    place = project.shown(site.dags.url)
    return f"release {release.id} in {place}: {uploaded} uploaded, {len(comparison.files.delete)} deleted"


def _kept(releases: list[Release], most: int) -> list[Release]:
    """The newest releases, and also the one that the last replaces, so that a rollback can return to it."""
    newest = releases[-most:]
    replaced_id = releases[-1].previous
    return [release for release in releases if release in newest or release.id == replaced_id]


def _archive(comparison: Comparison) -> bytes:
    engine = comparison.project.engine
    return Archive(comparison.content, comparison.outline, engine.snapshot() if engine else {}).pack()


def _archive_name(number: int) -> str:
    return f"releases/{number}-{os.urandom(4).hex()}.zip"


def _release(comparison: Comparison, number: int) -> Release:
    project, image = comparison.project, comparison.image
    return Release(
        id=number,
        previous=comparison.live.id if comparison.live else None,
        deployed_at=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=project.commit.sha if project.commit else None,
        is_dirty=comparison.is_dirty,
        image=image.text if image else None,
        image_name=image.name if image else None,
        image_tags=_image_tags(comparison),
        connections=comparison.ids,
        engine=project.engine.fingerprint() if project.engine else None,
        dates=live_dates.of(comparison.graph.dags),
        archive=_archive_name(number),
        is_rehearsal=project.is_rehearsal,
    )


def _image_tags(comparison: Comparison) -> list[str]:
    """Tags are moved only in the repository that dagship pushes this project's images to."""
    project, image = comparison.project, comparison.image
    if image is None or not image.is_pinned or not image_choice.uses_registry(project):
        return []
    if not image_choice.is_in_own_repository(project, image):
        return []
    return image_choice.live_tags(project)


def move_tags(release: Release, tags: tuple[str, ...]) -> None:
    """The release is live by now. Only a failure that a second run can mend fails the command."""
    if not release.image or not tags:
        return
    from dagship.delivery.images.registry import Registry
    from dagship.http import Transient

    reference = Reference.parse(release.image)
    try:
        Registry(reference).tag(str(reference.digest), *tags)
    except ServiceFailed as error:
        message = f"release {release.id} is live, but its image was not tagged: {error}"
        if isinstance(error, Transient):
            raise ServiceFailed(message, fix="Run this again.") from None
        log.warn(message, fix=error.problems[0].fix)
