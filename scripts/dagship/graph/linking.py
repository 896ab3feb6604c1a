"""Drafts as finished DAGs: dependencies become edges, or sensors where they cross DAGs."""

from dataclasses import replace
from datetime import datetime

from dagship import order
from dagship.config.tree import Seq
from dagship.errors import BadInput, Problem, Where, collect
from dagship.graph import arguments, waits
from dagship.graph.drafts import Draft, Folder, Index
from dagship.graph.model import Dag, Task, UpstreamRun


def find_dependencies(index: Index, problems: list[Problem]) -> None:
    for node in index.nodes():
        if node.task or (given := node.data.get("dependencies")) is None:
            continue
        where = node.data.at["dependencies"]
        for name, at in zip(given, given.at, strict=True) if isinstance(given, Seq) else [(given, where)]:
            with collect(problems):
                if not isinstance(name, str):
                    raise BadInput("a dependency is a task's name or path", at)
                node.needs.append(index.find(name, node.folder, at))


def loops(index: Index) -> list[Problem]:
    """Across DAGs too. A DAG ends when all its tasks have."""
    parents = {node.path: [_key(need) for need in node.needs] for node in index.nodes()}
    parents |= {_key(folder): [node.path for node in folder.nodes] for folder in index.folders}
    chains = order.all_loops(parents)
    nodes = {node.path: node for node in index.nodes()} if chains else {}
    problems = []
    for chain in chains:
        first = next(nodes[name] for name in chain if name in nodes)
        where = first.data.at.get("dependencies", first.where)
        problems.append(
            Problem(
                f"tasks depend on each other in a loop: {order.Loop(chain)}",
                where,
                "Remove one of these dependencies or references.",
            )
        )
    return problems


def _key(need: Draft | Folder) -> str:
    return need.path if isinstance(need, Draft) else f"{need.path}/"


def finish(folder: Folder, now: datetime, problems: list[Problem]) -> Dag:
    tasks: list[Task] = []
    sensors: dict[str, Task] = {}
    for node in folder.nodes:
        try:
            upstream = tuple(dict.fromkeys(_edge(node, need, sensors, now) for need in node.needs))
            if node.task:
                tasks.append(node.task._replace(upstream=upstream))
            elif not node.is_broken:
                operator, given = arguments.of(node)
                crossing = tuple(dict.fromkeys(need.path for need in node.needs if not _is_beside(node, need)))
                tasks.append(Task(node.id, operator, upstream, given, node.where, values=node.data, crossing=crossing))
        except BadInput as error:
            problems += error.problems
    return replace(folder.dag, tasks=(*sensors.values(), *tasks))


def _is_beside(node: Draft, need: Draft | Folder) -> bool:
    return isinstance(need, Draft) and need.folder is node.folder


def _edge(node: Draft, need: Draft | Folder, sensors: dict[str, Task], now: datetime) -> str:
    if isinstance(need, Draft) and _is_beside(node, need):
        return need.id
    other, task_id = (need.folder, need.id) if isinstance(need, Draft) else (need, None)
    run = UpstreamRun(other.dag.id, other.dag.schedule)
    if other.is_broken or node.folder.is_broken:
        return waits.sensor_id(run, task_id)
    if (key := _key(need)) not in sensors:
        where: Where = node.data.at.get("dependencies", node.where)
        sensors[key] = waits.sensor(node.folder.dag, run, task_id, where, now)
    return sensors[key].id
