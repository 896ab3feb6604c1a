"""Drop a review's schemas."""

from dagship.project import Project
from dagship.stages import outcome
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project, review_id: str) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return outcome.of_dropping(project.engine.teardown(project.review(review_id)))
