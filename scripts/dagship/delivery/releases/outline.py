"""DAGs in the terms that people review, and how two releases differ in them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from dagship import files
from dagship.config.times import ONCE
from dagship.delivery.releases.record import DagOutline, Outline
from dagship.graph.model import Dag, Pods, Schedule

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
    runner = dag.runner.arguments if isinstance(dag.runner, Pods) else dag.runner
    tasks = {
        task.id: files.fingerprint(task.operator, task.upstream, dict(task.arguments), task.command, dict(task.pod))[
            :12
        ]
        for task in dag.tasks
    }
    settings = files.fingerprint(dag.arguments, dag.default_args, dag.failure_handlers, runner)[:12]
    return DagOutline(_describe(dag.schedule), settings, tasks)


def _describe(schedule: Schedule) -> str:
    if schedule.cadence is None:
        return "started by hand"
    cadence = f"every {schedule.cadence}" if isinstance(schedule.cadence, timedelta) else schedule.cadence
    until = f" until {schedule.end:%Y-%m-%d %H:%M}" if schedule.end else ""
    return (
        f"{cadence} ({schedule.zone}) from {schedule.start:%Y-%m-%d %H:%M}{until}{', catching up' * schedule.catchup}"
    )


def dag_changes(before: Outline, after: Outline, dags: Sequence[Dag], now: datetime) -> list[DagChange]:
    changes = [
        DagChange(name, "remove", tasks_removed=sorted(old.tasks))
        for name, old in before.dags.items()
        if name not in after.dags
    ]
    for dag in dags:
        old, new = before.dags.get(dag.id), after.dags[dag.id]
        if old == new:
            continue
        tasks = old.tasks if old else {}
        rescheduled = old is None or old.schedule != new.schedule
        changes.append(
            DagChange(
                dag.id,
                "change" if old else "add",
                sorted(new.tasks.keys() - tasks.keys()),
                sorted(tasks.keys() - new.tasks.keys()),
                sorted(name for name in tasks.keys() & new.tasks.keys() if tasks[name] != new.tasks[name]),
                old.schedule if old and rescheduled else None,
                new.schedule if rescheduled else None,
                old is not None and old.settings != new.settings,
                0 if old else backfill_runs(dag.schedule, now),
            )
        )
    return sorted(changes, key=lambda change: change.id)


def moves(before: Outline, after: Outline) -> list[Move]:
    return [
        Move(node, old, after.locations[node])
        for node, old in before.locations.items()
        if after.locations.get(node, old) != old
    ]


def backfill_runs(schedule: Schedule, now: datetime) -> int:
    """How many intervals have ended since the start, up to MOST_RUNS."""
    if not schedule.catchup or schedule.cadence is None or schedule.start > now:
        return 0
    if schedule.cadence == ONCE:
        return 1
    if isinstance(schedule.cadence, timedelta):
        start = schedule.start.astimezone(UTC)
        runs = (now - start) // schedule.cadence
        return min(runs, MOST_RUNS, (schedule.end - start) // schedule.cadence + 1 if schedule.end else runs)
    from croniter import croniter

    ticks = croniter(schedule.cadence, schedule.start - timedelta(seconds=1))
    begin, runs = ticks.get_next(datetime), 0
    while runs < MOST_RUNS and (end := ticks.get_next(datetime)) <= now and not (schedule.end and begin > schedule.end):
        begin, runs = end, runs + 1
    return runs
