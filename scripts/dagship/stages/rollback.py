"""Make an earlier release live again, from its archive. Nothing is rebuilt."""

from msgspec.structs import replace

from dagship import files, log
from dagship.delivery.images.reference import Reference
from dagship.delivery.releases import apply, guards
from dagship.delivery.releases.record import Record, Release
from dagship.delivery.releases.survey import Survey
from dagship.errors import BadInput, Refused, count
from dagship.stages import deploy, image_choice
from dagship.stages.project import Outcome, Project


def run(project: Project, to: str | None) -> Outcome:
    site = project.require_site()
    if not project.is_scratch:
        project.refuse_unreviewed("roll back")
    release = _choose(site.state().record, to)
    if release.image and "@" in release.image and image_choice.uses_registry(project):
        image_choice.confirm(
            project, image_choice.Choice(release.image, Reference.parse(release.image)), must_exist=True
        )
    content = site.archive(release, "files").files
    with site.locked() as require_lock:
        survey = Survey.of(site)
        if (record := survey.state.record) is None or _choose(record, to) != release:
            raise Refused(
                "another deploy has just changed what is live", fix="Look at `dagship status`, then run this again."
            )
        changes = survey.compare(content)
        Refused.raise_all(guards.ownership(survey, changes, project.root, None))
        hashes = {name: files.sha256(data) for name, data in content.items()}
        new = replace(record, live=release.id, files=hashes, connections=survey.state.connections)
        apply.switch(
            survey,
            changes,
            content,
            new,
            None,
            require_lock,
            lambda: deploy.move_tags(release, tuple(release.image_tags)),
        )
    for key in sorted(new.connections.keys() | release.connections.keys()):
        now, then = new.connections.get(key), release.connections.get(key)
        if now:
            log.say(
                f"Airbyte is left alone: {key} ({now.id}) keeps its present settings"
                + ("" if then == now.id else ", and no DAG syncs it now")
            )
        if then and not (now and now.id == then):
            log.warn(
                f"release {release.id} syncs {key} as {then}, which dagship no longer manages",
                fix="Check that it is still active.",
            )
    restored = count(len(changes.add + changes.change), "file")
    return Outcome(f"release {release.id} is live: {restored} restored, {len(changes.delete)} deleted")


def _choose(record: Record | None, to: str | None) -> Release:
    if record is None:
        raise BadInput("nothing has been deployed here", fix="Check --env.")
    found = [release for release in record.releases if str(release.id) == (to or str(record.release.previous))]
    if to and len(to) >= 7:
        found += [release for release in reversed(record.releases) if (release.commit or "").startswith(to)]
    if not found:
        kept = ", ".join(str(release.id) for release in record.releases)
        raise BadInput(
            f'there is no release "{to}"' if to else "there is no earlier release", fix=f"The releases kept are {kept}."
        )
    return found[0]
