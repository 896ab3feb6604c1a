"""Have the warehouse check each statement of what changed, without reading data."""

from dagship.project import Project, review
from dagship.stages import outcome
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return outcome.of_report(review.against_live_release(project, review_id, project.engine.dry_run))
