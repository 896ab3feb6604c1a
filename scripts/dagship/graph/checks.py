"""What must hold of the whole graph before any file is written."""

from collections.abc import Iterator, Sequence

from dagship import order
from dagship.errors import Problem, nearest
from dagship.graph.model import Dag


def problems(dags: Sequence[Dag]) -> Iterator[Problem]:
    seen: dict[str, Dag] = {}
    for dag in dags:
        # Each id names a file, and some file systems ignore case.
        other = seen.setdefault(dag.id.lower(), dag)
        if other is not dag:
            yield Problem(f'two DAGs have the id "{dag.id}"', dag.where, f"The other comes from {other.where.path}.")
        yield from _within(dag)


def _within(dag: Dag) -> Iterator[Problem]:
    if not dag.tasks:
        yield Problem(f'the DAG "{dag.id}" has no tasks', dag.where, "Check what it selects.")
    tasks = {task.id: task for task in dag.tasks}
    groups = {task.group for task in dag.tasks}
    all_upstream_known = True
    for task in dag.tasks:
        where = task.where or dag.where
        other = tasks[task.id]
        if other is not task or task.id in groups:
            fix = f"Rename one. The other comes from {(other.where or dag.where).path}."
            yield Problem(f'two tasks or groups of "{dag.id}" have the id "{task.id}"', where, fix)
        for name in task.upstream:
            if name not in tasks:
                all_upstream_known = False
                yield Problem(f'"{task.id}" depends on the unknown task "{name}"', where, nearest(name, tasks))
    if all_upstream_known:
        try:
            order.parents_first({task.id: task.upstream for task in dag.tasks})
        except order.Loop as loop:
            where = tasks[loop.chain[0]].where or dag.where
            yield Problem(f"tasks depend on each other in a loop: {loop}", where, "Remove one of these dependencies.")
