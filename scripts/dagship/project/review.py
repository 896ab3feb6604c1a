"""A check in a review, against the live release."""

from collections.abc import Callable

from dagship import log
from dagship.engines.review import Review
from dagship.project import Project, baseline, behind
from dagship.results import Report


def against_live_release(
    project: Project, review_id: str | None, check: Callable[[Review, dict[str, bytes] | None], Report]
) -> Report:
    review, live = project.review(review_id), baseline.read(project)
    report = check(review, live.snapshots if live else None)
    # Where nothing differs from the live release, the commits that the branch lacks have changed nothing here.
    if live and report.results and (commit := behind.missing_commit(project, live.record)):
        message = f"this branch is behind: it lacks the live commit {commit[:8]}, whose changes show here as undone"
        log.warn(message, fix="Merge or rebase to have the result checked.")
    return report
