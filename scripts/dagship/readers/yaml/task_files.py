"""What the model tree and jobs share: a task file over its folder's defaults."""

from pathlib import Path
from typing import Any

from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.config.yaml_dags import TaskFile
from dagship.errors import Problem, Where
from dagship.graph import arguments, ids, schedules
from dagship.graph.drafts import Draft, Folder
from dagship.graph.model import Dag


def shared_names(settings: Settings) -> dict[str, Any]:
    """What `${ name }` can name in every task file."""
    return {"env": settings.env, "vars": settings.task_vars}


def default_arguments(defaults: Map, zone: str) -> dict[str, Any]:
    """The DAG's `default_args`. A default with a reference differs by task, so each task carries it instead."""
    plain = defaults.only(key for key, value in defaults.items() if "${" not in str(value))
    return arguments.typed(plain.without("operator", "dependencies"), zone)


def stand_in(dag_id: str, path: str, where: Where) -> Dag:
    """Replace a DAG whose settings have a mistake, so that what depends on it is no second error."""
    return Dag(id=dag_id, where=where, schedule=schedules.take({}, {}, where), path=path)


def add(folder: Folder, name: str, file: Path, data: Map | None, problems: list[Problem]) -> Draft:
    """`data` is None if the file could not be read. It still gives a task, so that its dependents report no error."""
    where = Where(file)
    if ids.legal(name) != name:
        fix = "Use letters, digits, _ and - in the file's name."
        problems.append(Problem(f'"{name}" is not an Airflow task id', Where(file, 0), fix))
    if data is None:
        values = Map(where)
    elif folder.defaults:
        values = TaskFile.overlay(folder.defaults, data, "keep")
    else:
        values = data
    own = set(data or ())
    if folder.defaults:
        # `default_arguments` leaves these out of the DAG's `default_args`.
        own |= {key for key, value in folder.defaults.items() if "${" in str(value)}
    node = Draft(id=name, folder=folder, where=where, data=values, own=own, is_broken=data is None)
    folder.nodes.append(node)
    return node
