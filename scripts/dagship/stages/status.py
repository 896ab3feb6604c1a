"""What is live, the releases before it, and what was changed by hand."""

from dagship import log
from dagship.delivery.releases.survey import Survey
from dagship.errors import count
from dagship.stages.project import Outcome, Project


def run(project: Project) -> Outcome:
    survey = Survey.of(project.require_site())
    if (record := survey.state.record) is None:
        return Outcome(f"nothing is deployed to {survey.site.dags.url}")
    log.say(f"{record.project} ({record.env}) in {survey.site.dags.url}")
    for release in reversed(record.releases):
        mark = "live" if release.id == record.live else ""
        log.say(
            f"  {mark:4} {release.id:>4}  {release.deployed_at}  {(release.commit or 'no commit')[:9]:9}  {release.image or ''}".rstrip()
        )
    for key, found in record.release.connections.items():
        log.say(f"  Airbyte connection {key}: {found}")
    present = survey.hashes({})
    drift = [name for name, digest in record.files.items() if present.get(name) != digest]
    for name in drift:
        log.say(f"  drift: {name} was {'changed' if name in present else 'removed'} after the deploy")
    if survey.state.pending.files:
        log.warn("a deploy is running, or did not finish", fix="Deploy again to complete it.")
    drifted = f"{len(drift)} with drift" if drift else "no drift"
    return Outcome(f"release {record.live} is live: {count(len(record.files), 'file')}, {drifted}")
