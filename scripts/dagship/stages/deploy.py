"""Check everything, then write: connections, DAG files, deletions, record."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from dagship.delivery import git
from dagship.delivery.images.reference import Reference
from dagship.delivery.releases import apply
from dagship.delivery.releases.record import Archive, Record, Release
from dagship.delivery.releases.survey import Survey
from dagship.errors import Refused, count
from dagship.graph import live_dates
from dagship.stages import connection_ids, connections, dags, graph, image_choice
from dagship.stages.comparison import Comparison, Overrides
from dagship.stages.project import Outcome, Project


def run(project: Project, image: str | None, overrides: Overrides) -> Outcome:
    site = project.require_site()
    if not project.is_scratch or not connections.why_not(project):
        project.refuse_unreviewed("deploy")
    choice = image_choice.choose(project, image)
    built = graph.read(project, choice.text if choice else None)
    if choice and image_choice.uses_registry(project):
        choice = image_choice.confirm(project, choice, must_exist=True)
        built = built.with_image(choice.text)

    def compare() -> Comparison:
        survey = Survey.of(site)
        upsert = None if connections.why_not(project) else connections.look(project, survey.state.connections)
        found = Comparison(project, built, choice, survey, upsert, overrides)
        found.show()
        Refused.raise_all(found.refusals)
        return found

    found = compare()
    if _must_write(found):
        with site.locked() as require_lock:
            # Another deploy may have ended, or been killed while it created a connection, since the first look.
            if site.state() != found.survey.state or (found.upsert and found.upsert.writes):
                found = compare()
            if _must_write(found):
                return _apply(found, require_lock)
    return Outcome(f"no changes; release {found.live and found.live.id} stays live")


def _must_write(found: Comparison) -> bool:
    state, project = found.survey.state, found.project
    if found.has_changes or state.pending_version or state.record is None or found.files.changed_by_hand:
        return True
    # A revert can equal the live release. Its commit is recorded, or the reverted commit's late pipeline would deploy.
    is_revert = (
        state.record.commit
        and project.commit
        and git.has_changes_between(project.root, state.record.commit, project.commit)
    )
    return bool(is_revert) or connections.as_known(project, found.ids) != state.record.connections


def _apply(found: Comparison, require_lock: Callable[[], None]) -> Outcome:
    project, site, old = found.project, found.survey.site, found.survey.state.record
    if found.upsert:
        if (ids := found.upsert.apply(require_lock)) != found.ids:
            found = replace(found, final_ids=ids)
            dags.write(found.graph, found.content)
        connection_ids.record(project, ids)
    connections.report(found.connections)
    releases, release, archive = old.releases if old else [], found.live, None
    if found.is_new_release or release is None:
        release = _release(found, max((other.id for other in releases), default=0) + 1)
        releases = [*releases, release]
        newest = releases[-project.settings.airflow.keep_releases :]
        releases = [other for other in releases if other in newest or other.id == release.previous]
        archive = Archive(found.content, found.outline, project.engine.snapshot() if project.engine else {}).pack()
    new = Record(
        project=site.project,
        env=site.env,
        dags_path=site.dags_path,
        live=release.id,
        files=found.hashes,
        connections=connections.as_known(project, found.ids),
        commit=project.commit or (old.commit if old else None),
        releases=releases,
    )
    tags = (*release.image_tags, *image_choice.commit_tags(project)) if release.image_tags else ()
    apply.switch(found.survey, found.files, found.content, new, archive, require_lock, lambda: move_tags(release, tags))
    uploaded = count(len(found.files.add + found.files.change), "file")
    return Outcome(
        f"release {release.id} in {project.shown(site.dags.url)}: {uploaded} uploaded, {len(found.files.delete)} deleted"
    )


def _release(found: Comparison, number: int) -> Release:
    project, image = found.project, found.image
    is_ours = (
        image
        and image.is_pinned
        and image_choice.uses_registry(project)
        and image_choice.is_in_own_repository(project, image)
    )
    return Release(
        id=number,
        previous=found.live.id if found.live else None,
        deployed_at=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=project.commit.sha if project.commit else None,
        image=image.text if image else None,
        image_name=image.name if image else None,
        image_tags=image_choice.live_tags(project) if is_ours else [],
        connections=found.ids,
        engine=project.engine.fingerprint() if project.engine else None,
        dates=live_dates.of(found.graph.dags),
        archive=f"releases/{number}-{os.urandom(4).hex()}.zip",
        is_rehearsal=project.is_rehearsal,
    )


def move_tags(release: Release, tags: tuple[str, ...]) -> None:
    if release.image and tags:
        from dagship.delivery.images.registry import Registry

        reference = Reference.parse(release.image)
        Registry(reference).tag(str(reference.digest), *tags)
