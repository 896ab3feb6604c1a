"""Make the profile, the dependencies and the engine's graph. This needs no warehouse and no credentials."""

from dagship.project import Project
from dagship.stages.outcome import NO_ENGINE, Outcome, skipped


def run(project: Project) -> Outcome:
    if project.engine is None:
        return skipped(NO_ENGINE)
    return Outcome(project.engine.compile())
