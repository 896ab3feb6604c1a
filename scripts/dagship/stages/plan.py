"""Compare the build with what is live. Writes nothing remote."""

from dataclasses import replace

from dagship import log
from dagship.delivery.releases.plan import as_text
from dagship.delivery.releases.record import Release
from dagship.delivery.releases.survey import Survey
from dagship.errors import Refused, count
from dagship.project import Project, connections, graph, image_choice, output
from dagship.project.comparison import Comparison, Overrides
from dagship.project.image_choice import Choice
from dagship.stages.outcome import Outcome


def run(project: Project, image: str | None = None) -> Outcome:
    return _show(_compare(project, image, Overrides()))


def check(project: Project, overrides: Overrides) -> Outcome:
    """The plan as a check of a merge request, which must not be green if its merge would be refused."""
    comparison = _compare(project, None, overrides)
    outcome = _show(comparison)
    Refused.raise_all(comparison.refusals)
    return outcome


def _compare(project: Project, image: str | None, overrides: Overrides) -> Comparison:
    from dagship.delivery.airbyte import client

    # If this plan cannot be made, the comment must not show an earlier one.
    (project.build / "plan.md").unlink(missing_ok=True)
    choice = image_choice.choose(project, image)
    survey = Survey.of(project.require_site())
    live = survey.state.record.release if survey.state.record else None
    if choice:
        choice = _pinned(project, choice, live)
    upsert = None
    if client.has_credentials() and not connections.why_not(project):
        upsert = connections.look(project, survey.state.connections)
    built = graph.read(project, choice.text if choice else None)
    # A merge request's commit may be old; the merge that deploys it will not be.
    if project.job.is_unreviewed:
        overrides = replace(overrides, allow_older=True)
    return Comparison(project, unfilled=built, image=choice, survey=survey, upsert=upsert, overrides=overrides)


def _pinned(project: Project, choice: Choice, live: Release | None) -> Choice:
    """An image that has the live one's inputs gets the live digest, so the registry need not be asked."""
    if live and choice.name and choice.name == live.image_name and live.image and "@" in live.image:
        return choice.pinned(live.image.rpartition("@")[2])
    if image_choice.uses_registry(project):
        return image_choice.confirm(project, choice, must_exist=False)
    return choice


def _show(comparison: Comparison) -> Outcome:
    plan = comparison.plan
    output.write_plan(comparison)
    log.say(as_text(plan))
    touched = len(plan.files.add + plan.files.change + plan.files.delete)
    return Outcome(f"{count(touched, 'file')} would change" if plan.has_changes else "no changes")
