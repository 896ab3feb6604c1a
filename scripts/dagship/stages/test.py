"""Run the tests. In a review, first build what changed."""

from dagship.project import Project
from dagship.stages import outcome
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    if review_id is None:
        return outcome.of_report(project.engine.test(None, None))
    from dagship.project import review

    return outcome.of_report(review.against_live_release(project, review_id, project.engine.test))
