"""Build in the environment itself, with its profile and vars."""

from collections.abc import Sequence

from dagship.errors import Refused
from dagship.project import Project, uncommitted
from dagship.stages import outcome
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project, arguments: Sequence[str], *, allow_dirty: bool = False) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    if not project.settings.is_local:
        project.refuse_unreviewed(f"build in {project.settings.env}")
    if not allow_dirty:
        Refused.raise_all(uncommitted.against_running(project))
    return outcome.of_report(project.engine.run(arguments))
