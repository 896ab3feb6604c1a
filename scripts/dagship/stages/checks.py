"""The stages that reach the warehouse: test, dry-run, run and teardown."""

from collections import Counter
from collections.abc import Sequence

from dagship import log
from dagship.engines.report import Report
from dagship.errors import CheckFailed, Problem, count
from dagship.stages.compile import NO_ENGINE
from dagship.stages.project import Outcome, Project, skipped


def test(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return _outcome(project.engine.test(None if review_id is None else project.review(review_id), None))


def dry_run(project: Project, review_id: str | None) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return _outcome(project.engine.dry_run(project.review(review_id), None))


def run(project: Project, arguments: Sequence[str]) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    if not project.settings.is_local:
        project.refuse_unreviewed(f"build in {project.settings.env}")
    return _outcome(project.engine.run(arguments))


def teardown(project: Project, review_id: str) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    dropped = project.engine.teardown(project.review(review_id))
    for schema in dropped:
        log.say(f"Dropped {schema}")
    return Outcome(f"dropped {count(len(dropped), 'schema')}")


def _outcome(report: Report) -> Outcome:
    CheckFailed.raise_all(
        Problem(f"{result.name} failed: {result.message}", result.where) for result in report.having("failed")
    )
    if not report.results:
        return skipped(report.note)
    tally = Counter(result.status for result in report.results)
    return Outcome(
        " ".join((", ".join(f"{number:,} {status}" for status, number in tally.items()), report.note)).strip()
    )
