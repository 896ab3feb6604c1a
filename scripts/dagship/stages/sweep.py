"""Drop the schemas of reviews whose own teardown never ran, as after a cancelled job."""

from dagship import log
from dagship.errors import ServiceFailed
from dagship.project import Project
from dagship.stages import outcome
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project) -> Outcome:
    """A review is dropped only if it is proved to have ended. A person's own review never is."""
    if project.engine is None:
        return skipped(NO_ENGINE)
    overtaken = _overtaken_commits(project)

    def is_over(review_id: str) -> bool:
        return review_id in overtaken or (review_id.isdecimal() and _is_closed(project, review_id))

    return outcome.of_dropping(project.engine.sweep(project.review(None), is_over))


def _overtaken_commits(project: Project) -> set[str]:
    """The review ids of commits before the one that was deployed last. Their pipelines can no longer deploy."""
    record = project.site.state().record if project.site else None
    return {sha[:8] for sha in record.commit.ancestors} if record and record.commit else set()


def _is_closed(project: Project, number: str) -> bool:
    from dagship.forge import api

    unknown = f"the review {number} stays, because dagship cannot tell whether its merge request is closed"
    fix = f"Give the job a token that can read it, or run `dagship teardown --review {number}`."
    forge = api.connect(project.job)
    if forge is None:
        log.warn(unknown, fix=fix)
        return False
    try:
        return forge.is_closed(number)
    except ServiceFailed as error:
        log.warn(f"{unknown}: {error}", fix=fix)
        return False
