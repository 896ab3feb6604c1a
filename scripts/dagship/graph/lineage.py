"""The graph as people think of it: tables and tasks, without the sensors between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dagship.config.tree import free
from dagship.errors import Where
from dagship.graph.model import Dag, Task


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    name: str
    kind: str
    folder: tuple[str, ...]
    parents: tuple[str, ...] = ()
    where: Where | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    sql: str = ""
    dags: tuple[str, ...] = ()


def whole(dags: Sequence[Dag], nodes: Sequence[Item], loads: Mapping[str, Sequence[str]]) -> list[Item]:
    """`nodes` are the engine's. `loads` names, for a task outside the engine, the nodes that it fills."""
    items = {item.id: item for item in nodes}
    by_id = {dag.id: dag for dag in dags}
    tasks = {(dag.id, task.id): task for dag in dags for task in dag.tasks}

    def shown_as(dag_id: str, task_id: str) -> list[str]:
        task = tasks[dag_id, task_id]
        if task.runs_engine:
            return [key for key in task.nodes if key in items] or [
                key for name in task.upstream for key in tasks[dag_id, name].nodes if key in items
            ]
        if (run := task.waits_for) and (other := by_id.get(run.dag_id)):
            if target := task.arguments["external_task_id"]:
                return shown_as(other.id, target)
            followed = {name for inner in other.tasks for name in inner.upstream}
            return [key for inner in other.tasks if inner.id not in followed for key in shown_as(other.id, inner.id)]
        return [f"{dag_id}/{task_id}"]

    for dag in dags:
        for task in dag.tasks:
            if task.runs_engine:
                outside = [name for name in task.upstream if not tasks[dag.id, name].runs_engine and name not in loads]
                above = tuple(key for name in outside for key in shown_as(dag.id, name))
                for key in (key for key in task.nodes if key in items):
                    items[key] = replace(
                        items[key], parents=items[key].parents + above, dags=(*items[key].dags, dag.id)
                    )
            elif not ((run := task.waits_for) and run.dag_id in by_id):
                item = _of_task(dag, task, tuple(key for name in task.upstream for key in shown_as(dag.id, name)))
                items[item.id] = item
                for key in loads.get(task.id, ()) if dag.engine else ():
                    items[key] = replace(items[key], parents=(*items[key].parents, item.id))
    return list(items.values())


def _of_task(dag: Dag, task: Task, parents: tuple[str, ...]) -> Item:
    config = (
        free(task.values)
        if task.values
        else {"operator": task.operator}
        | {key: value for key, value in task.arguments.items() if key != "execution_date_fn"}
    )
    sql = config.pop("sql") if isinstance(config.get("sql"), str) else ""
    kind = (
        "airbyte"
        if ".airbyte." in task.operator
        else "wait"
        if task.waits_for
        else "job"
        if dag.path.startswith("jobs/")
        else "task"
    )
    name = (
        ".".join(filter(None, (task.arguments["external_dag_id"], task.arguments["external_task_id"])))
        if kind == "wait"
        else task.id
    )
    folder = (
        (dag.engine, {"airbyte": "airbyte", "wait": "other projects"}.get(kind, "tasks"))
        if dag.engine
        else tuple(dag.path.split("/"))
    )
    return Item(f"{dag.id}/{task.id}", name, kind, folder, parents, task.where, config, sql, (dag.id,))
