"""The stages that reach the warehouse: test, dry-run, run and teardown."""

from collections.abc import Callable, Sequence
from typing import get_args

from dagship import log
from dagship.engines.report import NodesFailed, Report, Status, cost, size
from dagship.engines.review import Review
from dagship.errors import Refused, count
from dagship.stages import uncommitted
from dagship.stages.compile import NO_ENGINE
from dagship.stages.project import Outcome, Project, skipped


def test(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    if review_id is None:
        return _outcome(project.engine.test(None, None))
    return _outcome(_against_live_release(project, review_id, project.engine.test))


def dry_run(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return _outcome(_against_live_release(project, review_id, project.engine.dry_run))


def run(project: Project, arguments: Sequence[str], *, allow_dirty: bool = False) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    if not project.settings.is_local:
        project.refuse_unreviewed(f"build in {project.settings.env}")
    if not allow_dirty:
        Refused.raise_all(uncommitted.against_running(project))
    return _outcome(project.engine.run(arguments))


def teardown(project: Project, review_id: str) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    dropped = project.engine.teardown(project.review(review_id))
    for schema in dropped:
        log.say(f"Dropped {schema}")
    return Outcome(f"dropped {count(len(dropped), 'schema')}")


def _against_live_release(
    project: Project, review_id: str | None, check: Callable[[Review, dict[str, bytes] | None], Report]
) -> Report:
    from dagship.stages import baseline, behind

    review, live = project.review(review_id), baseline.read(project)
    report = check(review, live.snapshots if live else None)
    # Where nothing differs from the live release, the commits that the branch lacks have changed nothing here.
    if live and report.results and (commit := behind.missing_commit(project, live.record)):
        message = f"this branch is behind: it lacks the live commit {commit[:8]}, whose changes show here as undone"
        log.warn(message, fix="Merge or rebase to have the result checked.")
    return report


def _outcome(report: Report) -> Outcome:
    if report.having("failed"):
        raise NodesFailed(report)
    if not report.results:
        return Outcome(report.note, is_skipped=True, report=report)
    tally = {
        status.replace("unchecked", "not checked"): number
        for status in get_args(Status)
        if (number := len(report.having(status)))
    }
    detail = " ".join((", ".join(f"{number:,} {status}" for status, number in tally.items()), report.note)).strip()
    if measured := [result.bytes for result in report.results if result.bytes is not None]:
        detail += f"; {size(sum(measured))}, about {cost(sum(result.dollars for result in report.results))}"
    return Outcome(detail, is_skipped=not tally.keys() & {"passed", "warned"}, report=report)
