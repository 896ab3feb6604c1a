"""What the model tree and jobs share: a task file over its folder's defaults."""

from pathlib import Path
from typing import Any

from dagship.config.settings import Settings
from dagship.config.tree import Map
from dagship.config.yaml_dags import TaskFile
from dagship.errors import BadInput, Problem, Where
from dagship.graph import arguments, ids, schedules
from dagship.graph.drafts import Draft, Folder
from dagship.graph.model import Dag


def shared_names(settings: Settings) -> dict[str, Any]:
    return {"env": settings.env, "vars": settings.task_vars}


def default_arguments(defaults: Map, zone: str) -> dict[str, Any]:
    """For Airflow's `default_args`. A default with a reference differs by task, so each task carries it."""
    plain = defaults.only(key for key, value in defaults.items() if "${" not in str(value))
    return arguments.typed(plain.without("operator", "dependencies"), zone)


def stand_in(dag_id: str, path: str, where: Where) -> Dag:
    """For a DAG whose settings have a mistake, so that what depends on it is no second error."""
    return Dag(id=dag_id, where=where, schedule=schedules.take({}, {}, where), path=path)


def add(folder: Folder, name: str, file: Path, data: Map | None, problems: list[Problem]) -> Draft:
    """A file that could not be read still gives a task, so that what depends on it is no second error."""
    where = Where(file)
    if ids.legal(name) != name:
        problems += BadInput(
            f'"{name}" is not an Airflow task id', Where(file, 0), "Use letters, digits, _ and - in the file's name."
        ).problems
    values = Map(where) if data is None else data
    if data is not None and folder.defaults:
        values = TaskFile.overlay(folder.defaults, data, "keep")
    inherited = {key for key, value in folder.defaults.items() if "${" in str(value)} if folder.defaults else set()
    folder.nodes.append(Draft(name, folder, where, values, inherited.union(data or ()), is_broken=data is None))
    return folder.nodes[-1]
