"""Profile, dependencies and the engine's graph. No warehouse, no credentials."""

from dagship.stages.project import Outcome, Project, skipped

NO_ENGINE = "there is no dbt or Dataform project"


def run(project: Project) -> Outcome:
    return Outcome(project.engine.compile()) if project.engine else skipped(NO_ENGINE)
