"""DAGs in the terms that people review, and how two releases differ in them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dagship import files
from dagship.delivery.releases.record import DagOutline, Outline
from dagship.graph.model import Dag
from dagship.graph.schedules import Schedule

MOST_RUNS = 100_000


class DagChange(Struct, frozen=True):
    id: str
    action: Literal["add", "change", "remove"]
    tasks_added: list[str] = []
    tasks_removed: list[str] = []
    tasks_changed: list[str] = []
    schedule_before: str | None = None
    schedule_after: str | None = None
    settings_changed: bool = False
    backfill_runs: int = 0


class Move(Struct, frozen=True):
    node: str
    before: str
    after: str


def of(dags: Sequence[Dag], locations: Mapping[str, str]) -> Outline:
    return Outline({dag.id: _dag(dag) for dag in dags}, dict(locations))


def _dag(dag: Dag) -> DagOutline:
    tasks = {}
    for task in dag.tasks:
        tasks[task.id] = _short_hash(task.operator, task.upstream, dict(task.arguments), task.command, dict(task.pod))
    runner = dag.runner.settings_to_compare if dag.runner else None
    settings = _short_hash(dag.arguments, dag.default_args, dag.failure_handlers, runner)
    return DagOutline(schedule=dag.schedule.describe(), settings=settings, tasks=tasks)


def _short_hash(*values: object) -> str:
    return files.fingerprint(*values)[:12]


def dag_changes(before: Outline, after: Outline, dags: Sequence[Dag], now: datetime) -> list[DagChange]:
    changes = []
    for dag_id, old in before.dags.items():
        if dag_id not in after.dags:
            changes.append(DagChange(dag_id, "remove", tasks_removed=sorted(old.tasks)))
    for dag in dags:
        new = after.dags[dag.id]
        if dag.id not in before.dags:
            runs = backfill_runs(dag.schedule, now)
            changes.append(
                DagChange(dag.id, "add", tasks_added=sorted(new.tasks), schedule_after=new.schedule, backfill_runs=runs)
            )
        elif before.dags[dag.id] != new:
            changes.append(_difference(dag.id, before.dags[dag.id], new))
    return sorted(changes, key=lambda change: change.id)


def _difference(dag_id: str, old: DagOutline, new: DagOutline) -> DagChange:
    in_both = old.tasks.keys() & new.tasks.keys()
    is_rescheduled = old.schedule != new.schedule
    return DagChange(
        dag_id,
        "change",
        tasks_added=sorted(new.tasks.keys() - in_both),
        tasks_removed=sorted(old.tasks.keys() - in_both),
        tasks_changed=sorted(name for name in in_both if old.tasks[name] != new.tasks[name]),
        schedule_before=old.schedule if is_rescheduled else None,
        schedule_after=new.schedule if is_rescheduled else None,
        settings_changed=old.settings != new.settings,
    )


def moves(before: Outline, after: Outline) -> list[Move]:
    """The nodes that both releases have, and that are now built in another place."""
    moved = []
    for node, old in before.locations.items():
        new = after.locations.get(node, old)
        if new != old:
            moved.append(Move(node, before=old, after=new))
    return moved


def backfill_runs(schedule: Schedule, now: datetime) -> int:
    """How many intervals have ended since the start, up to MOST_RUNS."""
    return schedule.backfill_runs(now, MOST_RUNS)
