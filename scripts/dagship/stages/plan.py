"""Compare the build with what is live. Writes nothing remote."""

from dagship.delivery.releases.survey import Survey
from dagship.errors import count
from dagship.stages import connections, graph, image_choice
from dagship.stages.comparison import Comparison, Overrides
from dagship.stages.project import Outcome, Project


def run(project: Project, image: str | None = None) -> Outcome:
    from dagship.delivery.airbyte import client

    choice = image_choice.choose(project, image)
    survey = Survey.of(project.require_site())
    live = survey.state.record.release if survey.state.record else None
    if choice and live and live.image and choice.name and choice.name == live.image_name and "@" in live.image:
        choice = choice.pinned(live.image.rpartition("@")[2])
    elif choice and image_choice.uses_registry(project):
        choice = image_choice.confirm(project, choice, must_exist=False)
    upsert = None
    if client.has_credentials() and not connections.why_not(project):
        upsert = connections.look(project, survey.state.connections)
    built = graph.read(project, choice.text if choice else None)
    # A merge request's commit may be old; the merge that deploys it will not be.
    found = Comparison(project, built, choice, survey, upsert, Overrides(allow_older=project.job.is_unreviewed)).show()
    touched = len(found.files.add + found.files.change + found.files.delete)
    return Outcome(f"{count(touched, 'file')} would change" if found.has_changes else "no changes")
