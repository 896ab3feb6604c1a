"""The graph as people think of it: tables and tasks, without the sensors between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dagship.config.tree import free
from dagship.errors import Where
from dagship.graph.model import Dag, Task

# In an engine's DAG, the tasks that the engine does not run are listed in a folder for their kind.
_ENGINE_SUBFOLDERS = {"airbyte": "airbyte", "wait": "other projects"}


@dataclass(frozen=True, slots=True)
class Item:
    """A table or a task, as the lineage page shows it."""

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
    lineage = _Lineage(dags, nodes, loads)
    for dag in dags:
        for task in dag.tasks:
            if task.runs_engine:
                lineage.add_engine_task(dag, task)
            else:
                lineage.add_operator_task(dag, task)
    return list(lineage.items.values())


class _Lineage:
    def __init__(self, dags: Sequence[Dag], nodes: Sequence[Item], loads: Mapping[str, Sequence[str]]) -> None:
        self.items = {item.id: item for item in nodes}
        self._dags = {dag.id: dag for dag in dags}
        self._tasks = {(dag.id, task.id): task for dag in dags for task in dag.tasks}
        self._loads = loads

    def add_engine_task(self, dag: Dag, task: Task) -> None:
        """The task gets no item. Its nodes get its DAG, and its dependencies outside the engine."""
        above: list[str] = []
        for name in task.upstream:
            if not self._tasks[dag.id, name].runs_engine and name not in self._loads:
                above += self._shown_as(dag.id, name)
        for key in task.nodes:
            if item := self.items.get(key):
                self.items[key] = replace(item, parents=(*item.parents, *above), dags=(*item.dags, dag.id))

    def add_operator_task(self, dag: Dag, task: Task) -> None:
        """A sensor gets an item only if it waits for another project. Within this one it is shown as an edge."""
        run = task.waits_for
        if run and run.dag_id in self._dags:
            return
        parents: list[str] = []
        for name in task.upstream:
            parents += self._shown_as(dag.id, name)
        item = _of_task(dag, task, tuple(parents))
        self.items[item.id] = item
        if dag.engine:
            for key in self._loads.get(task.id, ()):
                loaded = self.items[key]
                self.items[key] = replace(loaded, parents=(*loaded.parents, item.id))

    def _shown_as(self, dag_id: str, task_id: str) -> list[str]:
        """The ids of the items that stand for a task, where something depends on it."""
        task = self._tasks[dag_id, task_id]
        if task.runs_engine:
            keys = [key for key in task.nodes if key in self.items]
            if not keys:
                # dbt's tests are no items, so a task of tests is shown as the nodes that come before it.
                for name in task.upstream:
                    keys += [key for key in self._tasks[dag_id, name].nodes if key in self.items]
            return keys
        run = task.waits_for
        if run is None or run.dag_id not in self._dags:
            return [f"{dag_id}/{task_id}"]
        if target := task.arguments["external_task_id"]:
            return self._shown_as(run.dag_id, target)
        return self._last_items(self._dags[run.dag_id])

    def _last_items(self, dag: Dag) -> list[str]:
        """A wait for a whole DAG is shown as a wait for those of its tasks that no other follows."""
        followed = {name for task in dag.tasks for name in task.upstream}
        keys: list[str] = []
        for task in dag.tasks:
            if task.id not in followed:
                keys += self._shown_as(dag.id, task.id)
        return keys


def _of_task(dag: Dag, task: Task, parents: tuple[str, ...]) -> Item:
    if task.values:
        config = free(task.values)
    else:
        config = {"operator": task.operator, **task.arguments}
        config.pop("execution_date_fn", None)
    sql = config.pop("sql") if isinstance(config.get("sql"), str) else ""

    name = task.id
    if ".airbyte." in task.operator:
        kind = "airbyte"
    elif task.waits_for:
        kind = "wait"
        name = task.arguments["external_dag_id"]
        if target := task.arguments["external_task_id"]:
            name += f".{target}"
    elif dag.path.startswith("jobs/"):
        kind = "job"
    else:
        kind = "task"

    folder = tuple(dag.path.split("/"))
    if dag.engine:
        folder = (dag.engine, _ENGINE_SUBFOLDERS.get(kind, "tasks"))
    return Item(
        id=f"{dag.id}/{task.id}",
        name=name,
        kind=kind,
        folder=folder,
        parents=parents,
        where=task.where,
        config=config,
        sql=sql,
        dags=(dag.id,),
    )
