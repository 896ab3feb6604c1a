"""Check everything, then write: connections, DAG files, deletions, record."""

from dagship import log
from dagship.delivery.releases import plan
from dagship.delivery.releases.survey import Survey
from dagship.errors import Refused
from dagship.project import Project, connections, graph, image_choice, output, release
from dagship.project.comparison import Comparison, Overrides
from dagship.stages.outcome import Outcome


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
        upsert = None
        if not connections.why_not(project):
            upsert = connections.look(project, survey.state.connections)
        comparison = Comparison(
            project, unfilled=built, image=choice, survey=survey, upsert=upsert, overrides=overrides
        )
        output.write_plan(comparison)
        log.say(plan.as_text(comparison.plan))
        Refused.raise_all(comparison.refusals)
        return comparison

    comparison = compare()
    if release.is_needed(comparison):
        with site.locked() as require_lock:
            # Another deploy may have ended, or been killed while it created a connection, since the first look.
            if site.state() != comparison.survey.state or (comparison.upsert and comparison.upsert.writes):
                comparison = compare()
            if release.is_needed(comparison):
                return Outcome(release.make_live(comparison, require_lock))
    live_id = comparison.live.id if comparison.live else None
    return Outcome(f"no changes; release {live_id} stays live")
