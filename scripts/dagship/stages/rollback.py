"""Make an earlier release live again, from its archive. Nothing is rebuilt."""

from collections.abc import Mapping

from msgspec.structs import replace

from dagship import files, log
from dagship.delivery.images.reference import Reference
from dagship.delivery.releases import apply, guards
from dagship.delivery.releases.record import Record, Release
from dagship.delivery.releases.site import State
from dagship.delivery.releases.survey import Survey
from dagship.errors import BadInput, Refused, count
from dagship.project import Project, image_choice, release_code
from dagship.project.release import move_tags
from dagship.stages.outcome import Outcome


def run(project: Project, to: str | None) -> Outcome:
    site = project.require_site()
    if not project.is_scratch:
        project.refuse_unreviewed("roll back")
    state = site.state()
    release = _choose(state, to)
    if release.image and release_code.is_pinned(release) and image_choice.uses_registry(project):
        _require_image(release.image, release.id)
    content = site.archive(state, release, "files").files
    _require_own_code(project, state, release, content)
    with site.locked() as require_lock:
        survey = Survey.of(site)
        record = survey.state.record
        if record is None or _choose(survey.state, to) != release:
            raise Refused(
                "another deploy has just changed what is live", fix="Look at `dagship status`, then run this again."
            )
        changes = survey.compare(content)
        Refused.raise_all([*guards.ownership(survey, changes), *guards.duplicate_dags(survey, changes, content)])
        hashes = {name: files.sha256(data) for name, data in content.items()}
        new = replace(
            record,
            live=release.id,
            files=hashes,
            connections=survey.state.connections,
            is_rolled_back=record.is_rolled_back or release.id != record.live,
        )
        apply.switch(
            survey,
            changes,
            content,
            new,
            archive=None,
            is_rollback=True,
            require_lock=require_lock,
            after_record=lambda: move_tags(release, tuple(release.image_tags)),
        )
    if survey.state.is_half_deployed and release.id == record.live:
        log.say("The deploy that did not finish is undone. Roll back again to go further.")
    _report_connections(new, release)
    restored = count(len(changes.add + changes.change), "file")
    return Outcome(f"release {release.id} is live: {restored} restored, {len(changes.delete)} deleted")


def _report_connections(record: Record, release: Release) -> None:
    """A rollback changes nothing in Airbyte, so the restored DAGs may sync other connections than the present ones."""
    for key in sorted(record.connections.keys() | release.connections.keys()):
        present = record.connections.get(key)
        restored_id = release.connections.get(key)
        is_same = present is not None and present.id == restored_id
        if present:
            message = f"Airbyte is left alone: {key} ({present.id}) keeps its present settings"
            log.say(message if is_same else f"{message}, and no DAG syncs it now")
        if restored_id and not is_same:
            message = f"release {release.id} syncs {key} as {restored_id}, which dagship no longer manages"
            log.warn(message, fix="Check that it is still active.")


def _require_image(image: str, number: int) -> None:
    from dagship.delivery.images import registry

    if any(registry.missing({image: Reference.parse(image)})):
        raise Refused(
            f"the registry does not have {image}, which release {number} runs",
            fix="Choose another release with --to; `dagship status` marks those without an image. Or revert, and deploy.",
        )


def _require_own_code(project: Project, state: State, release: Release, content: Mapping[str, bytes]) -> None:
    """Restoring DAG files does not restore SQL that tasks read from elsewhere."""
    source = release_code.outside_source(release)
    if source is None:
        return
    assert state.record
    live = state.record.release
    version = f"commit {release.commit[:8]}" if release.commit else "that version"
    if release_code.runs_this_checkout(project, release, content):
        if release_code.checkout_matches(project, release):
            return
        source = "the project in this folder, which does not match it"
        fix = f"Bring the folder back to {version}, and run this again. If it is there already, another version of dagship or the engine made that release: deploy with --allow-older."
    elif (release.engine, release.image) == (live.engine, live.image) and not state.is_half_deployed:
        log.say(f"Both releases have the same project. The engine's tasks go on running {source}.")
        return
    else:
        fix = f"Revert to {version}, make sure that the tasks get it, and deploy. An image that dagship pins can be rolled back."
    raise Refused(f"release {release.id} would not run its own code: its tasks run {source}", fix=fix)


def _choose(state: State, to: str | None) -> Release:
    """`to` is a release's number, or at least seven characters of its commit. A number wins over a commit."""
    record = state.record
    if record is None:
        raise BadInput("nothing has been deployed here", fix="Check --env.")
    number = to or str(_default_target(state))
    matches = [release for release in record.releases if str(release.id) == number]
    if to and len(to) >= 7:
        matches += [release for release in reversed(record.releases) if (release.commit or "").startswith(to)]
    if not matches:
        kept = ", ".join(str(release.id) for release in record.releases)
        message = f'there is no release "{to}"' if to else "there is no earlier release"
        raise BadInput(message, fix=f"The releases kept are {kept}.")
    return matches[0]


def _default_target(state: State) -> int | None:
    """A rollback that did not finish is finished, and a deploy that did not finish is undone."""
    assert state.record
    if state.pending.is_rollback:
        return state.pending.target
    if state.is_half_deployed:
        return state.record.live
    return state.record.release.previous
