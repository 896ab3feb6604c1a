"""Drafts as finished DAGs: dependencies become edges, or sensors where they cross DAGs."""

from dataclasses import replace
from datetime import datetime

from dagship import order
from dagship.config.tree import Seq
from dagship.errors import BadInput, Problem, collect
from dagship.graph import arguments, waits
from dagship.graph.drafts import Draft, Folder, Index
from dagship.graph.model import Dag, Task, UpstreamRun


def find_dependencies(index: Index, problems: list[Problem]) -> None:
    """Add what each YAML task lists under `dependencies` to its `needs`."""
    for node in index.nodes():
        given = node.data.get("dependencies")
        if node.task or given is None:
            continue
        if isinstance(given, Seq):
            entries = list(zip(given, given.at, strict=True))
        else:
            entries = [(given, node.data.at["dependencies"])]
        for name, where in entries:
            with collect(problems):
                if not isinstance(name, str):
                    raise BadInput("a dependency is a task's name or path", where)
                node.needs.append(index.find(name, node.folder, where))


def loops(index: Index) -> list[Problem]:
    """Report each loop, across DAGs too. To depend on a whole DAG is to depend on all its tasks."""
    parents = {node.path: [_key(need) for need in node.needs] for node in index.nodes()}
    parents |= {_key(folder): [node.path for node in folder.nodes] for folder in index.folders}
    chains = order.all_loops(parents)
    if not chains:
        return []
    nodes = {node.path: node for node in index.nodes()}
    problems = []
    for chain in chains:
        first = next(nodes[name] for name in chain if name in nodes)
        where = first.data.at.get("dependencies", first.where)
        message = f"tasks depend on each other in a loop: {order.Loop(chain)}"
        problems.append(Problem(message, where, "Remove one of these dependencies or references."))
    return problems


def _key(need: Draft | Folder) -> str:
    """A DAG's key ends in a slash, since a task can have the same path."""
    return need.path if isinstance(need, Draft) else f"{need.path}/"


def finish(folder: Folder, now: datetime, problems: list[Problem]) -> Dag:
    tasks: list[Task] = []
    sensors: dict[str, Task] = {}
    for node in folder.nodes:
        try:
            upstream = tuple(dict.fromkeys(_upstream_id(node, need, sensors, now) for need in node.needs))
            if node.task:
                tasks.append(node.task._replace(upstream=upstream))
            elif not node.is_broken:
                operator, given = arguments.of(node)
                crossing = tuple(dict.fromkeys(need.path for need in node.needs if not _is_beside(node, need)))
                task = Task(
                    id=node.id,
                    operator=operator,
                    upstream=upstream,
                    arguments=given,
                    where=node.where,
                    values=node.data,
                    crossing=crossing,
                )
                tasks.append(task)
        except BadInput as error:
            problems += error.problems
    return replace(folder.dag, tasks=(*sensors.values(), *tasks))


def _is_beside(node: Draft, need: Draft | Folder) -> bool:
    return isinstance(need, Draft) and need.folder is node.folder


def _upstream_id(node: Draft, need: Draft | Folder, sensors: dict[str, Task], now: datetime) -> str:
    """The id of the task that `node` follows for this need. A need in another DAG adds its sensor to `sensors`."""
    if isinstance(need, Draft) and _is_beside(node, need):
        return need.id
    other = need.folder if isinstance(need, Draft) else need
    task_id = need.id if isinstance(need, Draft) else None
    run = UpstreamRun(other.dag.id, other.dag.schedule)
    if other.is_broken or node.folder.is_broken:
        # A broken DAG's schedule only stands in, so checking the wait would give a false second error.
        return waits.sensor_id(run, task_id)
    key = _key(need)
    if key not in sensors:
        where = node.data.at.get("dependencies", node.where)
        sensors[key] = waits.sensor(node.folder.dag, run, task_id, where, now)
    return sensors[key].id
