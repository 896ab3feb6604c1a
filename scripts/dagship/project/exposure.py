"""The typed-out credentials that a project's output would expose."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dagship import files
from dagship.config import typed_secrets
from dagship.config.typed_secrets import TypedOut
from dagship.errors import Problem, Where
from dagship.graph.model import Dag
from dagship.project import Project, image_choice
from dagship.readers import handwritten

_PLACE = "the DAG"
_FIX = 'Use an Airflow connection, or write "{{ var.value.NAME }}" in a templated argument.'


def in_engine_files(project: Project) -> list[Problem]:
    return project.plugin.exposed_in_files() if project.plugin else []


def in_login(project: Project) -> list[Problem]:
    if project.plugin is None:
        return []
    return project.plugin.exposed_in_login(is_in_image=image_choice.is_ours_to_build(project))


def in_image_files(project: Project) -> list[Problem]:
    if not image_choice.is_ours_to_build(project):
        return []
    from dagship.delivery.images import project_files

    return project_files.select(project.settings).problems


def in_handwritten(project: Project, shipped: Mapping[str, bytes]) -> list[Problem]:
    folder = project.root / handwritten.FOLDER
    problems: list[Problem] = []
    for name, data in shipped.items():
        problems += typed_secrets.text_problems(folder / name, data, _PLACE, _FIX)
    return problems


def in_dags(project: Project, dags: Sequence[Dag]) -> list[Problem]:
    """Tasks are judged with their references filled, since a harmless name can feed `password`."""
    first_uses: dict[str, tuple[TypedOut, Where]] = {}
    for values, where in _values(dags):
        for typed in typed_secrets.in_values(values):
            first_uses.setdefault(typed.text, (typed, where))
    problems = []
    for typed, used_at in first_uses.values():
        where = _origin(project, typed, used_at)
        if not typed_secrets.is_waived(where):
            typed.remember()
            problems.append(typed_secrets.problem(typed.name, where, _PLACE, _FIX))
    return problems


def _values(dags: Sequence[Dag]) -> Iterator[tuple[Any, Where]]:
    for dag in dags:
        yield [dag.arguments, dag.default_args, dag.failure_handlers], dag.where
        for task in dag.tasks:
            if task.arguments or task.values:
                yield {**task.values, **task.arguments}, task.where or dag.where


def _origin(project: Project, typed: TypedOut, used_at: Where) -> Where:
    """The line on which a credential was typed. A task can have it from a default, a decorator or a reference."""
    start, end = typed.spans[0]
    clue = typed.text[start:end].strip().partition("\n")[0]
    paths = [used_at.path]
    for folder in ("dags", "jobs", f"config/{project.settings.env}", "config/base"):
        paths += [Path(path) for _, path in files.walk(project.root / folder, project.root)]
    # A line that also has the name is the surest. Failing that, the value may be written with escapes.
    for words in ((typed.name, clue), (clue,), (typed.name,)):
        for path in filter(Path.is_file, paths):
            for number, line in enumerate(path.read_text(errors="replace").split("\n"), 1):
                if all(word in line for word in words):
                    return Where(path, number)
    return used_at
