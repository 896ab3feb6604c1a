"""Every mistake that can be found without the engine, in one pass."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dagship.config import settings as config
from dagship.config import shipped_secrets
from dagship.delivery.airbyte import wanted
from dagship.delivery.releases.site import Site
from dagship.errors import BadInput, CheckFailed, Problem, Refused, collect, count
from dagship.project import Project, exposure, graph, image_choice
from dagship.readers import engine_dag, ingestion
from dagship.stages.outcome import Outcome


def run(root: Path, env: str) -> Outcome:
    problems: list[Problem] = []
    project = Project(config.load(root.resolve(), env, problems))
    settings = project.settings
    exposed: list[Problem] = []
    checks: list[Callable[[], object]] = [
        lambda: exposed.extend(shipped_secrets.in_settings(settings)),
        lambda: exposed.extend(exposure.in_handwritten(project, graph.read_handwritten(project))),
        lambda: engine_dag.check(settings),
        lambda: ingestion.read(settings),
        lambda: wanted.check(settings),
        lambda: _destinations(project),
    ]
    # With a config file left out, the profile would look wrong when it is not.
    if not problems:
        checks.append(lambda: project.engine.validate() if project.engine else None)
        checks.append(lambda: exposed.extend(exposure.in_login(project)))
        checks.append(lambda: exposed.extend(exposure.in_engine_files(project)))
        checks.append(lambda: exposed.extend(exposure.in_image_files(project)))
    for check in checks:
        with collect(problems):
            check()
    if problems:
        problems += _yaml_problems(project)
    exposed = _once_for_each_line(exposed)
    if problems:
        BadInput.raise_all(problems + exposed)
    Refused.raise_all(exposed)
    if graph.has_yaml(project):
        # YAML tasks, decorators and rules can reach the engine's nodes, so this may compile.
        graph.read(project, "image" if settings.runs_from_image else None)
    project.report_unused_keys()
    return Outcome(count(len(settings.trees), "config file"))


def _yaml_problems(project: Project) -> list[Problem]:
    """The mistakes in YAML DAGs that can be found although other mistakes keep the graph from being built."""
    from_yaml = graph.read_yaml(project)
    if from_yaml is None:
        return []
    problems: list[Problem] = []
    if not project.has_engine:
        with collect(problems), suppress(CheckFailed):
            from_yaml.join([], [])
    return problems + from_yaml.problems


def _once_for_each_line(problems: list[Problem]) -> list[Problem]:
    """Several checks can object to one line. The first one's problem is kept, at the position of the last."""
    by_line = {problem.where: problem for problem in reversed(problems)}
    return list(reversed(by_line.values()))


def _destinations(project: Project) -> None:
    """Check the bucket and the registry, unless they need a variable, which a merge request may not have."""
    settings = project.settings
    if "{{" not in f"{settings.airflow.dags_path}{settings.airflow.state_path}":
        Site.of(settings, "")
    if settings.image.repository and "{{" not in settings.image.repository:
        image_choice.named(project, "hash")
