"""What is live, the releases before it, and whatever no longer matches them."""

from dagship import log
from dagship.delivery.images.reference import Reference
from dagship.delivery.releases.record import Record, Release, UnusableArchive
from dagship.delivery.releases.survey import Survey
from dagship.errors import ServiceFailed, count
from dagship.project import Project, image_choice, release_code
from dagship.stages.outcome import Outcome


def run(project: Project) -> Outcome:
    survey = Survey.of(project.require_site())
    state = survey.state
    if state.pending.files or state.is_half_deployed:
        log.warn("a deploy or rollback is running, or did not finish", fix="Deploy again, or roll back.")
    record = state.record
    if record is None:
        return Outcome(f"nothing is deployed to {survey.site.dags.url}")
    log.say(f"{record.project} ({record.env}) in {survey.site.dags.url}")
    missing_images = _missing_images(project, record)
    for release in reversed(record.releases):
        log.say(_line(release, is_live=release.id == record.live, lacks_image=release.image in missing_images))
    for key, connection_id in record.release.connections.items():
        log.say(f"  Airbyte connection {key}: {connection_id}")
    drift = _drift(survey, record)
    for line in drift:
        log.say(f"  drift: {line}")
    findings = [count(len(record.files), "file"), f"{len(drift)} with drift" if drift else "no drift"]
    if record.release.image in missing_images:
        fix = f"Run `dagship image --env {record.env}` and deploy, and keep the registry's cleanup policy off these images."
        log.warn("the registry no longer has the live release's image, so its tasks cannot start", fix=fix)
        findings.append("its image is missing")
    findings += _code_findings(project, survey, record.release)
    return Outcome(f"release {record.live} is live: {', '.join(findings)}")


def _line(release: Release, *, is_live: bool, lacks_image: bool) -> str:
    columns = [f"  {'live' if is_live else '':4} {release.id:>4}", release.deployed_at]
    columns.append(f"{(release.commit or 'no commit')[:9]:9}")
    if release.is_dirty:
        columns.append("(dirty: with uncommitted changes)")
    if release.image:
        columns.append(release.image)
    if lacks_image:
        columns.append("(missing from the registry)")
    return "  ".join(columns)


def _drift(survey: Survey, record: Record) -> list[str]:
    present = survey.hashes({})
    lines = []
    for name, digest in record.files.items():
        if name not in present:
            lines.append(f"{name} was removed after the deploy")
        elif present[name] != digest:
            lines.append(f"{name} was changed after the deploy")
    unconfirmed = survey.state.unconfirmed
    strays = [name for name in present.keys() - record.files.keys() if present[name] in unconfirmed.get(name, ())]
    return lines + [f"{name} was left by a deploy that did not finish" for name in sorted(strays)]


def _missing_images(project: Project, record: Record) -> set[str]:
    """A registry's cleanup policy does not know which images the releases pin."""
    images = {release.image for release in record.releases if release.image and release_code.is_pinned(release)}
    if not images or not image_choice.uses_registry(project):
        return set()
    from dagship.delivery.images import registry

    try:
        return set(registry.missing({image: Reference.parse(image) for image in images}))
    except ServiceFailed as error:
        log.warn(f"the releases' images were not checked: {error}")
        return set()


def _code_findings(project: Project, survey: Survey, live: Release) -> list[str]:
    findings, content = [], {}
    try:
        content = survey.site.archive(survey.state, live, "files", "engine").files
    except UnusableArchive as error:
        log.warn(*error.problems[0])
        findings.append("its archive cannot be used")
    if source := release_code.outside_source(live):
        log.say(f"  The engine's tasks run {source}, which is no part of a release.")
    if release_code.runs_this_checkout(project, live, content) and not release_code.checkout_matches(project, live):
        findings.append("but its tasks run this checkout, which does not match it")
    return findings
